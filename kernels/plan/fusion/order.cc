// Depth first from the roots, so that a cluster runs just before the first that needs it. Of a
// cluster's inputs the one of the highest level goes first, since it needs the most on its way.

#include <algorithm>
#include <ranges>

#include "kernels/plan/fusion/passes.h"

namespace tensorwire::plan::fusion {
namespace {

class Orderer {
  enum class Action { kEnterArray, kEnterCluster, kRunCluster };
  struct Item {
    Action action;
    int id;
    int level = 0;
  };

 public:
  explicit Orderer(const Draft& draft)
      : draft_(draft),
        entered_arrays_(draft.arrays.size(), false),
        entered_clusters_(draft.clusters.size(), false) {}

  SmallList<int> Run() && {
    Write(Root::Kind::kCheck);
    if (!order_.empty()) order_.push_back(kNone);
    Write(Root::Kind::kOutput);
    for (const int cluster : draft_.resident_writers) {
      PushInputs(cluster);
      Drain();
    }
    order_.insert(order_.end(), draft_.resident_writers.begin(), draft_.resident_writers.end());
    return std::move(order_);
  }

 private:
  void Write(Root::Kind kind) {
    for (const Root& root : draft_.roots) {
      if (root.kind != kind) continue;
      pending_.push_back({Action::kEnterArray, root.array});
      Drain();
    }
  }

  void Drain() {
    while (!pending_.empty()) {
      const auto [action, id, level] = pending_.back();
      pending_.pop_back();
      switch (action) {
        case Action::kEnterArray:
          if (std::exchange(entered_arrays_[id], true)) break;
          for (const int writer : draft_.arrays[id].writers | std::views::reverse) {
            pending_.push_back({Action::kEnterCluster, writer});
          }
          break;
        case Action::kEnterCluster:
          if (std::exchange(entered_clusters_[id], true)) break;
          pending_.push_back({Action::kRunCluster, id});
          PushInputs(id);
          break;
        case Action::kRunCluster:
          if (!draft_.clusters[id].writes.empty()) order_.push_back(id);
      }
    }
  }

  void PushInputs(int id) {
    const Cluster& cluster = draft_.clusters[id];
    const std::size_t first = pending_.size();
    for (const int other : cluster.after) {
      pending_.push_back({Action::kEnterCluster, other, draft_.clusters[other].level});
    }
    for (const Cluster::Member& member : cluster.body | std::views::reverse) {
      if (member.array == kNone || entered_arrays_[member.array]) continue;
      const int writer = draft_.arrays[member.array].writers[0];
      pending_.push_back({Action::kEnterArray, member.array, draft_.clusters[writer].level});
    }
    const std::span<Item> inputs = std::span(pending_).subspan(first);
    if (!std::ranges::is_sorted(inputs, {}, &Item::level)) {
      std::ranges::stable_sort(inputs, {}, &Item::level);
    }
  }

  const Draft& draft_;
  SmallList<bool> entered_arrays_;
  SmallList<bool> entered_clusters_;
  SmallList<Item> pending_;
  SmallList<int> order_;
};

}  // namespace

SmallList<int> Order(const Draft& draft) { return Orderer(draft).Run(); }

}  // namespace tensorwire::plan::fusion
