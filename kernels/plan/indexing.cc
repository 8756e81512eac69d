#include "kernels/plan/indexing.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/status.h"

namespace tensorwire::plan {
namespace {

absl::Status RequireInRange(TermGraph& graph, const Value& indices, std::int64_t extent,
                            ir::Position position) {
  if (ElementCount(indices.shape) == 0) return absl::OkStatus();
  if (extent == 0) return InvalidArgument("no index is in range for an axis of extent 0");
  graph.CheckIndices(indices, extent, position);
  return absl::OkStatus();
}

// A term that is true where the index along one axis of `shape` is the given one, which counts from
// the end if it is negative.
int IsAtIndex(TermGraph& graph, const Shape& shape, std::size_t axis, int index) {
  Shape along(shape.size(), 1);
  along[axis] = shape[axis];
  return graph.Apply("equal", {graph.Load(DType::kInt64, along, {kIota}).term,
                               graph.Apply("remainder", {index, graph.Integer(shape[axis])})});
}

}  // namespace

absl::StatusOr<Value> CheckedTake(TermGraph& graph, const Value& value, const Value& indices,
                                  std::size_t axis, ir::Position position) {
  TW_RETURN_IF_ERROR(RequireInRange(graph, indices, value.shape[axis], position));
  return Take(graph, value, indices, axis);
}

// A tensor among the indices first selects its whole axis, and is then taken along it.
absl::StatusOr<Value> ReadSubscript(TermGraph& graph, const Value& value,
                                    const Subscript& subscript) {
  const std::size_t integer_indices =
      subscript.tensors.size() +
      std::ranges::count(subscript.selections, ir::Selector::Kind::kIndex, &Selection::kind);
  Shape places;
  TW_ASSIGN_OR_RETURN(Value selected, Select(graph, value, subscript.selections, places));
  for (const auto& [selection, indices] : std::views::reverse(subscript.tensors)) {
    if (integer_indices > 1 && !indices.shape.empty()) {
      return InvalidArgument(
          "a tensor of indices cannot stand beside other integer indices; use take for each axis");
    }
    TW_ASSIGN_OR_RETURN(
        selected, CheckedTake(graph, selected, indices, places[selection], subscript.position));
  }
  return selected;
}

// The whole axis of a tensor index is written, and keeps its old values at every other index.
absl::StatusOr<Value> WriteSubscript(TermGraph& graph, const Value& target,
                                     const Subscript& subscript, const Value& value) {
  if (subscript.tensors.empty()) return Update(graph, target, subscript.selections, value);
  Shape places;
  TW_ASSIGN_OR_RETURN(const Value old, Select(graph, target, subscript.selections, places));
  Shape slice = old.shape;
  Shape slice_with_ones = old.shape;
  for (const auto& [selection, indices] : std::views::reverse(subscript.tensors)) {
    if (!indices.shape.empty()) {
      return InvalidArgument("a tensor of indices cannot be assigned to, unless it is 0-d");
    }
    const std::int64_t axis = places[selection];
    TW_RETURN_IF_ERROR(RequireInRange(graph, indices, old.shape[axis], subscript.position));
    slice.erase(slice.begin() + axis);
    slice_with_ones[axis] = 1;
  }
  // Assigning to the whole of something with the slice's shape is what broadcasts the value.
  TW_ASSIGN_OR_RETURN(Value written, Update(graph, {value.term, slice}, {}, value));
  TW_ASSIGN_OR_RETURN(written, Reshape(graph, written, std::move(slice_with_ones)));
  for (const auto& [selection, index] : subscript.tensors) {
    const int is_chosen = IsAtIndex(graph, old.shape, places[selection], index.term);
    written.term = graph.Apply("where", {is_chosen, written.term, old.term});
  }
  return Update(graph, target, subscript.selections, {written.term, old.shape});
}

}  // namespace tensorwire::plan
