// The hot path of a load test: callers that send, time and check calls.

#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <thread>
#include <vector>

#include "client/load/tally.h"
#include "client/load/workload.h"
#include "core/mutex.h"
#include "tensorwire/client.h"

namespace tensorwire::load {

// How calls are sent.
struct Pattern {
  // Calls in flight: always this many in a closed loop, and at most this many in an open one.
  int concurrency = 1;
  std::optional<double> rate = {};  // Calls a second. With it, the loop is open.
  int streams = 0;                  // 0 makes unary calls.
  int check_every = 8;              // One reply in so many is checked. 0 checks none.
  std::uint64_t seed = 1;
};

// What lasts from the warm-up into the measurement: destinations and streams.
struct Rig {
  // The client and the workloads must outlive it.
  static absl::StatusOr<Rig> Make(const Client& client, std::span<const Workload> workloads,
                                  const Pattern& pattern);

  const Client& client;
  std::span<const Workload> workloads;
  Pattern pattern;
  std::vector<std::vector<Tensor>> destinations;  // For each caller, the results of each workload.
  std::stop_source stop_streams;
  std::vector<std::unique_ptr<Stream>> streams;
};

// Sends calls for a while, from the moment that it is made. A thread of its own starts idle
// callers; a caller whose reply has come starts its next call itself, if one is due. Destroying it
// waits for its end.
class Phase {
 public:
  Phase(Rig& rig, Clock::duration length);

  Clock::time_point start() const { return start_; }

  // Whether the last call has ended by `limit`.
  bool WaitUntil(Clock::time_point limit);

  // Sends no more and cancels the calls in flight, along with the rig's streams. Those calls count
  // as timed out if they are `overdue`, and otherwise not at all.
  void Cancel(bool overdue);

  // Adds what has happened since the last time to `tallies`, which has one for each workload.
  void Collect(std::span<Tally> tallies);

  // How many calls of an open loop are due and not yet sent.
  std::int64_t Backlog() const;

 private:
  enum class State { kRunning, kInterrupted, kOverdue };

  // A few callers share each, so that memory does not grow with the concurrency.
  struct alignas(64) Shard {
    Mutex mutex;
    std::vector<Tally> tallies ABSL_GUARDED_BY(mutex);
  };

  // Has at most one call in flight, and belongs to whichever thread is driving it.
  struct alignas(64) Caller {
    int id = 0;
    std::vector<Request> requests;  // For each workload.
    std::vector<bool> has_checked;  // The same.
    std::stop_source stop;
    Caller* next_idle = nullptr;
    std::int64_t calls = 0;

    std::int64_t number = 0;  // Of the call, which decides all that is random about it.
    std::size_t workload = 0;
    const Workload::Variant* to_check = nullptr;
    Clock::time_point sent;
    bool failed = false;
    // Set by the first of two to finish: the thread that starts the call, and its callback.
    std::atomic<bool> one_has_finished = false;
  };

  void DispatchClosed();
  void DispatchOpen();
  void WaitForCallers();
  void CountUnsent();

  void Drive(Caller& caller);
  bool ClaimCall(Caller& caller);
  Request& Prepare(Caller& caller);
  void Send(Caller& caller);
  void Record(Caller& caller, const absl::StatusOr<Result>& result);

  void PushIdle(Caller& caller);
  Caller* PopIdle();

  Clock::time_point DueTime(std::int64_t number) const;
  std::int64_t DueBy(Clock::time_point time) const;
  std::size_t PickWorkload(Random& random) const;
  bool MaySend(Clock::time_point now) const { return state_ == State::kRunning && now < cutoff_; }

  Rig& rig_;
  const Pattern pattern_;
  std::deque<Shard> shards_;
  std::deque<Caller> callers_;
  double total_weight_ = 0;
  Clock::time_point start_;
  Clock::time_point cutoff_;
  std::int64_t scheduled_ = 0;  // All the calls of an open loop.
  std::atomic<State> state_ = State::kRunning;

  alignas(64) std::atomic<std::int64_t> next_number_ = 0;  // Of an open loop.
  alignas(64) std::atomic<Caller*> idle_ = nullptr;        // A stack that only `dispatcher_` pops.

  std::promise<void> ended_;
  std::future<void> end_ = ended_.get_future();
  std::jthread dispatcher_;
};

}  // namespace tensorwire::load
