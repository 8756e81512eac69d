// The three meanings of RESOURCE_EXHAUSTED: too large for good, refused for now with nothing done
// (see RetryAfter), and shed by gRPC at an unknown point.

#pragma once

#include <cstdint>

#include <absl/status/status.h>
#include <grpcpp/client_context.h>

namespace tensorwire::client {

// Overloaded, with a hint that a server gave.
absl::Status RefusedFor(std::int64_t millis, const absl::Status& refusal);

// Marks the RESOURCE_EXHAUSTED of a finished call with its meaning.
absl::Status ClassifyRefusal(const absl::Status& refusal, const grpc::ClientContext& call);

bool WasShed(const absl::Status& status);

// Refused for now, or shed.
bool IsOverload(const absl::Status& status);

}  // namespace tensorwire::client
