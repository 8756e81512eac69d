#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include <absl/status/status.h>

namespace tensorwire::engine {

// On whose behalf work is done, and when to give it up.
struct CallContext {
  // OK while the work is still wanted.
  absl::Status Check() const {
    if (std::chrono::system_clock::now() >= deadline) {
      return absl::DeadlineExceededError("the deadline passed before the work was done");
    }
    if (stop.stop_requested()) return absl::CancelledError("the call was cancelled");
    return absl::OkStatus();
  }

  // Whom to be fair to: the caller, or for one without a name its connection. Not cheap.
  std::string Party() const { return caller.empty() && connection ? connection() : caller; }

  // The caller's name. Empty for one who has not authenticated.
  std::string caller = {};
  // Looked at before each step. Only `stop` interrupts a wait; gRPC triggers it at the deadline.
  std::chrono::system_clock::time_point deadline = std::chrono::system_clock::time_point::max();
  std::stop_token stop = {};
  std::optional<std::size_t> memory_quota = {};  // On the backend, for all of the caller's calls.
  std::function<std::string()> connection = {};
};

}  // namespace tensorwire::engine
