#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include <absl/status/statusor.h>

#include "core/status.h"
#include "core/task.h"
#include "server/engine/queues/wait_queue.h"

namespace tensorwire::engine {

// Lets only so many calls do something at once. The others wait as in a WaitQueue. Thread-safe. It
// outlives its permits.
class Semaphore {
  struct Return {
    void operator()(Semaphore* semaphore) const { semaphore->Release(); }
  };

 public:
  using Permit = std::unique_ptr<Semaphore, Return>;

  Semaphore(int permits, std::string resource, std::size_t max_waiting, ThreadPool& workers)
      : queue_(std::move(resource), max_waiting, workers), free_(permits) {}

  Task<absl::StatusOr<Permit>> Acquire(const CallContext& context) {
    const auto try_take = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(queue_) {
      if (free_ == 0) return Attempt::kNoRoom;
      --free_;
      return Attempt::kTaken;
    };
    TW_CO_RETURN_IF_ERROR(co_await queue_.Acquire(try_take, SizeClass::kLarge, context));
    co_return Permit(this);
  }

  std::size_t waiting() const { return queue_.waiting(); }

 private:
  void Release() {
    queue_.Update([this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(queue_) { ++free_; });
  }

  WaitQueue queue_;
  int free_ ABSL_GUARDED_BY(queue_);
};

}  // namespace tensorwire::engine
