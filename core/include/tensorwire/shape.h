#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "tensorwire/dtype.h"

namespace tensorwire {

inline constexpr std::size_t kMaxRank = 8;

// The extent of each dimension, outermost first. No extents is a 0-d tensor, of one element.
using Shape = absl::InlinedVector<std::int64_t, kMaxRank>;

// The step along each dimension, in elements. Negative is reversed, and 0 is broadcast.
using Strides = absl::InlinedVector<std::int64_t, kMaxRank>;

// A tensor's dtype and shape, without its elements.
struct TensorType {
  DType dtype;
  Shape shape;

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

// The size of a row-major tensor. INVALID_ARGUMENT if the shape has too many dimensions or a
// negative extent, or if the size does not fit in 63 bits.
absl::StatusOr<std::size_t> CheckedByteSize(DType dtype, const Shape& shape);

// These two give meaningless results for a shape that CheckedByteSize refuses.
std::int64_t ElementCount(const Shape& shape);
Strides RowMajorStrides(const Shape& shape);

// "[2, 3]", for shapes and strides.
std::string ToString(const Shape& shape);

}  // namespace tensorwire
