// Mutexes that Clang's thread safety analysis can follow, which libstdc++'s are not.
//
//   Mutex mutex_;
//   int count_ ABSL_GUARDED_BY(mutex_) = 0;
//   void Reset() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
//
//   const MutexLock lock(mutex_);
//   ++count_;

#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include <absl/base/thread_annotations.h>

namespace tensorwire {

class ABSL_LOCKABLE Mutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  friend class CondVar;
  std::mutex mutex_;
};

// For a lock that every request takes and nobody holds for long. It spins for a few microseconds
// before it sleeps, because being woken takes far longer than the wait.
class ABSL_LOCKABLE AdaptiveMutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() {
    if (!LockBySpinning()) mutex_.lock();
    held_.store(true, std::memory_order_relaxed);
  }

  void unlock() ABSL_UNLOCK_FUNCTION() {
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

// Holds either kind of mutex until the end of its scope, except between unlock() and lock().
template <class Lockable>
class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(Lockable& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : lock_(mutex) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { lock_.lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { lock_.unlock(); }

 private:
  std::unique_lock<Lockable> lock_;
};

// A wait may end for no reason, so it belongs in a loop that tests the condition.
class CondVar {
 public:
  void Wait(Mutex& mutex) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    std::unique_lock lock(mutex.mutex_, std::adopt_lock);
    variable_.wait(lock);
    lock.release();
  }

  void WaitUntil(Mutex& mutex, std::chrono::steady_clock::time_point deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    std::unique_lock lock(mutex.mutex_, std::adopt_lock);
    variable_.wait_until(lock, deadline);
    lock.release();
  }

  void NotifyOne() { variable_.notify_one(); }
  void NotifyAll() { variable_.notify_all(); }

 private:
  std::condition_variable variable_;
};

}  // namespace tensorwire
