#include "client/src/messages/packing.h"

#include <algorithm>
#include <cstdlib>

#include "core/layout.h"

namespace tensorwire::client {

Packing Pack(const TensorView& view) {
  const Shape& shape = view.shape();
  const Strides& strides = view.strides();
  if (view.size() == 0 || IsRowMajor(view)) {
    return {TensorView(view.dtype(), view.data(), {view.size()})};
  }
  const Reach reach = CheckedReach(view.dtype(), shape, strides).value();
  const std::byte* const lowest =
      view.data() + reach.lowest * static_cast<std::int64_t>(SizeOf(view.dtype()));

  // The dimensions that move through memory, with the longest step first.
  absl::InlinedVector<std::size_t, kMaxRank> order;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] > 1 && strides[d] != 0) order.push_back(d);
  }
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t d) { return std::abs(strides[d]); });
  Shape extents;
  Strides steps;
  for (const std::size_t d : order) {
    extents.push_back(shape[d]);
    steps.push_back(std::abs(strides[d]));
  }

  // Sliding windows and the like name their elements many times over.
  const std::int64_t span = reach.highest - reach.lowest + 1;
  if (span < ElementCount(extents)) {
    return {TensorView(view.dtype(), lowest, {span}), strides, -reach.lowest};
  }

  Packing packing{TensorView(view.dtype(), lowest, extents, steps), Strides(shape.size(), 0)};
  const Strides dense = RowMajorStrides(extents);
  for (std::size_t i = 0; i < order.size(); ++i) {
    const bool reversed = strides[order[i]] < 0;
    packing.strides[order[i]] = reversed ? -dense[i] : dense[i];
    if (reversed) packing.offset += (extents[i] - 1) * dense[i];
  }
  return packing;
}

}  // namespace tensorwire::client
