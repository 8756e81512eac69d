// Reading responses. Each function gives INTERNAL for what no correct server sends.

#pragma once

#include <utility>

#include <absl/status/statusor.h>
#include <tensorwire/v1/tensor.pb.h>

#include "core/status.h"
#include "core/wire/codec.h"
#include "core/wire/convert.h"
#include "tensorwire/remote_tensor.h"

namespace tensorwire::client {

inline absl::Status BadResponse(const absl::Status& cause) {
  return absl::InternalError(
      absl::StrFormat("the server's response is wrong: %s", cause.message()));
}

inline absl::StatusOr<wire::Payloads> Parse(grpc::ByteBuffer& message,
                                            google::protobuf::MessageLite& proto) {
  absl::StatusOr<wire::Payloads> payloads = wire::Decode(message, proto);
  if (!payloads.ok()) return BadResponse(payloads.status());
  return payloads;
}

// For any message with a dtype and a shape.
absl::StatusOr<TensorType> ReadType(const auto& proto) {
  absl::StatusOr<TensorType> type = wire::TypeFromProto(proto);
  const absl::Status valid =
      type.ok() ? CheckedByteSize(type->dtype, type->shape).status() : type.status();
  if (!valid.ok()) return BadResponse(valid);
  return type;
}

inline absl::StatusOr<TensorInfo> ReadInfo(const v1::ResidentTensor& proto) {
  TW_ASSIGN_OR_RETURN(TensorType type, ReadType(proto));
  return TensorInfo{proto.handle(), std::move(type), std::chrono::milliseconds(proto.ttl_millis()),
                    std::chrono::milliseconds(proto.expires_in_millis()), proto.held()};
}

}  // namespace tensorwire::client
