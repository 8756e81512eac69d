// Giving out handles, as both Allocate and Evaluate do.

#pragma once

#include <cstdint>

#include <absl/status/statusor.h>
#include <tensorwire/v1/tensor.pb.h>

#include "server/engine/call_context.h"
#include "server/engine/resident/tensor_store.h"

namespace tensorwire::rpc {

// A ttl of 0 is the default.
absl::StatusOr<engine::Lease> ReadLease(std::int64_t ttl_millis, bool held);

void ToProto(const engine::TensorListing& listing, v1::ResidentTensor& proto);

// OK if the caller still waits for the handles of tensors that have just been filled.
absl::Status CheckCallerStillWaits(const engine::CallContext& context);

}  // namespace tensorwire::rpc
