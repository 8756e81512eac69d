// The accumulators of kernels/ops/all.h, as data.

#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include <tensorwire/dtype.h>

#include "kernels/ir/scalar.h"
#include "kernels/ops/accumulator.h"

namespace tensorwire::ir {

// One accumulator, for values of one dtype.
struct Accumulator {
  int id;  // Its template's place in ops::AllAccumulators.
  ops::AccumulatorTraits traits;
  DType values;
  std::optional<DType> second;  // Of the operand that comes with each value, if there is one.
  std::size_t state_bytes;
  Scalar empty;  // The result of no values. It has the dtype of every result.
};

std::span<const Accumulator> AllAccumulators();

// It must exist, so neither argument may come from a request unchecked.
const Accumulator& AccumulatorNamed(std::string_view name, DType values);

}  // namespace tensorwire::ir
