#include "kernels/plan/reindex.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <queue>
#include <vector>

#include "core/layout.h"
#include "kernels/plan/fusion/cost_model.h"

namespace tensorwire::plan {
namespace {

// A term of one element is the same in every view.
bool IsCopiedWithItsOperands(const TermGraph& graph, int term) {
  return !graph[term].IsOpaque() && graph[term].kind != Term::Kind::kLoad &&
         graph.ElementsOf(term) > 1;
}

// The terms of an expression in their order, down to its loads. Nothing if there are over `most`.
std::optional<std::vector<int>> SmallExpression(const TermGraph& graph, int root,
                                                std::size_t most) {
  std::vector<int> found;
  // Latest first, so all of a term's mentions come out together.
  std::priority_queue<int, absl::InlinedVector<int, 16>> pending;
  for (pending.push(root); !pending.empty();) {
    const int term = pending.top();
    pending.pop();
    if (!found.empty() && found.back() == term) continue;
    found.push_back(term);
    if (found.size() > std::max<std::size_t>(most, 1)) return std::nullopt;
    if (!IsCopiedWithItsOperands(graph, term)) continue;
    for (const int operand : graph[term].operands) pending.push(operand);
  }
  std::ranges::reverse(found);
  return found;
}

}  // namespace

// Each dimension of `outer` must step along one dimension of `shape`, and never carry into the
// next.
std::optional<View> Compose(const Slice& outer, Shape shape, View inner) {
  Coalesce(shape, std::array{&inner.strides});
  const Strides units = RowMajorStrides(shape);
  View composed{inner.buffer, inner.offset, Strides(outer.shape.size(), 0)};
  std::array<Reach, kMaxRank> indices;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    const std::int64_t start = outer.view.offset / units[d] % shape[d];
    indices[d] = {start, start};
    composed.offset += start * inner.strides[d];
  }
  for (std::size_t k = 0; k < outer.shape.size(); ++k) {
    const std::int64_t stride = outer.view.strides[k];
    if (stride == 0 || outer.shape[k] == 1) continue;
    std::size_t d = 0;
    while (units[d] > std::abs(stride)) ++d;
    const std::int64_t step = stride / units[d];
    (step < 0 ? indices[d].lowest : indices[d].highest) += (outer.shape[k] - 1) * step;
    if (stride % units[d] != 0 || indices[d].lowest < 0 || indices[d].highest >= shape[d]) {
      return std::nullopt;
    }
    composed.strides[k] = step * inner.strides[d];
  }
  return composed;
}

int Gatherer::AtOffsets(const Access& access, int offsets) {
  if (access.source == kNone || graph_[access.source].IsOpaque()) {
    return graph_.Gather(access, offsets);
  }
  const Shape shape = graph_.ShapeOf(access.source);
  return ReplaceLoads(access.source, shape.size(),
                      [&](const Access& load) { return AtPositions(load, shape, offsets); });
}

int Gatherer::AtPositions(const Access& access, Shape shape, int positions) {
  Strides strides = access.view.strides;
  Coalesce(shape, std::array{&strides});
  int offsets = graph_.Integer(access.view.offset);
  for (std::size_t d = shape.size(); d-- > 0;) {
    int index = positions;
    if (d > 0) {
      const int extent = graph_.Integer(shape[d]);
      index = graph_.Apply("remainder", {positions, extent});
      positions = graph_.Apply("floor_divide", {positions, extent});
    }
    const int travel = graph_.Apply("multiply", {index, graph_.Integer(strides[d])});
    offsets = graph_.Apply("add", {offsets, travel});
  }
  return AtOffsets(access, offsets);
}

int Gatherer::ReplaceLoads(int term, std::size_t rank, absl::FunctionRef<int(Access)> replace) {
  const std::optional<std::vector<int>> originals = SmallExpression(graph_, term, copies_left_);
  TermGraph::Gathered& gathered = graph_.GatheredFrom(term);
  gathered.elements += static_cast<double>(elements_);
  gathered.terms += originals ? originals->size() : 0;
  if (!originals || fusion::IsWorthStoring(graph_, *originals, gathered)) {
    return replace(graph_.AccessOf(graph_.Store(term), rank));
  }
  copies_left_ -= std::min(copies_left_, originals->size());
  std::vector<int> copies;
  for (const int original : *originals) {
    if (IsCopiedWithItsOperands(graph_, original)) {
      Term copy = graph_[original];
      for (int& operand : copy.operands) {
        operand = copies[std::ranges::lower_bound(*originals, operand) - originals->begin()];
      }
      copies.push_back(graph_.Add(std::move(copy)));
    } else if (graph_.ElementsOf(original) > 1) {
      copies.push_back(replace(graph_.AccessOf(original, rank)));
    } else {
      copies.push_back(original);
    }
  }
  return copies.back();
}

}  // namespace tensorwire::plan
