#pragma once

#include <atomic>
#include <mutex>

namespace tensorwire {

// For a lock that every request takes and nobody holds for long. It spins for a few microseconds
// before it sleeps, because being woken takes far longer than the wait.
class AdaptiveMutex {
 public:
  void lock() {
    if (!LockBySpinning()) mutex_.lock();
    held_.store(true, std::memory_order_relaxed);
  }

  void unlock() {
    held_.store(false, std::memory_order_relaxed);
    mutex_.unlock();
  }

 private:
  bool LockBySpinning() {
    constexpr int kSpins = 200;
    for (int i = 0; i < kSpins; ++i) {
      if (!held_.load(std::memory_order_relaxed) && mutex_.try_lock()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
    return false;
  }

  std::mutex mutex_;
  std::atomic<bool> held_ = false;  // Only a hint, so that spinning writes nothing.
};

}  // namespace tensorwire
