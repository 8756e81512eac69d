#include "server/engine/replays.h"

#include <algorithm>
#include <cstring>

#include "kernels/plan/tally.h"

namespace tensorwire::engine {
namespace {

// Recording a cycle and waiting for it cost as much as this many launches by the host.
constexpr double kFewestStages = 64;
// Each holds memory of the driver's, which no budget counts.
constexpr int kMostRecorded = 16;

}  // namespace

absl::StatusOr<bool> Replays::Prepare(const plan::Cursor& cursor) {
  const auto [found, is_new] = entries_.try_emplace(cursor.index());
  auto& [cycle, replay] = found->second;
  if (is_new) cycle = plan::CycleFrom(plan_, cursor.index());
  if (!cycle) return false;
  const std::int64_t laps = cursor.rounds_ahead() / cycle->Rounds();
  if (static_cast<double>(laps) * static_cast<double>(cycle->Stages()) < kFewestStages) {
    return false;
  }
  if (replay != nullptr) return true;
  if (recorded_++ % kMostRecorded == 0) {
    for (auto& [jump, entry] : entries_) entry.replay.reset();
  }
  absl::StatusOr<std::unique_ptr<Replay>> recorded =
      backend_.Record(plan_, *cycle, kernels_, buffers_);
  if (absl::IsUnavailable(recorded.status())) return recorded.status();
  // A driver may lack the feature or the memory, and the host can run the loop without either.
  if (!recorded.ok()) {
    cycle.reset();
    return false;
  }
  replay = *std::move(recorded);
  return true;
}

absl::Status Replays::Launch(DeviceStream& stream, const plan::Cursor& cursor,
                             std::chrono::nanoseconds time) {
  constexpr std::int64_t kMoreLapsThanASliceHas = 1 << 30;
  const auto& [cycle, replay] = entries_.at(cursor.index());
  const std::int64_t laps =
      std::min(cursor.rounds_ahead() / cycle->Rounds(), kMoreLapsThanASliceHas);
  const plan::Tally tally = {laps * std::ssize(cycle->legs), time.count()};
  std::memcpy(buffers_[cycle->tally], &tally, sizeof(tally));
  return replay->Launch(stream);
}

void Replays::Follow(plan::Cursor& cursor) const {
  const plan::Cycle& cycle = *entries_.at(cursor.index()).cycle;
  plan::Tally tally;
  std::memcpy(&tally, buffers_[cycle.tally], sizeof(tally));
  cursor.Skip(cycle, tally.legs);
}

}  // namespace tensorwire::engine
