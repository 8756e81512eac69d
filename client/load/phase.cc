#include "client/load/phase.h"

#include <sys/prctl.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/host.h"
#include "core/memory.h"
#include "core/status.h"
#include "core/thread_pool.h"

namespace tensorwire::load {
namespace {

using namespace std::chrono_literals;

constexpr int kMostShards = 32;
// A closed loop's caller waits up to this long after a failure, or a dead server would make it
// spin.
constexpr Clock::duration kTick = 10ms;
// Waking from sleep takes about this long, which an open loop would count as latency.
constexpr Clock::duration kWakeTime = 60us;
// Checking a reply this large costs next to nothing beside the call, and there are few of them.
constexpr std::size_t kAlwaysCheckedBytes = 4_MiB;
// For a little while after its end, an open loop may still send calls that were due before it.
constexpr Clock::duration kLeastGrace = 100ms;

std::byte* DataOf(const Destination& destination) { return destination.view()->data(); }

}  // namespace

absl::StatusOr<Rig> Rig::Make(const Client& client, std::span<const Workload> workloads,
                              const Pattern& pattern) {
  std::size_t inputs = 0;
  std::size_t results = 0;
  for (const Workload& workload : workloads) {
    inputs += workload.InputBytes();
    results += workload.ResultBytes();
  }
  if (inputs + (results * pattern.concurrency) > UsableMemory()) {
    return ResourceExhausted(
        "%d calls in flight need %s each for their results, and this machine has %s in all; lower "
        "the concurrency or the size",
        pattern.concurrency, FormatBytes(results), FormatBytes(UsableMemory()));
  }

  Rig rig{.client = client, .workloads = workloads, .pattern = pattern};
  rig.destinations.resize(pattern.concurrency);
  for (std::vector<Tensor>& destinations : rig.destinations) {
    for (const Workload& workload : workloads) {
      for (const TensorType& type : workload.result_types) {
        TW_ASSIGN_OR_RETURN(Tensor destination, Tensor::Allocate(type.dtype, type.shape));
        destinations.push_back(std::move(destination));
      }
    }
  }
  for (int i = 0; i < pattern.streams; ++i) {
    rig.streams.push_back(client.OpenStream({.stop = rig.stop_streams.get_token()}));
  }
  return rig;
}

Phase::Phase(Rig& rig, Clock::duration length)
    : rig_(rig),
      pattern_(rig.pattern),
      shards_(std::min(pattern_.concurrency, kMostShards)),
      callers_(pattern_.concurrency) {
  for (Shard& shard : shards_) shard.tallies.resize(rig.workloads.size());
  for (const Workload& workload : rig.workloads) total_weight_ += workload.share.weight;
  for (int id = pattern_.concurrency - 1; id >= 0; --id) {
    Caller& caller = callers_[id];
    caller.id = id;
    caller.has_checked.resize(rig.workloads.size());
    auto destination = rig.destinations[id].begin();
    for (const Workload& workload : rig.workloads) {
      Request& request = caller.requests.emplace_back(Request{.program = workload.program});
      while (request.destinations.size() < workload.result_types.size()) {
        request.destinations.emplace_back((destination++)->mutable_view());
      }
    }
    PushIdle(caller);
  }

  start_ = Clock::now();
  cutoff_ = start_ + length;
  if (pattern_.rate) {
    scheduled_ = std::max(std::llround(*pattern_.rate * Seconds(length).count()), 1LL);
    cutoff_ += std::max(length / 100, kLeastGrace);
  }
  dispatcher_ = std::jthread([this] {
    NameThisThread("load-dispatch");
    pattern_.rate ? DispatchOpen() : DispatchClosed();
    WaitForCallers();
    if (pattern_.rate) CountUnsent();
    ended_.set_value();
  });
}

bool Phase::WaitUntil(Clock::time_point limit) {
  return end_.wait_until(limit) == std::future_status::ready;
}

void Phase::Cancel(bool overdue) {
  State running = State::kRunning;
  if (!state_.compare_exchange_strong(running, overdue ? State::kOverdue : State::kInterrupted)) {
    return;
  }
  for (Caller& caller : callers_) caller.stop.request_stop();
  rig_.stop_streams.request_stop();
}

void Phase::Collect(std::span<Tally> tallies) {
  for (Shard& shard : shards_) {
    const MutexLock lock(shard.mutex);
    for (std::size_t i = 0; i < tallies.size(); ++i) {
      tallies[i].Merge(shard.tallies[i]);
      shard.tallies[i].Clear();
    }
  }
}

std::int64_t Phase::Backlog() const {
  return pattern_.rate ? std::max<std::int64_t>(DueBy(Clock::now()) - next_number_, 0) : 0;
}

void Phase::DispatchClosed() {
  while (MaySend(Clock::now())) {
    for (Caller* caller = idle_.exchange(nullptr); caller != nullptr;) {
      Drive(*std::exchange(caller, caller->next_idle));
    }
    std::this_thread::sleep_until(std::min(Clock::now() + kTick, cutoff_));
  }
}

void Phase::DispatchOpen() {
  prctl(PR_SET_TIMERSLACK, 1UL);
  for (Clock::time_point now; MaySend(now = Clock::now());) {
    const std::int64_t number = next_number_;
    if (number >= scheduled_) return;
    const Clock::duration early = DueTime(number) - now;
    if (early > kWakeTime) {
      std::this_thread::sleep_for(std::min(early - kWakeTime, kTick));
    } else if (early > 0ns) {
      std::this_thread::yield();
    } else if (Caller* caller = PopIdle()) {
      Drive(*caller);
    } else {
      std::this_thread::sleep_for(kWakeTime);
    }
  }
}

// Polls, because a caller that had to signal could still be doing so when the phase is destroyed.
void Phase::WaitForCallers() {
  for (std::size_t idle = 0; idle < callers_.size();) {
    if (PopIdle() != nullptr) {
      ++idle;
    } else {
      std::this_thread::sleep_for(100us);
    }
  }
}

// There is no bound on how many there are, so neighbours are counted together.
void Phase::CountUnsent() {
  const Clock::time_point now = Clock::now();
  const std::int64_t first = next_number_;
  // Calls that fell due around an interruption were not late.
  const std::int64_t last =
      std::max(first, DueBy(state_ == State::kInterrupted ? now - kLeastGrace : now));
  const std::int64_t step = ((last - first) / 10'000) + 1;
  const MutexLock lock(shards_.front().mutex);
  for (std::int64_t number = first; number < last; number += step) {
    Random random(pattern_.seed, number);
    shards_.front().tallies[PickWorkload(random)].AddUnsent(now - DueTime(number),
                                                            std::min(step, last - number));
  }
}

// Loops when a call ends before Send returns, so that callbacks never nest.
void Phase::Drive(Caller& caller) {
  while (ClaimCall(caller)) {
    caller.one_has_finished.store(false, std::memory_order_relaxed);
    Send(caller);
    if (!caller.one_has_finished.exchange(true)) return;
  }
  PushIdle(caller);
}

bool Phase::ClaimCall(Caller& caller) {
  const Clock::time_point now = Clock::now();
  if (!MaySend(now)) return false;
  if (!pattern_.rate) {
    caller.number = (caller.calls++ * pattern_.concurrency) + caller.id;
    return !std::exchange(caller.failed, false);
  }
  caller.number = next_number_;
  while (caller.number < scheduled_ && DueTime(caller.number) <= now) {
    if (next_number_.compare_exchange_weak(caller.number, caller.number + 1)) return true;
  }
  return false;
}

Request& Phase::Prepare(Caller& caller) {
  Random random(pattern_.seed, caller.number);
  caller.workload = PickWorkload(random);
  const Workload& workload = rig_.workloads[caller.workload];
  const Workload::Variant& variant = workload.variants[random.Below(workload.variants.size())];
  Request& request = caller.requests[caller.workload];
  request.inputs = variant.inputs;

  const bool check =
      pattern_.check_every > 0 && (!caller.has_checked[caller.workload] ||
                                   workload.share.operand_bytes >= kAlwaysCheckedBytes ||
                                   random.Below(pattern_.check_every) == 0);
  caller.to_check = check ? &variant : nullptr;
  for (std::size_t i = 0; check && i < variant.results.size(); ++i) {
    variant.results[i].Spoil(DataOf(request.destinations[i]));
  }
  return request;
}

void Phase::Send(Caller& caller) {
  const Request& request = Prepare(caller);
  const auto done = [this, &caller](const absl::StatusOr<Result>& result) {
    Record(caller, result);
    if (caller.one_has_finished.exchange(true)) Drive(caller);
  };
  caller.sent = Clock::now();
  if (!rig_.streams.empty()) {
    rig_.streams[caller.id % rig_.streams.size()]->Submit(request, done);
  } else if (pattern_.concurrency > 1) {
    rig_.client.EvaluateAsync(request, {.stop = caller.stop.get_token()}, done);
  } else {
    // A blocking call changes threads nowhere.
    Record(caller, rig_.client.Evaluate(request, {.stop = caller.stop.get_token()}));
    caller.one_has_finished = true;
  }
}

void Phase::Record(Caller& caller, const absl::StatusOr<Result>& result) {
  const Clock::time_point now = Clock::now();
  const Clock::time_point due = pattern_.rate ? DueTime(caller.number) : caller.sent;
  caller.failed = !result.ok();

  std::optional<absl::Status> verdict;
  if (result.ok() && caller.to_check != nullptr) {
    caller.has_checked[caller.workload] = true;
    verdict.emplace();
    auto destination = caller.requests[caller.workload].destinations.begin();
    for (const Expected& expected : caller.to_check->results) {
      verdict->Update(expected.Check(DataOf(*destination++)));
    }
  }

  Shard& shard = shards_[caller.id % shards_.size()];
  const MutexLock lock(shard.mutex);
  Tally& tally = shard.tallies[caller.workload];
  if (result.ok()) {
    tally.AddSuccess(rig_.workloads[caller.workload].InputBytes(), caller.sent - due,
                     now - caller.sent, result->times);
    if (verdict) tally.AddCheck(*verdict);
  } else if (state_ == State::kRunning || !absl::IsCancelled(result.status())) {
    tally.AddFailure(result.status(), now - due);
  } else if (state_ == State::kOverdue) {
    tally.AddFailure(absl::DeadlineExceededError("no reply had come when the run gave up waiting"),
                     now - due);
  }
}

void Phase::PushIdle(Caller& caller) {
  caller.next_idle = idle_;
  while (!idle_.compare_exchange_weak(caller.next_idle, &caller)) {
  }
}

Phase::Caller* Phase::PopIdle() {
  Caller* top = idle_;
  while (top != nullptr && !idle_.compare_exchange_weak(top, top->next_idle)) {
  }
  return top;
}

Clock::time_point Phase::DueTime(std::int64_t number) const {
  const Seconds offset(static_cast<double>(number) / *pattern_.rate);
  return start_ + std::chrono::duration_cast<Clock::duration>(offset);
}

std::int64_t Phase::DueBy(Clock::time_point time) const {
  const double intervals = Seconds(time - start_).count() * *pattern_.rate;
  return std::min(static_cast<std::int64_t>(intervals) + 1, scheduled_);
}

std::size_t Phase::PickWorkload(Random& random) const {
  double point = random.Fraction() * total_weight_;
  std::size_t index = 0;
  for (; index + 1 < rig_.workloads.size(); ++index) {
    point -= rig_.workloads[index].share.weight;
    if (point < 0) break;
  }
  return index;
}

}  // namespace tensorwire::load
