#include "server/rpc/calls/watchdog.h"

#include <utility>

#include "core/thread_pool.h"

namespace tensorwire::rpc {

Watchdog::Watch::Watch(Watchdog& watchdog, std::function<void(Clock::duration)> inspect)
    : watchdog_(watchdog), inspect_(std::move(inspect)) {
  const MutexLock lock(watchdog_.mutex_);
  watchdog_.watches_.insert(this);
  watchdog_.had_work_ = true;
  if (std::exchange(watchdog_.asleep_, false)) watchdog_.wake_.notify_one();
}

Watchdog::Watch::~Watch() {
  const MutexLock lock(watchdog_.mutex_);
  watchdog_.watches_.erase(this);
}

Watchdog::~Watchdog() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

// The thread sleeps only after a whole round with no work, so that the calls of a busy server need
// not wake it.
void Watchdog::Run() {
  constexpr std::chrono::milliseconds kRound{250};
  NameThisThread("tw-watchdog");
  const auto is_stopping = [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return stopping_; };
  const MutexLock lock(mutex_);
  while (!wake_.wait_for(mutex_, kRound, is_stopping)) {
    const Clock::time_point now = Clock::now();
    for (const Watch* watch : watches_) watch->inspect_(now - watch->start_);
    asleep_ = !std::exchange(had_work_, false) && watches_.empty();
    while (!stopping_ && asleep_) wake_.wait(mutex_);
  }
}

}  // namespace tensorwire::rpc
