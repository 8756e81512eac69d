#include "core/layout.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>
#include <vector>

#include "core/status.h"

namespace tensorwire {
namespace {

Reach ReachOf(const TensorView& view) {
  return CheckedReach(view.dtype(), view.shape(), view.strides()).value();
}

// The first byte of a non-empty view, and one past its last.
std::pair<std::intptr_t, std::intptr_t> AddressRange(const TensorView& view) {
  const Reach reach = ReachOf(view);
  const auto size = static_cast<std::int64_t>(SizeOf(view.dtype()));
  const auto origin = reinterpret_cast<std::intptr_t>(view.data());
  return {origin + reach.lowest * size, origin + (reach.highest + 1) * size};
}

bool VisitsAnElementTwice(const TensorView& view) {
  const Reach reach = ReachOf(view);
  if (view.size() > reach.highest - reach.lowest + 1) return true;
  std::vector<bool> seen(static_cast<std::size_t>(reach.highest - reach.lowest + 1));
  Odometer odometer(view.shape());
  do {
    const auto element = static_cast<std::size_t>(odometer.Offset(view.strides()) - reach.lowest);
    if (seen[element]) return true;
    seen[element] = true;
  } while (odometer.Advance());
  return false;
}

}  // namespace

std::optional<Shape> BroadcastShapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  const std::size_t lead = result.size() - shorter.size();
  for (std::size_t d = 0; d < shorter.size(); ++d) {
    std::int64_t& extent = result[lead + d];
    if (extent == 1) {
      extent = shorter[d];
    } else if (shorter[d] != 1 && shorter[d] != extent) {
      return std::nullopt;
    }
  }
  return result;
}

bool BroadcastsTo(const Shape& shape, const Shape& target) {
  return BroadcastShapes(shape, target) == target;
}

bool FitsDestination(const Shape& result, const Shape& destination) {
  return BroadcastsTo(result, destination) &&
         (ElementCount(destination) > 0 || ElementCount(result) == 0);
}

Strides BroadcastStrides(const Shape& shape, const Strides& strides, const Shape& target) {
  Strides result(target.size(), 0);
  const std::size_t lead = target.size() - shape.size();
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] != 1) result[lead + d] = strides[d];
  }
  return result;
}

absl::StatusOr<Reach> CheckedReach(DType dtype, const Shape& shape, const Strides& strides) {
  TW_ASSIGN_OR_RETURN(const std::size_t bytes, CheckedByteSize(dtype, shape));
  if (strides.size() != shape.size()) {
    return InvalidArgument("shape %s needs %d strides, not %d", ToString(shape), shape.size(),
                           strides.size());
  }
  Reach reach;
  if (bytes == 0) return reach;
  // Leaves room to add an offset, an address or another reach without checking again.
  const std::int64_t limit = (std::int64_t{1} << 60) / static_cast<std::int64_t>(SizeOf(dtype));
  for (std::size_t d = 0; d < shape.size(); ++d) {
    std::int64_t travel = 0;
    std::int64_t& end = strides[d] < 0 ? reach.lowest : reach.highest;
    if (__builtin_mul_overflow(shape[d] - 1, strides[d], &travel) ||
        __builtin_add_overflow(end, travel, &end) || end > limit || end < -limit) {
      return InvalidArgument("shape %s with strides %s reaches beyond any memory", ToString(shape),
                             ToString(strides));
    }
  }
  return reach;
}

absl::Status CheckView(const TensorView& view) {
  if (std::ranges::find(AllDTypes(), view.dtype()) == AllDTypes().end()) {
    return InvalidArgument("unknown dtype %d", static_cast<int>(view.dtype()));
  }
  TW_RETURN_IF_ERROR(CheckedReach(view.dtype(), view.shape(), view.strides()).status());
  if (view.data() == nullptr && view.size() != 0) {
    return InvalidArgument("the view of shape %s has a null pointer", ToString(view.shape()));
  }
  return absl::OkStatus();
}

bool IsRowMajor(const TensorView& view) {
  std::int64_t expected = 1;
  for (std::size_t d = view.shape().size(); d-- > 0;) {
    if (view.shape()[d] > 1 && view.strides()[d] != expected) return false;
    expected *= view.shape()[d];
  }
  return true;
}

bool StridesNest(const Shape& shape, const Strides& strides) {
  absl::InlinedVector<std::pair<std::int64_t, std::int64_t>, kMaxRank> steps;  // Stride, extent.
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] > 1) steps.emplace_back(std::abs(strides[d]), shape[d]);
  }
  std::ranges::sort(steps);
  std::int64_t covered = 0;
  for (const auto& [stride, extent] : steps) {
    if (stride <= covered) return false;
    covered += stride * (extent - 1);
  }
  return true;
}

bool OverlapsItself(const TensorView& view) {
  return view.size() > 0 && !StridesNest(view.shape(), view.strides()) &&
         VisitsAnElementTwice(view);
}

