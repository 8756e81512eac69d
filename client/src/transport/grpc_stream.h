#pragma once

#include <memory>

#include "client/src/routing/replica.h"
#include "tensorwire/connection.h"

namespace tensorwire::client {

// A Stream over one EvaluateStream call.
class ReplicaStream : public Stream {
 public:
  // Whether the call has ended, so that further requests can only fail.
  virtual bool HasEnded() const = 0;
  // Whether every callback has returned as well, so that the destructor has nothing to wait for.
  virtual bool IsIdle() const = 0;
};

// `replica` outlives it. `deadline` stands for the options' timeout.
std::unique_ptr<ReplicaStream> OpenGrpcStream(Replica& replica, const StreamOptions& options,
                                              Clock::time_point deadline);

absl::Status AbortedByEarlierFailure();

}  // namespace tensorwire::client
