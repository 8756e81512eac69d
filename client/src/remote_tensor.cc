#include "tensorwire/remote_tensor.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_join.h>

#include "core/layout.h"
#include "core/status.h"

namespace tensorwire {
namespace {

// Nothing if it is not from -count to count - 1.
std::optional<std::int64_t> FromEitherEnd(std::int64_t index, std::int64_t count) {
  if (index < -count || index >= count) return std::nullopt;
  return index < 0 ? index + count : index;
}

absl::Status NoSuchAxis(int axis, const Shape& shape) {
  return InvalidArgument("a tensor of shape %s has no axis %d", ToString(shape), axis);
}

}  // namespace

RemoteTensor::RemoteTensor(std::string handle, TensorType type, std::shared_ptr<Lease> lease)
    : whole_(std::make_shared<Whole>(Whole{std::move(handle), std::move(type), std::move(lease)})),
      shape_(whole_->type.shape),
      strides_(RowMajorStrides(shape_)),
      status_(CheckedByteSize(dtype(), shape_).status()) {}

RemoteTensor RemoteTensor::Slice(int axis, const Range& range) const {
  const std::optional<std::int64_t> d = FromEitherEnd(axis, std::ssize(shape_));
  if (!d) return Failed(NoSuchAxis(axis, shape_));
  const absl::StatusOr<SliceRange> picked =
      ResolveSlice(shape_[*d], range.start, range.stop, range.step);
  if (!picked.ok()) return Failed(picked.status());
  const auto [first, count] = *picked;
  RemoteTensor view = *this;
  view.shape_[*d] = count;
  if (view.size() == 0) return AsStrided(view.shape_, {});
  view.offset_ += first * strides_[*d];
  if (count > 1) view.strides_[*d] *= range.step;
  return view;
}

RemoteTensor RemoteTensor::Index(int axis, std::int64_t index) const {
  const std::optional<std::int64_t> d = FromEitherEnd(axis, std::ssize(shape_));
  if (!d) return Failed(NoSuchAxis(axis, shape_));
  const std::optional<std::int64_t> position = FromEitherEnd(index, shape_[*d]);
  if (!position) {
    return Failed(InvalidArgument("index %d is out of range for axis %d of shape %s", index, axis,
                                  ToString(shape_)));
  }
  RemoteTensor view = Slice(axis, {position, *position + 1});
  view.shape_.erase(view.shape_.begin() + *d);
  view.strides_.erase(view.strides_.begin() + *d);
  return view;
}

RemoteTensor RemoteTensor::Transpose(const std::vector<int>& axes) const {
  RemoteTensor view = *this;
  if (axes.empty()) {
    std::ranges::reverse(view.shape_);
    std::ranges::reverse(view.strides_);
    return view;
  }
  std::vector<bool> seen(shape_.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::optional<std::int64_t> d = FromEitherEnd(axes[i], std::ssize(shape_));
    if (axes.size() != shape_.size() || !d || seen[*d]) {
      return Failed(InvalidArgument("the axes (%s) do not name each axis of shape %s once",
                                    absl::StrJoin(axes, ", "), ToString(shape_)));
    }
    seen[*d] = true;
    view.shape_[i] = shape_[*d];
    view.strides_[i] = strides_[*d];
  }
  return view;
}

RemoteTensor RemoteTensor::Reshape(Shape shape) const {
  if (!status_.ok()) return *this;
  const absl::StatusOr<Shape> resolved = ResolveReshape(shape_, std::move(shape));
  if (!resolved.ok()) return Failed(resolved.status());
  const std::optional<Strides> strides =
      size() == 0 ? Strides() : ReshapedStrides(shape_, strides_, *resolved);
  if (strides) return AsStrided(*resolved, *strides, offset_);
  return Failed(
      InvalidArgument("shape %s with strides %s cannot be viewed as %s; evaluate it with Keep to "
                      "get a row-major copy",
                      ToString(shape_), ToString(strides_), ToString(*resolved)));
}

RemoteTensor RemoteTensor::BroadcastTo(const Shape& shape) const {
  if (!BroadcastsTo(shape_, shape)) {
    return Failed(
        InvalidArgument("shape %s does not broadcast to %s", ToString(shape_), ToString(shape)));
  }
  return AsStrided(shape, BroadcastStrides(shape_, strides_, shape), offset_);
}

RemoteTensor RemoteTensor::AsStrided(Shape shape, Strides strides, std::int64_t offset) const {
  if (strides.empty()) strides = RowMajorStrides(shape);
  const absl::StatusOr<Reach> reach = CheckedReach(dtype(), shape, strides);
  if (!reach.ok()) return Failed(reach.status());
  const std::int64_t elements = ElementCount(whole_->type.shape);
  const bool empty = ElementCount(shape) == 0;
  if (!empty && (offset < -reach->lowest || offset >= elements - reach->highest)) {
    return Failed(InvalidArgument(
        "shape %s with strides %s and offset %d reaches outside a tensor of %d elements",
        ToString(shape), ToString(strides), offset, elements));
  }
  RemoteTensor view = *this;
  view.shape_ = std::move(shape);
  view.strides_ = std::move(strides);
  view.offset_ = empty ? 0 : offset;
  return view;
}

RemoteTensor RemoteTensor::Failed(const absl::Status& status) const {
  RemoteTensor view = *this;
  view.status_.Update(status);
  return view;
}

}  // namespace tensorwire
