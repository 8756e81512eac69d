#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <absl/status/statusor.h>
#include <grpcpp/support/byte_buffer.h>

#include "core/task.h"
#include "core/wire/codec.h"
#include "server/engine/engine.h"
#include "server/rpc/drivers.h"

namespace tensorwire::v1 {
class EvaluateRequest;
}

namespace tensorwire::rpc {

// The handlers of tensorwire.v1.TensorService, but for those in ResidentService. Each decodes, asks
// the engine, and encodes.
class TensorService {
 public:
  using Reply = Task<absl::StatusOr<grpc::ByteBuffer>>;

  explicit TensorService(engine::Engine& engine);

  std::size_t max_message_bytes() const { return max_message_bytes_; }

  Reply Evaluate(grpc::ByteBuffer& message, const engine::CallContext& context);
  StreamHandler NewEvaluateStream();
  Reply Describe(grpc::ByteBuffer& message, const engine::CallContext& context);
  Reply ListOps(grpc::ByteBuffer& message, const engine::CallContext& context);
  Reply GetServerInfo(grpc::ByteBuffer& message, const engine::CallContext& context);

 private:
  // Passes `turn`, if given, once the request has its memory and its place in line for any
  // resident tensors.
  Reply Run(const v1::EvaluateRequest& request, wire::Payloads& payloads,
            const engine::CallContext& context, Turn* turn);
  Task<grpc::ByteBuffer> RunOnStream(grpc::ByteBuffer& message, const engine::CallContext& context,
                                     Turn& turn, std::optional<std::uint64_t>& stopped_by);

  engine::Engine& engine_;
  const std::size_t max_message_bytes_;
};

}  // namespace tensorwire::rpc
