// Requests as protobuf, and responses from it.

#pragma once

#include <cstdint>
#include <vector>

#include <absl/status/statusor.h>
#include <grpcpp/support/byte_buffer.h>

#include "client/src/loan.h"
#include "core/wire/codec.h"
#include "tensorwire/call.h"
#include "tensorwire/server_info.h"

namespace tensorwire::client {

// The requests of these two have passed CheckRequest.
absl::StatusOr<grpc::ByteBuffer> EncodeEvaluate(const Request& request, Loan& loan,
                                                std::uint64_t id = 0, bool stop_on_error = false);
grpc::ByteBuffer EncodeDescribe(const Request& request);

// An EvaluateResponse whose outputs have been checked against its payloads.
struct Response {
  std::uint64_t id = 0;
  absl::Status status;  // Not OK only on a stream.
  std::vector<TensorType> types;
  std::vector<std::size_t> payload_of;  // For each output.
  wire::Payloads payloads;
  ServerTimes times;
};

struct DescribeResponse {
  Description description;
  std::size_t max_message_bytes = 0;
};

// Each gives INTERNAL for a response that no correct server sends.
absl::StatusOr<Response> DecodeEvaluate(grpc::ByteBuffer& message);
absl::StatusOr<DescribeResponse> DecodeDescribe(grpc::ByteBuffer& message);
absl::StatusOr<std::vector<OpInfo>> DecodeListOps(grpc::ByteBuffer& message);
absl::StatusOr<ServerInfo> DecodeServerInfo(grpc::ByteBuffer& message);
// Whether a HealthCheckResponse says SERVING.
absl::StatusOr<bool> DecodeHealth(grpc::ByteBuffer& message);

}  // namespace tensorwire::client
