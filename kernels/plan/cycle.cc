#include "kernels/plan/cycle.h"

#include <algorithm>
#include <utility>
#include <variant>

namespace tensorwire::plan {
namespace {

constexpr double kMostWork = 0x1p33;  // 0.3 ms on an H100.
constexpr std::size_t kMostStages = 512;
// An H100 takes as long to go back to the start of a cycle as to run five small stages.
constexpr std::size_t kEnoughStages = 48;

// Makes a cycle with no test take several rounds in its one leg.
void Unroll(Cycle::Leg& leg, double work) {
  const std::vector<std::size_t> round = leg.stages;
  while (leg.stages.size() < kEnoughStages &&
         work * static_cast<double>(leg.rounds + 1) <= kMostWork) {
    leg.stages.insert(leg.stages.end(), round.begin(), round.end());
    ++leg.rounds;
  }
}

}  // namespace

std::int64_t Cycle::Rounds() const {
  std::int64_t rounds = 0;
  for (const Leg& leg : legs) rounds += leg.rounds;
  return rounds;
}

std::size_t Cycle::Stages() const {
  std::size_t stages = 0;
  for (const Leg& leg : legs) stages += leg.stages.size();
  return stages;
}

std::optional<Cycle> CycleFrom(const Plan& plan, std::size_t step) {
  const auto* const start = std::get_if<Jump>(&plan.steps[step]);
  if (start == nullptr || start->kind == Jump::Kind::kEnter || start->kind == Jump::Kind::kLeave) {
    return std::nullopt;
  }
  Cycle cycle;
  Cycle::Leg leg;
  double work = 0;
  for (std::size_t i = start->target; cycle.legs.empty() || cycle.legs.back().end != step;) {
    if (std::holds_alternative<Stage>(plan.steps[i])) {
      work += CostOf(plan.steps[i]).worst_work;
      leg.stages.push_back(i++);
      continue;
    }
    const auto* const jump = std::get_if<Jump>(&plan.steps[i]);
    if (jump == nullptr || jump->kind == Jump::Kind::kEnter) return std::nullopt;
    if (jump->kind == Jump::Kind::kRepeat) {
      ++leg.rounds;
      cycle.tally = jump->tally;
    }
    if (jump->kind == Jump::Kind::kTest || i == step) {
      leg.end = i;
      leg.flag = jump->flag;
      cycle.legs.push_back(std::exchange(leg, {}));
    }
    i = jump->target;
  }
  const bool is_from_end = start->kind == Jump::Kind::kRepeat;
  if ((is_from_end && cycle.legs.size() > 1) || work > kMostWork || cycle.Stages() == 0 ||
      cycle.Stages() > kMostStages) {
    return std::nullopt;
  }
  if (is_from_end) Unroll(cycle.legs.front(), work);
  return cycle;
}

}  // namespace tensorwire::plan
