// How a view of the caller's memory travels: in the order that it lies in, each element once, and
// with no copy where it has long contiguous runs.

#pragma once

#include <cstddef>
#include <cstdint>

#include "tensorwire/tensor.h"

namespace tensorwire::client {

struct Packing {
  // The elements to send, in the order to send them. Its strides are positive.
  TensorView elements;
  // How the receiver finds the view's elements among them. No strides if the view is row-major.
  Strides strides;
  std::int64_t offset = 0;
};

// `view` is checked.
Packing Pack(const TensorView& view);

}  // namespace tensorwire::client
