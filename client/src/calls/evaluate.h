#pragma once

#include <absl/status/statusor.h>

#include "client/src/routing/replicas.h"
#include "core/task.h"
#include "tensorwire/call.h"

namespace tensorwire::client {

// Evaluates a request of any size: as one message if it is small, in chunks if it can be cut, and
// otherwise through resident tensors.
Task<absl::StatusOr<Result>> Evaluate(Replicas& replicas, const Request& request,
                                      const CallOptions& options, const CallContext& context);

// These two are Client's.
Task<absl::StatusOr<RemoteTensor>> Put(Replicas& replicas, const TensorView& tensor,
                                       const CallOptions& options, const CallContext& context);
Task<absl::StatusOr<Result>> GetInto(Replicas& replicas, const RemoteTensor& tensor,
                                     const Destination& out, const CallOptions& options,
                                     const CallContext& context);

}  // namespace tensorwire::client
