#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <thread>

#include <absl/container/flat_hash_set.h>

#include "core/mutex.h"

namespace tensorwire::rpc {

// Notices transfers that take too long, for much less than a timer each would cost. Its thread
// sleeps for good while there are none. Thread-safe. It outlives its watches.
class Watchdog {
 public:
  using Clock = std::chrono::steady_clock;

  // While a watch lives, the watchdog calls `inspect` with its age a few times a second, under the
  // watchdog's lock.
  class Watch {
   public:
    Watch(Watchdog& watchdog, std::function<void(Clock::duration age)> inspect);
    Watch(const Watch&) = delete;
    ~Watch();

   private:
    friend class Watchdog;

    Watchdog& watchdog_;
    const std::function<void(Clock::duration)> inspect_;
    const Clock::time_point start_ = Clock::now();
  };

  Watchdog() : thread_(&Watchdog::Run, this) {}
  ~Watchdog();

 private:
  void Run();

  AdaptiveMutex mutex_;
  std::condition_variable_any wake_;
  absl::flat_hash_set<const Watch*> watches_ ABSL_GUARDED_BY(mutex_);
  bool had_work_ ABSL_GUARDED_BY(mutex_) = false;  // Since its last round.
  bool asleep_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace tensorwire::rpc
