#pragma once

#include <chrono>
#include <stop_token>
#include <string>

#include <absl/status/status.h>

namespace tensorwire::engine {

// On whose behalf work is done, and when to give it up.
struct CallContext {
  // OK while the work is still wanted.
  absl::Status Check() const {
    if (std::chrono::system_clock::now() >= deadline) {
      return absl::DeadlineExceededError("the deadline passed before the work started");
    }
    if (stop.stop_requested()) return absl::CancelledError("the call was cancelled");
    return absl::OkStatus();
  }

  // The caller's name. Empty for one who has not authenticated.
  std::string caller = {};
  // Looked at before each step. Only `stop` interrupts a wait; gRPC triggers it at the deadline.
  std::chrono::system_clock::time_point deadline = std::chrono::system_clock::time_point::max();
  std::stop_token stop = {};
};

}  // namespace tensorwire::engine
