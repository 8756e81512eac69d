// Moving elements between layouts.

#pragma once

#include <cstddef>
#include <cstdint>

#include "tensorwire/tensor.h"

namespace tensorwire {

// Copies `count` elements of `element_size` bytes. The strides count elements.
void CopyRun(const std::byte* from, std::int64_t from_stride, std::byte* to, std::int64_t to_stride,
             std::int64_t count, std::size_t element_size);

// A memcpy for bytes that this core will not read soon. Where the processor can, it neither fetches
// nor caches the lines that it overwrites.
void CopyPastCache(const std::byte* from, std::byte* to, std::size_t bytes);

// Copies `from`, broadcast to the shape of `to`. The views are checked, have one dtype and do not
// overlap.
void CopyElements(const TensorView& from, const MutableTensorView& to);

}  // namespace tensorwire
