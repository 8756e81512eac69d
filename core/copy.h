// Moving elements between layouts.

#pragma once

#include <cstddef>
#include <cstdint>

#include "tensorwire/tensor.h"

namespace tensorwire {

// Copies `count` elements of `element_size` bytes. The strides count elements.
void CopyRun(const std::byte* from, std::int64_t from_stride, std::byte* to, std::int64_t to_stride,
             std::int64_t count, std::size_t element_size);

// Copies `from`, broadcast to the shape of `to`. The views are checked, have one dtype and do not
// overlap.
void CopyElements(const TensorView& from, const MutableTensorView& to);

}  // namespace tensorwire
