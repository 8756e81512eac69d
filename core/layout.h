// Arithmetic on shapes and strides.

#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <absl/status/statusor.h>

#include "tensorwire/shape.h"
#include "tensorwire/tensor.h"

namespace tensorwire {

// NumPy's rule. Nothing if the shapes do not broadcast.
std::optional<Shape> BroadcastShapes(const Shape& a, const Shape& b);

bool BroadcastsTo(const Shape& shape, const Shape& target);

// Whether a result can be written to a view. Broadcasting could make an empty tensor of any result,
// and lose it.
bool FitsDestination(const Shape& result, const Shape& destination);

// The strides that read a tensor as if it had shape `target`, to which it must broadcast.
Strides BroadcastStrides(const Shape& shape, const Strides& strides, const Shape& target);

// The lowest and highest element that a view touches, counted from its element (0, 0, ...).
struct Reach {
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
};

// INVALID_ARGUMENT if the shape is bad, if there is not one stride a dimension, or if the reach
// does not fit in a 64-bit byte count. An empty view reaches {0, 0}.
absl::StatusOr<Reach> CheckedReach(DType dtype, const Shape& shape, const Strides& strides);

// All that can be checked of a view without knowing where its memory ends.
absl::Status CheckView(const TensorView& view);

// Whether a checked view's elements are contiguous and in row-major order.
bool IsRowMajor(const TensorView& view);

// Whether each stride of a checked, non-empty view clears all that the smaller ones cover. Such a
// view names no element twice, and slicing, transposing and reshaping keep it so.
bool StridesNest(const Shape& shape, const Strides& strides);

// Whether two indices of a checked view name the same element. Exact.
bool OverlapsItself(const TensorView& view);

// Whether the address ranges of two checked views meet. Interleaved views count as meeting.
bool MayOverlap(const TensorView& a, const TensorView& b);

// Rewrites `shape`, and the strides of all operands that iterate over it, with the fewest
// dimensions that visit the same elements in the same order. At least one dimension remains.
void Coalesce(Shape& shape, std::span<Strides* const> operands);

// The indices that Python's start:stop:step picks from `extent`.
struct SliceRange {
  std::int64_t start;  // 0 if there are none.
  std::int64_t count;
};
absl::StatusOr<SliceRange> ResolveSlice(std::int64_t extent, std::optional<std::int64_t> start,
                                        std::optional<std::int64_t> stop, std::int64_t step);

// `wanted`, with an extent of -1 worked out. INVALID_ARGUMENT unless it has the elements of
// `shape`.
absl::StatusOr<Shape> ResolveReshape(const Shape& shape, Shape wanted);

// The strides that show a non-empty view in another shape of its size, if there are any.
std::optional<Strides> ReshapedStrides(Shape shape, Strides strides, const Shape& wanted);

// Walks the indices of a non-empty shape in row-major order.
class Odometer {
 public:
  explicit Odometer(Shape shape, std::int64_t position = 0);

  const Shape& index() const { return index_; }
  // Dimensions of `strides` beyond the shape's are ignored.
  std::int64_t Offset(const Strides& strides) const;
  // False, and back at the start, after the last index.
  bool Advance();

 private:
  Shape shape_;
  Shape index_;
};

// A checked view as contiguous runs of one length, in row-major order.
class Runs {
 public:
  explicit Runs(const TensorView& view);

  std::size_t bytes() const { return bytes_; }
  // Where the next run starts, in bytes from the view's element (0, 0, ...). The view is not empty.
  std::int64_t Next();

 private:
  std::int64_t element_bytes_;
  std::size_t bytes_;
  Strides strides_;
  Odometer outer_;
};

}  // namespace tensorwire
