// Cutting a shape into boxes of bounded size.

#pragma once

#include <cstdint>
#include <optional>

#include "tensorwire/tensor.h"

namespace tensorwire::client {

struct Box {
  Shape start;
  Shape extents;
};

// The dimension of `shape` along which a view steps least through memory. The view is as for Cut.
// Nothing if it has one element.
std::optional<std::size_t> FastestDimension(const TensorView& view, const Shape& shape);

// Boxes that tile a non-empty shape in row-major order.
class Chunking {
 public:
  // Each box has at most `max_elements`, which is at least 1, and is contiguous in a row-major
  // tensor. If some operand is fastest along another dimension, name it as `across`: boxes are then
  // nearer to square, so that neither that operand nor the row-major results are cut into single
  // elements.
  Chunking(Shape shape, std::int64_t max_elements, std::optional<std::size_t> across = {});

  std::int64_t count() const { return count_; }
  Box operator[](std::int64_t index) const;

  // The part of `view` that goes with `box`. Where either of the view and the shape is broadcast
  // against the other, the view is left whole.
  template <class Byte>
  BasicView<Byte> Cut(const BasicView<Byte>& view, const Box& box) const {
    Shape extents = view.shape();
    const std::int64_t offset = Narrow(extents, view.strides(), box);
    return {view.dtype(), view.data() + offset * static_cast<std::int64_t>(SizeOf(view.dtype())),
            std::move(extents), view.strides()};
  }

 private:
  // Gives the offset of the box's corner.
  std::int64_t Narrow(Shape& extents, const Strides& strides, const Box& box) const;

  Shape shape_;
  Shape step_;  // The extents of a full box.
  Shape grid_;  // How many boxes along each dimension.
  std::int64_t count_;
};

}  // namespace tensorwire::client
