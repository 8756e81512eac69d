// Sending the chunks of one call side by side.

#pragma once

#include <cstddef>
#include <cstdint>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "client/src/transport/transport.h"
#include "client/src/transport/workers.h"
#include "core/mutex.h"
#include "core/task.h"
#include "tensorwire/call.h"

namespace tensorwire::client {

// How to cut and send a large call.
struct ChunkLimits {
  std::size_t chunk_bytes;     // The most that one carries each way.
  std::int64_t max_in_flight;  // How many are in flight.
};

// The limits for a server that takes messages of `max_message_bytes`, and is `round_trip` away.
ChunkLimits ChunkLimitsFor(const Transport& transport, std::size_t max_message_bytes,
                           Clock::duration round_trip);

using ChunkSender = absl::FunctionRef<Task<absl::Status>(std::int64_t index, const CallContext&)>;

// Sends chunks 0 to count - 1 from the workers' threads, unless there is only one. The first to
// fail cancels the rest, and is the cause that is given.
Task<absl::Status> SendChunks(Workers& workers, std::int64_t count, const ChunkLimits& limits,
                              const CallContext& context, ChunkSender send);

// Adds up a call's progress, and reports it. Thread-safe.
class ProgressMeter {
 public:
  ProgressMeter(const CallOptions& options, std::int64_t total_bytes)
      : options_(options), progress_{.total_bytes = total_bytes} {}

  void Add(std::int64_t bytes);
  std::int64_t done_bytes() const;

 private:
  const CallOptions& options_;
  mutable Mutex mutex_;
  Progress progress_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorwire::client
