// Writing over memory that the plan also reads.

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>
#include <vector>

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include "kernels/plan/fusion/passes.h"
#include "kernels/plan/reindex.h"

namespace tensorwire::plan::fusion {
namespace {

// The elements of one buffer that have been written, as ranges that do not meet.
class WrittenRanges {
 public:
  void Add(const View& view, const Shape& shape) {
    auto [first, last] = RangeOf(view, shape);
    auto range = firsts_.lower_bound(first);
    for (; range != firsts_.end() && range->second <= last; range = firsts_.erase(range)) {
      first = std::min(first, range->second);
      last = std::max(last, range->first);
    }
    firsts_.emplace(last, first);
  }

  bool Meets(const View& view, const Shape& shape) const {
    const auto [first, last] = RangeOf(view, shape);
    const auto range = firsts_.lower_bound(first);
    return range != firsts_.end() && range->second <= last;
  }

 private:
  static std::pair<std::int64_t, std::int64_t> RangeOf(const View& view, const Shape& shape) {
    const Reach reach = ReachOf(view, shape);
    return {view.offset + reach.lowest, view.offset + reach.highest};
  }

  absl::btree_map<std::int64_t, std::int64_t> firsts_;  // By each range's last element.
};

// Whether a stage that loads one view of a buffer and writes another could see its own writes.
bool Clash(const View& read, const View& written, const Shape& shape) {
  const bool are_equal = read.offset == written.offset && read.strides == written.strides;
  return !are_equal && Meet(read, shape, written, shape);
}

// Has a new cluster compute a cluster's values into temporaries, and leaves it only to copy them.
void StoreFirst(Draft& draft, int id) {
  const Shape shape = draft.clusters[id].shape;
  const int first = draft.AddCluster(shape, draft.clusters[id].level);
  Cluster& cluster = draft.clusters[id];
  draft.clusters[first].body = std::exchange(cluster.body, {});
  const TermGraph& graph = draft.graph;
  for (const Cluster::Write& write : cluster.writes) {
    if (std::ranges::count(cluster.body, write.term, &Cluster::Member::term) > 0) continue;
    const int array = draft.AddArray(graph[write.term].dtype, ElementCount(shape));
    draft.AddWrite(first, {write.term, array, {.strides = DenseStrides(shape)}});
    cluster.body.push_back({write.term, array, Cluster::Member::Form::kStoredBroadcast});
  }
}

// The slices of `root` that updates have changed, in their order, if it is otherwise what its
// destination holds already.
std::optional<std::vector<Root>> UpdatedSlices(const TermGraph& graph, const Root& root) {
  const auto& [shape, view] = root.target;
  if (graph.ElementsOf(root.term) != ElementCount(shape)) return std::nullopt;
  std::vector<Root> slices;
  int term = root.term;
  for (; graph[term].kind == Term::Kind::kUpdate; term = graph[term].operands[0]) {
    const Slice& slice = graph.SliceOf(term, 0);
    std::optional<View> part = Compose(slice, shape, view);
    if (!part || graph[term].shape != graph[root.term].shape) return std::nullopt;
    slices.push_back({root.kind, graph[term].operands[1], {slice.shape, *std::move(part)}});
  }
  const Access base = graph.AccessOf(term, shape.size());
  if (slices.empty() || base.source != kNone || base.view != view) return std::nullopt;
  std::ranges::reverse(slices);
  return slices;
}

// Has a load from an update of a resident tensor read the tensor itself, if no update so far has
// changed its elements. An update that nothing reads any more is then never made as a whole.
// `targets` has each update's tensor.
void ReadPastUpdates(TermGraph& graph, const absl::flat_hash_map<int, Slice>& targets) {
  absl::flat_hash_map<int, WrittenRanges> changed;  // By buffer, in the tensor's row-major order.
  for (int id = 0; id < graph.size(); ++id) {
    const bool is_load = graph[id].kind == Term::Kind::kLoad;
    const auto target = targets.find(is_load ? graph[id].source : id);
    if (target == targets.end()) continue;
    const auto& [shape, view] = target->second;
    if (!is_load) {
      changed[view.buffer].Add(graph.SliceOf(id, 0).view, graph.SliceOf(id, 0).shape);
      continue;
    }
    const Slice read{graph.ShapeOf(id), graph.ViewOf(id)};
    if (changed[view.buffer].Meets(read.view, read.shape)) continue;
    if (std::optional<View> direct = Compose(read, shape, view))
      graph.Redirect(id, *std::move(direct));
  }
}

}  // namespace

// The slices are written like any other resident results: last, and as if all had been read first.
// If another result goes into the same tensor, the elements that no update changed count too.
void WriteOnlyUpdatedSlices(Draft& draft) {
  const auto is_update = [&](const Root& root) {
    return root.kind == Root::Kind::kResident && draft.graph[root.term].kind == Term::Kind::kUpdate;
  };
  if (!draft.graph.options().update_in_place || std::ranges::none_of(draft.roots, is_update))
    return;
  absl::flat_hash_map<int, int> writers;
  for (const Root& root : draft.roots) ++writers[root.target.view.buffer];
  absl::flat_hash_map<int, Slice> targets;
  for (Root& root : std::exchange(draft.roots, {})) {
    std::optional<std::vector<Root>> slices;
    if (is_update(root) && writers[root.target.view.buffer] == 1) {
      slices = UpdatedSlices(draft.graph, root);
    }
    if (!slices) {
      draft.roots.push_back(std::move(root));
      continue;
    }
    int update = root.term;
    for (Root& slice : *slices) {
      draft.roots.push_back(std::move(slice));
      targets.emplace(std::exchange(update, draft.graph[update].operands[0]), root.target);
    }
  }
  ReadPastUpdates(draft.graph, targets);
}

void UpdateInPlace(Draft& draft) {
  if (draft.updates.empty() || !draft.graph.options().update_in_place) return;
  const TermGraph& graph = draft.graph;
  std::vector<absl::InlinedVector<int, 4>> readers(draft.arrays.size());
  for (int id = 0; id < std::ssize(draft.clusters); ++id) {
    for (const Cluster::Member& member : draft.clusters[id].body) {
      if (member.array != kNone) readers[member.array].push_back(id);
    }
  }
  std::vector<bool> is_read(readers.size());  // It, or an array whose buffer it has taken over.
  for (const UpdateClusters& update : draft.updates | std::views::reverse) {
    const int array = draft.facts[update.term].array;
    const int old = draft.facts[graph.WithoutReshape(graph[update.term].operands[0])].array;
    const Cluster::Members& copied = draft.clusters[update.copy].body;
    if (old == kNone || copied.size() != 1 || copied[0].array != old) continue;
    const auto& [dtype, elements, buffer, shares, writers] = draft.arrays[array];
    if (draft.arrays[old].buffer != kNone || draft.arrays[old].elements != elements) continue;
    const int level = draft.facts[update.term].level;
    const auto is_later = [&](int reader) { return draft.clusters[reader].level > level; };
    if (std::ranges::any_of(readers[old], is_later)) continue;
    const bool has_readers = is_read[old] || readers[old].size() > 1;
    if (has_readers && buffer != kNone && IsHostSized(dtype, elements)) continue;

    is_read[array] = has_readers;
    const int owner = draft.arrays[old].shares == kNone ? old : draft.arrays[old].shares;
    draft.arrays[array].shares = owner;
    draft.arrays[owner].buffer = buffer;
    // The copy stays as a cluster with nothing to write, which waits for the old value.
    draft.clusters[update.copy].writes.clear();
    draft.arrays[array].writers = {update.write};
    Cluster& write = draft.clusters[update.write];
    std::ranges::remove_copy(readers[old], std::back_inserter(write.after), update.write);
    const auto clashes = [&](const Cluster::Member& member) {
      if (member.array != old) return false;
      const std::optional<View> view = ViewReadBy(graph, member, write.shape);
      return !view || Clash(*view, write.writes[0].view, write.shape);
    };
    if (std::ranges::any_of(write.body, clashes)) StoreFirst(draft, update.write);
  }
}

void ProtectResidentReads(Draft& draft) {
  if (draft.resident_writers.empty()) return;
  const TermGraph& graph = draft.graph;
  absl::flat_hash_map<int, WrittenRanges> written;  // By buffer.
  for (const int id : draft.resident_writers) {
    const Cluster& cluster = draft.clusters[id];
    const auto is_overwritten = [&](const Cluster::Member& member) {
      const Term::Kind kind = graph[member.term].kind;
      if (member.array != kNone || (kind != Term::Kind::kLoad && kind != Term::Kind::kGather)) {
        return false;
      }
      const int buffer = graph.ViewOf(member.term).buffer;
      const std::optional<View> view = ViewReadBy(graph, member, cluster.shape);
      const auto earlier = written.find(buffer);
      if (earlier != written.end() && (!view || earlier->second.Meets(*view, cluster.shape))) {
        return true;
      }
      return std::ranges::any_of(cluster.writes, [&](const Cluster::Write& write) {
        return write.view.buffer == buffer && (!view || Clash(*view, write.view, cluster.shape));
      });
    };
    const bool stores_first = std::ranges::any_of(cluster.body, is_overwritten);
    if (id != draft.resident_writers.back()) {
      for (const Cluster::Write& write : cluster.writes) {
        written[write.view.buffer].Add(write.view, cluster.shape);
      }
    }
    if (stores_first) StoreFirst(draft, id);
  }
}

}  // namespace tensorwire::plan::fusion
