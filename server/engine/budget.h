#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include <absl/status/statusor.h>

#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::engine {

// Counts the backend's memory against --memory-limit. Thread-safe. It outlives its shares.
class Budget {
  struct Refund {
    void operator()(Budget* budget) const { budget->used_ -= bytes; }
    std::size_t bytes;
  };

 public:
  // Gives its bytes back when it is destroyed.
  using Share = std::unique_ptr<Budget, Refund>;

  explicit Budget(std::size_t limit) : limit_(limit) {}

  absl::StatusOr<Share> Take(std::size_t bytes) {
    std::size_t used = used_;
    do {
      if (bytes > limit_ - used) {
        return ResourceExhausted(
            "the call needs %s on the backend, where %s of the limit of %s (--memory-limit) is in "
            "use",
            FormatBytes(bytes), FormatBytes(used), FormatBytes(limit_));
      }
    } while (!used_.compare_exchange_weak(used, used + bytes));
    return Share(this, Refund{bytes});
  }

  std::size_t limit() const { return limit_; }
  std::size_t used() const { return used_; }

 private:
  const std::size_t limit_;
  std::atomic<std::size_t> used_ = 0;
};

}  // namespace tensorwire::engine
