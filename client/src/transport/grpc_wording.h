// The failures that gRPC tells apart only in words. Nothing else in the client reads a message.
// The words change between versions, so tests/cli provokes each from real gRPC.

#pragma once

#include <absl/status/status.h>

namespace tensorwire::client {

// Whether a RESOURCE_EXHAUSTED is for gRPC's limit on the size of a message.
bool IsPastGrpcMessageLimit(const absl::Status& failure);

enum class ConnectFailure {
  kOther,  // Also when the failure is not one to connect.
  kHungUp,
  kWrongName,
  kNotTls,
  kUntrusted,
  kHandshakeFailed,  // Old versions say no more about the last two.
};
ConnectFailure ConnectFailureOf(const absl::Status& failure);

}  // namespace tensorwire::client
