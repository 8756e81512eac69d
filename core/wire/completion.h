// Coroutines over gRPC's completion queues.

#pragma once

#include <memory>

#include <absl/base/config.h>
#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/support/async_stream.h>

#include "core/task.h"

#ifdef ABSL_HAVE_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace tensorwire::wire {

// The tag of one gRPC operation. Awaiting it gives gRPC's `ok`, on a thread that polls the queue.
//
//   Operation read;
//   stream.Read(&message, &read);
//   const bool ok = co_await read;
class Operation {
 public:
#ifdef ABSL_HAVE_THREAD_SANITIZER
  // gRPC orders an operation's start before its completion, but with atomics in a library that
  // ThreadSanitizer cannot see into.
  Operation() { __tsan_release(this); }
#endif

  void Complete(bool ok) {
#ifdef ABSL_HAVE_THREAD_SANITIZER
    __tsan_acquire(this);
#endif
    ok_ = ok;
    done_.Set();
  }

  auto operator co_await() {
    struct Awaiter : Event::Awaiter {
      const bool* ok;
      bool await_resume() const { return *ok; }
    };
    return Awaiter{done_.operator co_await(), &ok_};
  }

 private:
  bool ok_ = false;
  Event done_;
};

// `co_await MoveTo(queue)` continues on a thread that polls the queue, never on the current stack.
class MoveTo : public std::suspend_always {
 public:
  explicit MoveTo(grpc::CompletionQueue& queue) : queue_(queue) {}

  void await_suspend(std::coroutine_handle<> waiter) {
    rung_.operator co_await().await_suspend(waiter);
    // The waiter may run and destroy this while a recent gRPC's Set still writes to the alarm.
    const std::shared_ptr<grpc::Alarm> alarm = alarm_;
    alarm->Set(&queue_, gpr_inf_past(GPR_CLOCK_MONOTONIC), &rung_);
  }

 private:
  grpc::CompletionQueue& queue_;
  const std::shared_ptr<grpc::Alarm> alarm_ = std::make_shared<grpc::Alarm>();
  Operation rung_;
};

// For a write to a stream. If another is ready to follow, the two share a system call.
inline grpc::WriteOptions WriteOptionsFor(bool another_follows) {
  return another_follows ? grpc::WriteOptions().set_buffer_hint() : grpc::WriteOptions();
}

}  // namespace tensorwire::wire
