// Rearranging a value by rewriting its loads. Nothing here is computed or copied.

#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <span>

#include <absl/status/statusor.h>

#include "kernels/plan/graph.h"

namespace tensorwire::plan {

using AxisSet = std::bitset<kMaxRank>;

// Counted from the front, in the order given. INVALID_ARGUMENT if one is out of range or repeated.
absl::StatusOr<Shape> ResolveAxes(const ir::Axes& axes, std::size_t rank);
absl::StatusOr<AxisSet> ResolveAxisSet(const ir::Axes& axes, std::size_t rank);

// A Selector with its numbers worked out.
struct Selection {
  ir::Selector::Kind kind;
  std::array<std::optional<std::int64_t>, 3> parts = {};
};

// NumPy's basic indexing. `places` gets, for each selection, the dimension of the result that it
// starts at.
absl::StatusOr<Value> Select(Graph& graph, const Value& value,
                             std::span<const Selection> selections, Shape& places);

// No axes reverses them.
absl::StatusOr<Value> Transpose(Graph& graph, const Value& value, const ir::Axes& axes);

Value Squeeze(Graph& graph, const Value& value, AxisSet axes);

// One extent may be -1, for as many as are left.
absl::StatusOr<Value> Reshape(Graph& graph, const Value& value, Shape shape);

// Negative indices count from the end. One that is out of range gives some other element of the
// same buffer, or 0, so the caller must have them checked.
absl::StatusOr<Value> Take(Graph& graph, const Value& value, const Value& indices,
                           std::size_t axis);

}  // namespace tensorwire::plan