bool MayOverlap(const TensorView& a, const TensorView& b) {
  if (a.size() == 0 || b.size() == 0) return false;
  const auto [a_begin, a_end] = AddressRange(a);
  const auto [b_begin, b_end] = AddressRange(b);
  return a_begin < b_end && b_begin < a_end;
}

void Coalesce(Shape& shape, std::span<Strides* const> operands) {
  std::size_t kept = 0;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] == 1) continue;
    const bool continues = kept > 0 && std::ranges::all_of(operands, [&](const Strides* strides) {
                             return (*strides)[kept - 1] == (*strides)[d] * shape[d];
                           });
    if (continues) {
      shape[kept - 1] *= shape[d];
    } else {
      shape[kept++] = shape[d];
    }
    for (Strides* strides : operands) (*strides)[kept - 1] = (*strides)[d];
  }
  shape.resize(kept);
  for (Strides* strides : operands) strides->resize(kept);
  if (kept == 0) {
    shape.push_back(1);
    for (Strides* strides : operands) strides->push_back(1);
  }
}

absl::StatusOr<SliceRange> ResolveSlice(std::int64_t extent, std::optional<std::int64_t> start,
                                        std::optional<std::int64_t> stop, std::int64_t step) {
  if (step == 0) return InvalidArgument("the step of a slice cannot be 0");
  const bool forward = step > 0;
  const std::int64_t low = forward ? 0 : -1;
  const std::int64_t high = forward ? extent : extent - 1;
  const auto resolve = [&](std::optional<std::int64_t> index, std::int64_t otherwise) {
    return index ? std::clamp(*index < 0 ? *index + extent : *index, low, high) : otherwise;
  };
  const std::int64_t first = resolve(start, forward ? low : high);
  const std::int64_t distance = resolve(stop, forward ? high : low) - first;
  if (forward ? distance <= 0 : distance >= 0) return SliceRange{0, 0};
  return SliceRange{first, (distance + (forward ? -1 : 1)) / step + 1};
}

absl::StatusOr<Shape> ResolveReshape(const Shape& shape, Shape wanted) {
  absl::Status refusal =
      InvalidArgument("shape %s cannot be reshaped to %s", ToString(shape), ToString(wanted));
  auto* const unknown = std::ranges::find(wanted, -1);
  if (unknown != wanted.end()) *unknown = 1;
  if (!CheckedByteSize(DType::kBool, wanted).ok()) return refusal;
  if (unknown != wanted.end()) {
    if (ElementCount(wanted) == 0) return refusal;
    *unknown = ElementCount(shape) / ElementCount(wanted);
  }
  if (ElementCount(wanted) != ElementCount(shape)) return refusal;
  return wanted;
}

// Each new dimension must be a factor of one evenly spaced run of the old ones.
std::optional<Strides> ReshapedStrides(Shape shape, Strides strides, const Shape& wanted) {
  Coalesce(shape, std::array{&strides});
  Strides result(wanted.size(), 0);
  std::size_t run = shape.size() - 1;
  for (std::size_t d = wanted.size(); d-- > 0;) {
    if (wanted[d] == 1) continue;
    if (shape[run] == 1) --run;
    if (shape[run] % wanted[d] != 0) return std::nullopt;
    result[d] = strides[run];
    shape[run] /= wanted[d];
    strides[run] *= wanted[d];
  }
  return result;
}

Odometer::Odometer(Shape shape, std::int64_t position)
    : shape_(std::move(shape)), index_(shape_.size(), 0) {
  for (std::size_t d = shape_.size(); position > 0 && d-- > 0;) {
    index_[d] = position % shape_[d];
    position /= shape_[d];
  }
}

std::int64_t Odometer::Offset(const Strides& strides) const {
  std::int64_t offset = 0;
  for (std::size_t d = 0; d < index_.size(); ++d) offset += index_[d] * strides[d];
  return offset;
}

bool Odometer::Advance() {
  for (std::size_t d = shape_.size(); d-- > 0;) {
    if (++index_[d] < shape_[d]) return true;
    index_[d] = 0;
  }
  return false;
}

Runs::Runs(const TensorView& view)
    : element_bytes_(static_cast<std::int64_t>(SizeOf(view.dtype()))),
      bytes_(SizeOf(view.dtype())),
      strides_(view.strides()),
      outer_(Shape()) {
  if (view.size() == 0) return;
  Shape shape = view.shape();
  Coalesce(shape, std::array{&strides_});
  if (strides_.back() == 1) {
    bytes_ *= shape.back();
    shape.pop_back();
  }
  outer_ = Odometer(std::move(shape));
}

std::int64_t Runs::Next() {
  const std::int64_t offset = outer_.Offset(strides_) * element_bytes_;
  outer_.Advance();
  return offset;
}

}  // namespace tensorwire
