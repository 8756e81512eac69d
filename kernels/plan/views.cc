#include "kernels/plan/views.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/layout.h"
#include "core/status.h"
#include "kernels/plan/bounds.h"

namespace tensorwire::plan {
namespace {

// A view in which each index is a multiple of one new index, plus a start.
struct Rearrangement {
  struct Dimension {
    std::int64_t extent = 1;
    std::size_t from = 0;  // Not read if the extent is 1.
    std::int64_t step = 1;
  };

  absl::InlinedVector<Dimension, kMaxRank> dimensions = {};
  std::array<std::int64_t, kMaxRank> starts = {};
};

Value Nothing(Graph& graph, const Value& like, const Shape& empty_shape) {
  return graph.Load(graph[like.term].dtype, empty_shape, {});
}

Value Rearrange(Graph& graph, const Value& value, const Rearrangement& how) {
  Shape shape;
  for (const auto& dimension : how.dimensions) shape.push_back(dimension.extent);
  if (ElementCount(shape) == 0) return Nothing(graph, value, shape);
  const int term = graph.ReplaceLoads(value, [&](DType dtype, View view) {
    const Strides old = std::exchange(view.strides, {});
    view.offset = std::inner_product(old.begin(), old.end(), how.starts.begin(), view.offset);
    for (const auto& [extent, from, step] : how.dimensions) {
      view.strides.push_back(extent == 1 ? 0 : old[from] * step);
    }
    return graph.Load(dtype, shape, std::move(view)).term;
  });
  return {term, shape};
}

absl::Status AddSelection(const Selection& selection, std::size_t from, std::int64_t extent,
                          Rearrangement& how) {
  const auto& [first, stop, step] = selection.parts;
  if (selection.kind == ir::Selector::Kind::kIndex) {
    if (*first < -extent || *first >= extent) {
      return absl::InvalidArgumentError(OutOfRange(*first, extent));
    }
    how.starts[from] = *first < 0 ? *first + extent : *first;
    return absl::OkStatus();
  }
  TW_ASSIGN_OR_RETURN(const SliceRange range, ResolveSlice(extent, first, stop, step.value_or(1)));
  how.starts[from] = range.start;
  how.dimensions.push_back({range.count, from, step.value_or(1)});
  return absl::OkStatus();
}

// The offset in a view of each element, taken in row-major order into `shape`.
int OffsetsByDivision(Graph& graph, Shape old_shape, View view, const Shape& shape) {
  Coalesce(old_shape, std::array{&view.strides});
  int position = graph.Load(DType::kInt64, shape, {kIota}).term;
  int offset = graph.Integer(view.offset);
  for (std::size_t d = old_shape.size(); d-- > 0;) {
    const int extent = graph.Integer(old_shape[d]);
    const int index = d == 0 ? position : graph.Apply("remainder", {position, extent});
    const int travel = graph.Apply("multiply", {index, graph.Integer(view.strides[d])});
    offset = graph.Apply("add", {offset, travel});
    position = graph.Apply("floor_divide", {position, extent});
  }
  return offset;
}

}  // namespace

absl::StatusOr<Shape> ResolveAxes(const ir::Axes& axes, std::size_t rank) {
  Shape resolved(axes ? 0 : rank);
  std::iota(resolved.begin(), resolved.end(), 0);
  if (!axes) return resolved;
  const auto count = static_cast<std::int64_t>(rank);
  for (const std::int64_t axis : *axes) {
    if (axis < -count || axis >= count) {
      return InvalidArgument("axis %d is out of range for a tensor of %d dimension%s", axis, rank,
                             rank == 1 ? "" : "s");
    }
    resolved.push_back(axis < 0 ? axis + count : axis);
    if (std::ranges::count(resolved, resolved.back()) > 1) {
      return InvalidArgument("axis %d is given twice", resolved.back());
    }
  }
  return resolved;
}

absl::StatusOr<AxisSet> ResolveAxisSet(const ir::Axes& axes, std::size_t rank) {
  TW_ASSIGN_OR_RETURN(const Shape resolved, ResolveAxes(axes, rank));
  AxisSet set;
  for (const std::int64_t axis : resolved) set.set(axis);
  return set;
}

absl::StatusOr<Value> Select(Graph& graph, const Value& value,
                             std::span<const Selection> selections, Shape& places) {
  const auto count = [&](ir::Selector::Kind kind) -> std::size_t {
    return std::ranges::count(selections, kind, &Selection::kind);
  };
  const std::size_t rank = value.shape.size();
  const std::size_t selected =
      count(ir::Selector::Kind::kIndex) + count(ir::Selector::Kind::kSlice);
  if (count(ir::Selector::Kind::kEllipsis) > 1)
    return InvalidArgument("only one index may be '...'");
  if (selected > rank) {
    return InvalidArgument("too many indices: %d for shape %s", selected, ToString(value.shape));
  }
  Rearrangement how;
  std::size_t from = 0;
  const auto keep = [&](std::size_t dimensions) {
    for (; dimensions > 0; --dimensions, ++from)
      how.dimensions.push_back({value.shape[from], from});
  };
  for (const Selection& selection : selections) {
    places.push_back(std::ssize(how.dimensions));
    if (selection.kind == ir::Selector::Kind::kNewAxis) {
      how.dimensions.emplace_back();
    } else if (selection.kind == ir::Selector::Kind::kEllipsis) {
      keep(rank - selected);
    } else {
      TW_RETURN_IF_ERROR(AddSelection(selection, from, value.shape[from], how));
      ++from;
    }
  }
  keep(rank - from);
  if (how.dimensions.size() > kMaxRank) {
    return InvalidArgument("the result has %d dimensions; the limit is %d", how.dimensions.size(),
                           kMaxRank);
  }
  return Rearrange(graph, value, how);
}

absl::StatusOr<Value> Transpose(Graph& graph, const Value& value, const ir::Axes& axes) {
  TW_ASSIGN_OR_RETURN(Shape order, ResolveAxes(axes, value.shape.size()));
  if (!axes) std::ranges::reverse(order);
  if (order.size() != value.shape.size()) {
    return InvalidArgument("axes %s do not name each dimension of shape %s", ToString(order),
                           ToString(value.shape));
  }
  Rearrangement how;
  for (const std::size_t from : order) how.dimensions.push_back({value.shape[from], from});
  return Rearrange(graph, value, how);
}

Value Squeeze(Graph& graph, const Value& value, AxisSet axes) {
  Rearrangement how;
  for (std::size_t from = 0; from < value.shape.size(); ++from) {
    if (!axes[from]) how.dimensions.push_back({value.shape[from], from});
  }
  return Rearrange(graph, value, how);
}

absl::StatusOr<Value> Reshape(Graph& graph, const Value& value, Shape shape) {
  TW_ASSIGN_OR_RETURN(shape, ResolveReshape(value.shape, std::move(shape)));
  if (ElementCount(shape) == 0) return Nothing(graph, value, shape);
  const int term = graph.ReplaceLoads(value, [&](DType dtype, const View& view) {
    std::optional<Strides> strides = ReshapedStrides(value.shape, view.strides, shape);
    if (strides) return graph.Load(dtype, shape, {view.buffer, view.offset, *strides}).term;
    return graph.Gather(dtype, view.buffer, OffsetsByDivision(graph, value.shape, view, shape));
  });
  return Value{term, shape};
}

absl::StatusOr<Value> Take(Graph& graph, const Value& value, const Value& indices,
                           std::size_t axis) {
  const auto spliced = [axis](Shape outer, const Shape& inner) {
    outer.insert(outer.erase(outer.begin() + axis), inner.begin(), inner.end());
    return outer;
  };
  const Shape shape = spliced(value.shape, indices.shape);
  TW_RETURN_IF_ERROR(CheckedByteSize(graph[value.term].dtype, shape).status());
  if (ElementCount(shape) == 0) return Nothing(graph, value, shape);

  Rearrangement aligned;
  for (std::size_t d = 0; d < indices.shape.size(); ++d) {
    aligned.dimensions.push_back({indices.shape[d], d});
  }
  aligned.dimensions.resize(shape.size() - axis);
  const int given = Rearrange(graph, indices, aligned).term;
  const int index =
      graph.Apply("where", {graph.Apply("less", {given, graph.Integer(0)}),
                            graph.Apply("add", {given, graph.Integer(value.shape[axis])}), given});

  const int term = graph.ReplaceLoads(value, [&](DType dtype, View view) {
    const std::int64_t stride = view.strides[axis];
    view.strides = spliced(view.strides, Strides(indices.shape.size(), 0));
    if (stride == 0) return graph.Load(dtype, shape, view).term;
    const int others = graph.Load(DType::kInt64, shape, {kIota, view.offset, view.strides}).term;
    const int along = graph.Apply("multiply", {index, graph.Integer(stride)});
    return graph.Gather(dtype, view.buffer, graph.Apply("add", {others, along}));
  });
  return Value{term, shape};
}

}  // namespace tensorwire::plan
