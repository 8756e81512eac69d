// Connections, threads and retries: everything about a call except what its bytes mean.

#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/generic_stub.h>

#include "client/src/credentials.h"
#include "core/task.h"
#include "core/wire/completion.h"
#include "core/wire/pollers.h"
#include "tensorwire/client.h"

namespace tensorwire::client {

using Clock = std::chrono::system_clock;  // The one that gRPC takes.

// Where the steps of one call run, and when they give up.
struct Scope {
  grpc::CompletionQueue* queue;
  Clock::time_point deadline = Clock::time_point::max();
  std::stop_token stop = {};
  const std::atomic<std::int64_t>* chunks_done = nullptr;  // Of the call that this is a chunk of.
};

// Chunks have connections of their own, so that a small call never queues behind them in a socket.
enum class Traffic { kCalls, kChunks };

// When a call may be sent again: even if nobody knows what became of it, only if the server says
// that it did nothing, or never.
enum class Repeat { kSafe, kUnsafe, kNever };

// Thread-safe. It outlives its calls.
class Transport {
  struct Channel {
    std::mutex mutex;
    std::shared_ptr<grpc::ChannelCredentials> dialled_with;
    std::shared_ptr<grpc::Channel> channel;
    std::atomic<std::size_t> load = 0;
  };
  using Channels = std::vector<Channel>;
  struct Unload {
    void operator()(Channel* channel) const { channel->load -= load; }
    std::size_t load;
  };

 public:
  // A connection, counted as busy while this is held.
  using Lease = std::unique_ptr<Channel, Unload>;

  Transport(const std::string& server, const ClientOptions& options);

  // Not OK if the address or the options are wrong. No call may then be made.
  const absl::Status& status() const { return status_; }
  // With the defaults filled in, except for `connections`.
  const ClientOptions& options() const { return options_; }

  // A queue that the transport's threads poll.
  grpc::CompletionQueue& shared_queue();
  bool OwnsThisThread() const;
  // See wire::Pollers.
  void StandAside(std::chrono::microseconds time) {
    if (polling_) pollers_->StandAside(time);
  }

  std::int64_t Connections(Traffic traffic) const {
    return std::ssize(channels_[static_cast<std::size_t>(traffic)]);
  }

  // The least busy connection.
  Lease Pick(Traffic traffic, std::size_t bytes);

  // Gives a call its token, and the stub to start it with.
  grpc::GenericStub Prepare(const Lease& lease, grpc::ClientContext& call);

  // With retries. While one large call waits out an overload, the others are not sent either.
  Task<absl::StatusOr<grpc::ByteBuffer>> Call(const char* method, const grpc::ByteBuffer& request,
                                              Traffic traffic, const Scope& scope,
                                              Repeat repeat = Repeat::kSafe);

  // Names the server in a status that is about reaching it. A server that shuts down cancels the
  // calls that it has not accepted, which is UNAVAILABLE unless this side had cancelled them.
  absl::Status Explain(const grpc::Status& status, const grpc::ClientContext& call,
                       bool cancelled_here) const;

 private:
  Task<absl::StatusOr<grpc::ByteBuffer>> CallOnce(const char* method,
                                                  const grpc::ByteBuffer& request, Traffic traffic,
                                                  const Scope& scope);
  void HoldLargeCallsUntil(Clock::time_point when);

  const std::string server_;
  std::string target_;
  ClientOptions options_;
  absl::Status status_;
  Credentials credentials_;
  std::atomic<Clock::time_point> held_until_ = Clock::time_point();
  std::array<Channels, 2> channels_;  // By Traffic.
  grpc::CompletionQueue queue_;
  std::once_flag start_pollers_;
  std::optional<wire::Pollers> pollers_;
  std::atomic<bool> polling_ = false;
};

// The time at which a timeout that starts now ends.
Clock::time_point DeadlineAfter(std::optional<std::chrono::nanoseconds> timeout);

}  // namespace tensorwire::client
