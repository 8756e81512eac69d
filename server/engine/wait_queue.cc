#include "server/engine/wait_queue.h"

#include <utility>

#include "core/status.h"

namespace tensorwire::engine {

struct WaitQueue::Waiter {
  absl::FunctionRef<bool()> try_take;
  const CallContext& context;
  absl::Status status = {};
  Event woken = {};
};

Task<absl::Status> WaitQueue::Acquire(absl::FunctionRef<bool()> try_take, Lane lane,
                                      const CallContext& context) {
  Waiter waiter{try_take, context};
  std::optional<absl::Status> at_once = TakeOrJoin(waiter, lane);
  if (at_once) co_return *std::move(at_once);
  const std::stop_callback on_stop(context.stop, [&] { Leave(waiter, lane); });
  co_await waiter.woken;
  co_return waiter.status;
}

void WaitQueue::Release(absl::FunctionRef<void()> give_back) {
  const std::lock_guard lock(mutex_);
  give_back();
  ServeWaiters();
}

std::optional<absl::Status> WaitQueue::TakeOrJoin(Waiter& waiter, Lane lane) {
  const std::lock_guard lock(mutex_);
  std::deque<Waiter*>& waiters = lanes_[static_cast<std::size_t>(lane)];
  if (waiters.empty() && waiter.try_take()) return absl::OkStatus();
  if (waiters.size() >= capacity_) {
    return ResourceExhausted("the server is overloaded: %d calls are already waiting for %s",
                             waiters.size(), resource_);
  }
  waiters.push_back(&waiter);
  return std::nullopt;
}

void WaitQueue::Leave(Waiter& waiter, Lane lane) {
  const std::lock_guard lock(mutex_);
  if (std::erase(lanes_[static_cast<std::size_t>(lane)], &waiter) == 0) return;
  Wake(waiter, waiter.context.Check());
  ServeWaiters();  // It may have held up a smaller request.
}

void WaitQueue::ServeWaiters() {
  for (std::deque<Waiter*>& waiters : lanes_) {
    while (!waiters.empty()) {
      Waiter& waiter = *waiters.front();
      absl::Status status = waiter.context.Check();
      if (status.ok() && !waiter.try_take()) break;
      waiters.pop_front();
      Wake(waiter, std::move(status));
    }
  }
}

void WaitQueue::Wake(Waiter& waiter, absl::Status status) {
  waiter.status = std::move(status);
  workers_.Post([&waiter] { waiter.woken.Set(); });
}

}  // namespace tensorwire::engine
