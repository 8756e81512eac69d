// Folds of one level are independent, so those over one domain can share a stage. A fold that only
// roots depend on can also wait for a later level, and goes wherever there is the least arithmetic.

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <tuple>
#include <vector>

#include "core/memory.h"
#include "kernels/plan/fusion/cost_model.h"
#include "kernels/plan/fusion/passes.h"

namespace tensorwire::plan::fusion {
namespace {

// The largest things that a term reads.
struct Reads {
  static constexpr std::size_t kMostSources = 6;

  bool Has(int source) const { return std::ranges::find(sources, source) != sources.end(); }

  void Add(const Reads& other) {
    if (other.elements > elements) *this = other;
    if (other.elements < elements) return;
    fastest |= other.fastest;
    for (const int source : other.sources) {
      if (sources.size() < kMostSources && !Has(source)) sources.push_back(source);
    }
  }

  // Whether one stage that reads both moves less memory than two, and moves it as well.
  bool Suits(const Reads& other) const {
    return std::ranges::any_of(other.sources, [&](int source) { return Has(source); }) &&
           (fastest == other.fastest || fastest == 0 || other.fastest == 0);
  }

  bool HasTheTemporariesOf(const Reads& other) const {
    return other.sources.size() < kMostSources &&
           std::ranges::all_of(
               other.sources, [&](int source) { return source < 0 || Has(source); });
  }

  std::int64_t elements = 0;
  // The first few. A term is its number, and a buffer or kIota is a negative number.
  absl::InlinedVector<int, kMostSources> sources = {};
  unsigned fastest = 0;  // A bit for each one's densest dimension, counted from the last.
};

Reads ReadsOfLeaf(const TermGraph& graph, int id) {
  const auto [dtype, source, view] = graph.AccessOf(id, graph.ShapeOf(id).size());
  Reads reads{graph.ElementsOf(id), {source != kNone ? source : kIota - 1 - view.buffer}};
  if (view.buffer == kIota) return reads;
  std::int64_t least = 0;
  for (std::size_t d = 0; d < view.strides.size(); ++d) {
    const std::int64_t stride = std::abs(view.strides[d]);
    if (stride == 0 || (least != 0 && stride > least)) continue;
    least = stride;
    reads.fastest = 1U << (view.strides.size() - 1 - d);
  }
  return reads;
}

// An update is above all earlier terms, so that those can read the old value before it is gone.
void AssignLevels(Draft& draft) {
  int highest = 0;
  for (int id = 0; id < draft.graph.size(); ++id) {
    Facts& facts = draft.facts[id];
    if (facts.uses == 0) continue;
    const Term& term = draft.graph[id];
    int level = term.source == kNone ? 0 : draft.facts[term.source].level;
    for (const int operand : term.operands) level = std::max(level, draft.facts[operand].level);
    if (term.kind == Term::Kind::kUpdate) level = highest;
    facts.level = facts.home != kNone ? draft.clusters[facts.home].level : level + term.IsArray();
    highest = std::max(highest, facts.level);
  }
}

class FoldMerger {
  // One fold, or the folds of a cluster together.
  struct Group {
    int id;  // The term, or the cluster.
    int level;
    int updates;  // How many come before it in the program.
    bool can_wait;
    Reads reads;
    float cost;
    std::size_t state_bytes;
  };

 public:
  explicit FoldMerger(Draft& draft) : draft_(draft), graph_(draft.graph) {}

  // Gives whether some fold now has a higher level.
  bool Run() {
    SmallList<Group> folds = Folds();
    draft_.clusters.reserve(folds.size() + folds.size() / 2);  // Clusters are slow to move.
    // Those that have a choice choose last: the latest and then the costliest first.
    std::ranges::sort(folds, {}, [](const Group& fold) {
      return fold.can_wait ? std::tuple(1, -fold.level, -fold.cost, fold.id)
                           : std::tuple(0, 0, 0.0F, fold.id);
    });
    bool some_wait = false;
    for (const Group& fold : folds) some_wait |= Place(fold) > fold.level;
    for (Cluster& cluster : draft_.clusters) std::ranges::sort(cluster.folds);
    return some_wait;
  }

