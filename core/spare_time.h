#pragma once

#include <chrono>
#include <coroutine>
#include <vector>

#include <absl/functional/function_ref.h>

namespace tensorwire {

// Lets coroutines wait for something on a thread that is polling anyway. The thread stays free for
// its other work, and a short wait ends with no thread to wake and no cache gone cold.
//
// The polling thread keeps one of these on its stack, and calls ResumeOneIfReady between its polls.
class SpareTime {
 public:
  // `co_await` gives true once `ready()` has. It gives false, and the coroutine must wait some
  // other way, if this thread has no SpareTime, or no longer has, or after `patience`.
  class Until {
   public:
    Until(absl::FunctionRef<bool()> ready, std::chrono::nanoseconds patience)
        : ready_(ready), give_up_(std::chrono::steady_clock::now() + patience) {}

    bool await_ready() const;
    void await_suspend(std::coroutine_handle<> waiter);
    bool await_resume() const { return was_ready_; }

   private:
    friend class SpareTime;

    const absl::FunctionRef<bool()> ready_;
    const std::chrono::steady_clock::time_point give_up_;
    std::coroutine_handle<> waiter_;
    bool was_ready_ = false;
  };

  SpareTime();
  SpareTime(const SpareTime&) = delete;
  ~SpareTime();

  // If not, the thread must not sleep.
  bool empty() const { return waits_.empty(); }

  // Resumes a coroutine whose wait is over, if there is one, and gives whether it did.
  bool ResumeOneIfReady();

 private:
  std::vector<Until*> waits_;
};

}  // namespace tensorwire
