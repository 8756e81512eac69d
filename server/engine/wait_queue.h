#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>
#include <string>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "core/task.h"
#include "core/thread_pool.h"
#include "server/engine/call_context.h"

namespace tensorwire::engine {

// Small jobs take microseconds, and never wait behind large ones.
enum class Lane { kSmall, kLarge };

// A bounded queue of calls that wait for a resource, first come first served within each lane. Its
// lock also guards the resource: the functions that it is given run under it. Thread-safe.
class WaitQueue {
 public:
  // `resource` completes "waiting for ...". Calls that had to wait resume on `workers`.
  WaitQueue(std::string resource, std::size_t capacity, ThreadPool& workers)
      : resource_(std::move(resource)), capacity_(capacity), workers_(workers) {}

  // OK once `try_take` has returned true. RESOURCE_EXHAUSTED at once if the lane is full, or the
  // context's error if the call is given up while it waits.
  Task<absl::Status> Acquire(absl::FunctionRef<bool()> try_take, Lane lane,
                             const CallContext& context);

  // Never runs a waiter on the calling thread, so it is safe inside destructors and gRPC's
  // callbacks.
  void Release(absl::FunctionRef<void()> give_back);

 private:
  struct Waiter;

  std::optional<absl::Status> TakeOrJoin(Waiter& waiter, Lane lane);
  void Leave(Waiter& waiter, Lane lane);
  void ServeWaiters();
  void Wake(Waiter& waiter, absl::Status status);

  const std::string resource_;
  const std::size_t capacity_;
  ThreadPool& workers_;
  std::mutex mutex_;
  std::array<std::deque<Waiter*>, 2> lanes_;
};

}  // namespace tensorwire::engine
