// What a failed call means: its reason, and whether it may be sent again.
//
// RESOURCE_EXHAUSTED has three meanings: too large for good, refused for now with nothing done (see
// RetryAfter), and shed by gRPC at an unknown point.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <absl/status/status.h>
#include <grpcpp/client_context.h>

namespace tensorwire::client {

// A finished call's status, with the reason in its trailers.
absl::Status ReadFailure(const grpc::Status& status, const grpc::ClientContext& call);

// With the reason of that name, unless it is one that this client does not know.
absl::Status WithNamedReason(std::string_view name, absl::Status status);

// The same code, reason and hint, with another message.
absl::Status Reworded(const absl::Status& status, const std::string& message);

// Overloaded, with a hint that a server gave.
absl::Status RefusedFor(std::int64_t millis, const absl::Status& refusal);

// Marks the RESOURCE_EXHAUSTED of a finished call with its meaning.
absl::Status ClassifyRefusal(const absl::Status& refusal, const grpc::ClientContext& call);

bool WasShed(const absl::Status& status);

// Refused for now, or shed.
bool IsOverload(const absl::Status& status);

bool IsDraining(const absl::Status& status);

// Whether the server says that it did not run the request, and that it is worth sending again.
bool MayRunLater(const absl::Status& status);

}  // namespace tensorwire::client
