#include "client/src/calls/chunking.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/layout.h"
#include "core/memory.h"

namespace tensorwire::client {

std::optional<std::size_t> FastestDimension(const TensorView& view, const Shape& shape) {
  std::optional<std::size_t> fastest;
  std::int64_t least = 0;
  for (std::size_t own = view.shape().size(), d = shape.size(); own-- > 0 && d-- > 0;) {
    if (shape[d] == 1 || view.shape()[own] != shape[d]) continue;
    const std::int64_t step = std::abs(view.strides()[own]);
    if (step == 0 || (fastest && step >= least)) continue;
    fastest = d;
    least = step;
  }
  return fastest;
}

Chunking::Chunking(Shape shape, std::int64_t max_elements, std::optional<std::size_t> across)
    : shape_(std::move(shape)), step_(shape_.size()), grid_(shape_.size()) {
  const auto side = static_cast<std::int64_t>(std::sqrt(max_elements));
  const std::int64_t kept = across ? std::min(shape_[*across], side) : 1;
  std::int64_t room = max_elements / kept;
  for (std::size_t d = shape_.size(); d-- > 0;) {
    if (d == across) room *= kept;
    grid_[d] = DivideUp(shape_[d], room);
    // Nearly equal boxes, in whole vectors where that fits: a short or odd one runs a slower
    // kernel.
    const std::int64_t even = DivideUp(shape_[d], grid_[d]);
    step_[d] = std::min({RoundUp<std::int64_t>(even, 64), room, shape_[d]});
    grid_[d] = DivideUp(shape_[d], step_[d]);
    room = grid_[d] == 1 ? room / shape_[d] : 1;
  }
  count_ = ElementCount(grid_);
}

Box Chunking::operator[](std::int64_t index) const {
  Box box{Odometer(grid_, index).index(), step_};
  for (std::size_t d = 0; d < shape_.size(); ++d) {
    box.start[d] *= step_[d];
    box.extents[d] = std::min(step_[d], shape_[d] - box.start[d]);
  }
  return box;
}

std::int64_t Chunking::Narrow(Shape& extents, const Strides& strides, const Box& box) const {
  std::int64_t offset = 0;
  for (std::size_t own = extents.size(), d = shape_.size(); own-- > 0 && d-- > 0;) {
    if (extents[own] != shape_[d]) continue;
    extents[own] = box.extents[d];
    offset += box.start[d] * strides[own];
  }
  return offset;
}

}  // namespace tensorwire::client