 private:
  SmallList<Group> Folds() const {
    SmallList<bool> is_under_an_array(graph_.size(), false);
    for (int id = graph_.size(); id-- > 0;) {
      const Term& term = graph_[id];
      if (draft_.facts[id].uses == 0 || !(is_under_an_array[id] || term.IsArray())) continue;
      for (const int operand : term.operands) is_under_an_array[operand] = true;
      if (term.source != kNone) is_under_an_array[term.source] = true;
    }
    SmallList<Group> folds;
    SmallList<Reads> reads(graph_.size());
    int updates = 0;
    for (int id = 0; id < graph_.size(); ++id) {
      const Term& term = graph_[id];
      if (draft_.facts[id].uses == 0) continue;
      if (term.IsArray() || term.kind == Term::Kind::kLoad) {
        if (is_under_an_array[id]) reads[id] = ReadsOfLeaf(graph_, id);
      } else {
        for (const int operand : term.operands) reads[id].Add(reads[operand]);
      }
      if (term.kind == Term::Kind::kUpdate) ++updates;
      if (term.kind != Term::Kind::kFold) continue;
      const Facts& values = draft_.facts[term.operands[0]];
      const float cost = static_cast<float>(term.accumulator->traits.cost) +
                         values.cost / static_cast<float>(values.uses);
      folds.push_back({id, draft_.facts[id].level, updates, !is_under_an_array[id],
                       reads[term.operands[0]], std::min(cost, kMostCost / 8),
                       RoundUp<std::size_t>(term.accumulator->state_bytes, 8)});
    }
    return folds;
  }

  // Gives the level at which the fold will run.
  int Place(const Group& fold) {
    constexpr std::size_t kMostCandidates = 64;  // Keeps the search linear.
    const auto domain = static_cast<std::size_t>(graph_[fold.id].detail);
    if (groups_.size() <= domain) groups_.resize(domain + 1);
    std::vector<Group>& groups = groups_[domain];
    Group* best = nullptr;
    for (Group& group : groups | std::views::reverse | std::views::take(kMostCandidates)) {
      if ((best == nullptr || group.cost < best->cost) && CanJoin(fold, group)) best = &group;
    }
    if (best == nullptr) {
      best = &groups.emplace_back(fold);
      best->id = draft_.AddCluster(graph_.DomainOf(fold.id).shape, fold.level);
    } else {
      best->reads.Add(fold.reads);
      best->cost += fold.cost;
      best->state_bytes += fold.state_bytes;
    }
    draft_.clusters[best->id].folds.push_back(fold.id);
    draft_.facts[fold.id].home = best->id;
    return best->level;
  }

  bool CanJoin(const Group& fold, const Group& group) const {
    // A fold that waited past an update would make the update copy the array that it reads.
    const bool waits = fold.can_wait && group.level > fold.level && group.updates == fold.updates;
    if ((group.level != fold.level && !waits) || !graph_.options().merge_folds ||
        group.state_bytes + fold.state_bytes > kMostStateBytes ||
        group.cost + fold.cost > kMostCost) {
      return false;
    }
    // A cluster's results are all live at once, so it has few large ones.
    const Cluster& cluster = draft_.clusters[group.id];
    const std::size_t most =
        graph_.ElementsOf(fold.id) > kFewElements ? 4 : MostFolds(cluster.shape.size());
    if (cluster.folds.size() >= most) return false;
    if (ElementCount(cluster.shape) <= kFewElements) return true;
    // A fold that waits must keep no temporary live for longer.
    return group.reads.Suits(fold.reads) && (!waits || group.reads.HasTheTemporariesOf(fold.reads));
  }

  // Keeps the body of a merged stage well short of being split.
  static constexpr float kMostCost = 1024;

  Draft& draft_;
  const TermGraph& graph_;
  absl::InlinedVector<std::vector<Group>, 2> groups_;  // For each domain.
};

}  // namespace

void MergeFolds(Draft& draft) {
  AssignLevels(draft);
  if (draft.graph.has_folds() && FoldMerger(draft).Run()) AssignLevels(draft);
}

}  // namespace tensorwire::plan::fusion
