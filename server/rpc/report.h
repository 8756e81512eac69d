// What the RPC layer tells of its work.

#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <absl/status/status.h>

#include "server/engine/job.h"

namespace tensorwire::rpc {

// One request that has been answered: a unary call, or one of a stream's.
struct Report {
  std::string_view method;  // One of the server's own names, never a caller's text.
  absl::StatusCode code;
  std::size_t request_bytes = 0;
  std::size_t response_bytes = 0;
  std::chrono::nanoseconds receive{0};  // Waiting for room to read it, and reading it.
  std::chrono::nanoseconds total{0};    // Until the response was ready.
  engine::JobTimes times = {};
};

struct Activity {
  const std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();
  std::atomic<std::int64_t> calls = 0;  // Unary ones in flight.
  std::atomic<std::int64_t> streams = 0;
  std::atomic<std::int64_t> accepted = 0;  // Requests so far that were read and given to a handler.
};

}  // namespace tensorwire::rpc
