// Listing resident tensors, and acting on them as the server's owner.

#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/src/routing/replicas.h"
#include "core/task.h"
#include "tensorwire/call.h"

namespace tensorwire::client {

// The value of `tensorwire-owner` for the server that is there now. Empty unless the options ask
// to act as its owner.
Task<absl::StatusOr<std::string>> OwnerProofFor(Replica& replica, const CallOptions& options,
                                                const CallContext& context);

// Client::ListTensors, for one replica and for all.
Task<absl::StatusOr<std::vector<TensorInfo>>> ListTensorsOn(Replica& replica,
                                                            const CallOptions& options,
                                                            const CallContext& context);
Task<absl::StatusOr<std::vector<TensorInfo>>> ListAllTensors(Replicas& replicas,
                                                             const CallOptions& options,
                                                             const CallContext& context);

}  // namespace tensorwire::client
