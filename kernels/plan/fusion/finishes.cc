// A finish grows from its folds, term by term. Its ends are the terms that something outside it
// uses, and the stage stores those.

#include <algorithm>

#include "kernels/plan/fusion/cost_model.h"
#include "kernels/plan/fusion/passes.h"

namespace tensorwire::plan::fusion {
namespace {

struct Finish {
  int most_ends;
  int ends = 0;
  int terms = 0;
  int scalars = 0;
};

// The cluster whose folds' results are all that the term is made of, besides a few scalars.
int FinishFor(const Draft& draft, int id) {
  const TermGraph& graph = draft.graph;
  const Term& term = graph[id];
  if (graph.IsReshape(term)) return draft.facts[term.source].finish;
  if (term.kind != Term::Kind::kCast && term.kind != Term::Kind::kApply) return kNone;
  int cluster = kNone;
  for (const int operand : term.operands) {
    if (graph[operand].is_constant && graph[operand].depth <= 1) continue;
    const int other = draft.facts[operand].finish;
    if (other == kNone || (cluster != kNone && cluster != other) ||
        graph.ElementsOf(operand) != graph.ElementsOf(id)) {
      return kNone;
    }
    cluster = other;
  }
  return cluster;
}

// Gives each term's uses outside its finish.
SmallList<int> Grow(Draft& draft, SmallList<Finish> finishes) {
  constexpr int kMostFinishTerms = 192;
  constexpr int kMostScalars = 64;
  const TermGraph& graph = draft.graph;
  SmallList<int> outside(graph.size(), 0);
  for (int id = 0; id < graph.size(); ++id) {
    Facts& facts = draft.facts[id];
    const Term& term = graph[id];
    facts.finish = kNone;
    if (facts.uses == 0) continue;
    outside[id] = facts.uses;
    if (term.kind == Term::Kind::kFold) facts.finish = facts.home;
    const int cluster = graph.options().fuse_finishes ? FinishFor(draft, id) : kNone;
    if (cluster == kNone) continue;

    const std::span<const int> inputs =
        term.source != kNone ? std::span(&term.source, 1) : std::span(term.operands);
    Finish grown = finishes[cluster];
    ++grown.terms;
    ++grown.ends;
    for (const int input : inputs) {
      if (graph[input].is_constant) {
        grown.scalars += std::max(1, static_cast<int>(graph[input].operands.size()));
      } else if (--outside[input] == 0) {
        --grown.ends;
      }
    }
    if (grown.ends <= grown.most_ends && grown.terms <= kMostFinishTerms &&
        grown.scalars <= kMostScalars) {
      facts.finish = cluster;
      finishes[cluster] = grown;
    } else {
      for (const int input : inputs) ++outside[input];
    }
  }
  return outside;
}

}  // namespace

void ChooseFinishes(Draft& draft) {
  if (draft.clusters.empty()) return;
  SmallList<Finish> finishes;
  for (const Cluster& cluster : draft.clusters) {
    finishes.push_back({.most_ends = static_cast<int>(MostFolds(cluster.shape.size())) + 4,
                        .ends = static_cast<int>(cluster.folds.size())});
  }
  SmallList<int> outside = Grow(draft, finishes);

  // A finish with large results may not store many more temporaries than it has folds.
  for (const Root& root : draft.roots) outside[root.term] -= root.kind == Root::Kind::kOutput;
  SmallList<int> temporaries(finishes.size(), 0);
  bool is_too_wide = false;
  for (int id = 0; id < draft.graph.size(); ++id) {
    const int cluster = draft.facts[id].finish;
    if (cluster == kNone || outside[id] == 0 || draft.graph.ElementsOf(id) <= kFewElements)
      continue;
    if (++temporaries[cluster] <= 2 * finishes[cluster].ends) continue;
    finishes[cluster].most_ends = finishes[cluster].ends;
    is_too_wide = true;
  }
  if (is_too_wide) Grow(draft, finishes);
}

}  // namespace tensorwire::plan::fusion
