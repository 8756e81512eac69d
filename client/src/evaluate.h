#pragma once

#include <absl/status/statusor.h>

#include "client/src/transport.h"
#include "core/task.h"
#include "tensorwire/call.h"

namespace tensorwire::client {

// Evaluates a request of any size: as one message if it is small, and otherwise in chunks.
Task<absl::StatusOr<Result>> Evaluate(Transport& transport, const Request& request,
                                      const CallOptions& options, const Scope& scope);

}  // namespace tensorwire::client
