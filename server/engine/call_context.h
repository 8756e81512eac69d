#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include <absl/status/status.h>

namespace tensorwire::engine {

// The unit of fairness in queues and limits: a hash of the caller's name or, for a caller without
// one, of its connection.
using Tenant = std::size_t;

// On whose behalf work is done, and when to give it up.
struct CallContext {
  // OK while the work is still wanted.
  absl::Status CheckActive() const {
    if (std::chrono::system_clock::now() >= deadline) {
      return absl::DeadlineExceededError("the deadline passed before the work was done");
    }
    if (stop.stop_requested()) return absl::CancelledError("the call was cancelled");
    return absl::OkStatus();
  }

  Tenant tenant() const { return caller.empty() ? connection : std::hash<std::string>()(caller); }

  // The caller's name. Empty for one who has not authenticated.
  std::string caller = {};
  // The deadline is checked before each step. Only `stop` interrupts a wait, and gRPC triggers that
  // at the deadline.
  std::chrono::system_clock::time_point deadline = std::chrono::system_clock::time_point::max();
  std::stop_token stop = {};
  std::optional<std::size_t> memory_quota = {};  // On the backend, for all of the caller's calls.
  Tenant connection = 0;
  // The secret by which a client without a token knows its own tensors. May be empty.
  std::string maker = {};
  bool is_server_owner = false;  // Who may list and release every tensor.
};

}  // namespace tensorwire::engine
