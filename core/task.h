// Coroutines, so that code which waits for the network or the GPU reads top to bottom.
//
// Give the operands of co_await names rather than building aggregates or capturing lambdas by value
// in the same expression: GCC 12 destroys such temporaries twice.

#pragma once

#include <atomic>
#include <coroutine>
#include <exception>
#include <future>
#include <optional>
#include <type_traits>
#include <utility>

namespace tensorwire {

// A coroutine that starts at once and frees itself when it ends. Nothing can wait for it.
struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

// A coroutine that starts when it is awaited. Its caller continues on the thread where it ends, or
// on its own if the task was quick, so a caller that needs a certain thread must move there itself.
// It may take references to anything that its caller keeps alive while waiting.
template <class T>
class [[nodiscard]] Task {
 public:
  struct promise_type {
    promise_type() = default;  // An aggregate might be built from the coroutine's arguments.

    struct ResumeCaller : std::suspend_always {
      void await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        if (self.promise().rendezvous.exchange(true)) self.promise().caller.resume();
      }
    };

    Task get_return_object() { return Task(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void return_value(T&& value) { result.emplace(std::move(value)); }
    void return_value(const T& value) { result.emplace(value); }
    void unhandled_exception() { std::terminate(); }

    std::optional<T> result;
    std::coroutine_handle<> caller;
    // Whichever comes second, the caller's suspension or the task's end, continues the caller. So
    // a task that never waits returns like a function, and the stack stays flat in any build.
    std::atomic<bool> rendezvous = false;
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  ~Task() {
    if (handle_) handle_.destroy();
  }

  bool await_ready() const { return false; }
  bool await_suspend(std::coroutine_handle<> caller) {
    promise_type& promise = handle_.promise();
    promise.caller = caller;
    handle_.resume();
    return !promise.rendezvous.exchange(true);
  }
  T await_resume() { return *std::move(handle_.promise().result); }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

// Happens once, for one coroutine to await. Any thread may set it, before or during the wait.
class Event {
 public:
  struct Awaiter : std::suspend_always {
    bool await_suspend(std::coroutine_handle<> waiter) const {
      event->waiter_ = waiter;
      return !event->rendezvous_.exchange(true);
    }
    Event* event;
  };

  // Runs the waiter, if it is already waiting, before returning. That may destroy the event.
  void Set() {
    if (rendezvous_.exchange(true)) waiter_.resume();
  }

  Awaiter operator co_await() { return {{}, this}; }

 private:
  std::coroutine_handle<> waiter_;
  std::atomic<bool> rendezvous_ = false;
};

// Starts `task`, and calls `done` with its result once the task has been destroyed.
template <class T, class Done>
Detached Start(Task<T> task, Done done) {
  std::optional<T> result;
  {
    Task<T> running = std::move(task);
    result.emplace(co_await running);
  }
  done(*std::move(result));
}

template <class T>
std::future<T> StartFuture(Task<T> task) {
  std::promise<T> promise;
  std::future<T> future = promise.get_future();
  Start(std::move(task),
        [promise = std::move(promise)](T result) mutable { promise.set_value(std::move(result)); });
  return future;
}

}  // namespace tensorwire
