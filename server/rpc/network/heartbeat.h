#pragma once

#include <atomic>
#include <chrono>

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include "core/mutex.h"
#include "core/task.h"
#include "core/wire/completion.h"

namespace tensorwire::rpc {

// Tells whether any thread still takes events from a queue, without waiting for one to: each
// question posts an event, and is answered by what became of the one before. Thread-safe. It
// outlives the queue's pollers.
class Heartbeat {
 public:
  using Clock = std::chrono::steady_clock;

  // False if an event has waited for ten seconds.
  bool IsAlive(grpc::CompletionQueue& queue, Clock::time_point now = Clock::now()) {
    const MutexLock lock(mutex_);
    if (posted_.load() == kNever && !stopped_) {
      posted_ = now;
      Post(queue);
    }
    return posted_.load() > now - std::chrono::seconds(10);
  }

  // Call it before the queue is shut down.
  void Stop() {
    const MutexLock lock(mutex_);
    stopped_ = true;
  }

 private:
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  Detached Post(grpc::CompletionQueue& queue) {
    grpc::Alarm alarm;
    wire::Operation rung;
    alarm.Set(&queue, std::chrono::system_clock::now(), &rung);
    co_await rung;
    posted_ = kNever;
  }

  Mutex mutex_;
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  std::atomic<Clock::time_point> posted_ = kNever;
};

}  // namespace tensorwire::rpc
