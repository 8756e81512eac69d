#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

namespace tensorwire {

// Counts detached work, so that its owner can wait for it before going away. Thread-safe.
class WaitGroup {
  struct Leave {
    void operator()(WaitGroup* group) const {
      // Notifies under the lock, since the waiter goes on to destroy the group.
      const std::lock_guard lock(group->mutex_);
      if (--group->members_ == 0) group->empty_.notify_all();
    }
  };

 public:
  // Counts until it is destroyed.
  using Member = std::unique_ptr<WaitGroup, Leave>;

  Member Join() {
    const std::lock_guard lock(mutex_);
    ++members_;
    return Member(this);
  }

  void Wait() {
    std::unique_lock lock(mutex_);
    empty_.wait(lock, [this] { return members_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable empty_;
  std::int64_t members_ = 0;
};

}  // namespace tensorwire
