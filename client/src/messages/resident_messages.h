// The messages that make, move, list and end resident tensors.

#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <grpcpp/support/byte_buffer.h>

#include "client/src/messages/lent_memory.h"
#include "client/src/messages/messages.h"
#include "tensorwire/remote_tensor.h"

namespace tensorwire::client {

// With a holder's lease.
grpc::ByteBuffer EncodeAllocate(const TensorType& type, std::chrono::milliseconds ttl);
// `elements` is checked, and goes in row-major order.
grpc::ByteBuffer EncodeUpload(const std::string& handle, std::int64_t byte_offset,
                              const TensorView& elements, LentMemory& lent);
grpc::ByteBuffer EncodeDownload(const std::string& handle, std::int64_t byte_offset,
                                std::int64_t byte_count);
// A `new_ttl` makes the leases bare. Without one they stay as they are.
grpc::ByteBuffer EncodeRenew(std::span<const std::string> handles,
                             std::chrono::milliseconds new_ttl = {});
grpc::ByteBuffer EncodeRelease(std::span<const std::string> handles);
grpc::ByteBuffer EncodeListTensors(const std::string& page_token);

struct DownloadResponse {
  Response chunk;  // As if a program had given it.
  std::uint64_t version = 0;
};

// Each gives INTERNAL for a response that no correct server sends.
absl::StatusOr<TensorInfo> DecodeAllocate(grpc::ByteBuffer& message);
absl::StatusOr<DownloadResponse> DecodeDownload(grpc::ByteBuffer& message, const TensorType& type);
// Of a request with one handle.
absl::StatusOr<TensorInfo> DecodeRenew(grpc::ByteBuffer& message);
// Adds the page to `tensors`, and gives the next page's token.
absl::StatusOr<std::string> DecodeListTensors(grpc::ByteBuffer& message,
                                              std::vector<TensorInfo>& tensors);

}  // namespace tensorwire::client
