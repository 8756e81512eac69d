#pragma once

#include <absl/status/statusor.h>

#include "client/src/peer.h"
#include "core/task.h"
#include "tensorwire/call.h"

namespace tensorwire::client {

// Evaluates a request of any size: as one message if it is small, in chunks if it can be cut, and
// otherwise through resident tensors.
Task<absl::StatusOr<Result>> Evaluate(Peer& peer, const Request& request,
                                      const CallOptions& options, const Scope& scope);

// These two are Client's.
Task<absl::StatusOr<RemoteTensor>> Put(Peer& peer, const TensorView& tensor,
                                       const CallOptions& options, const Scope& scope);
Task<absl::StatusOr<Result>> GetInto(Peer& peer, const RemoteTensor& tensor, const Destination& out,
                                     const CallOptions& options, const Scope& scope);

}  // namespace tensorwire::client
