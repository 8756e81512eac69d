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
  TensorService(engine::Engine& engine, const Activity& activity);

  Reply Evaluate(Exchange& exchange);
  StreamHandler NewEvaluateStream();
  Reply Describe(Exchange& exchange);
  Reply ListOps(Exchange& exchange);
  Reply GetServerInfo(Exchange& exchange);

 private:
  // Passes `turn`, if given, once the request has its memory and its place in line for any
  // resident tensors.
  Reply Run(const v1::EvaluateRequest& request, wire::Payloads& payloads, Exchange& exchange,
            Turn* turn);
  Task<grpc::ByteBuffer> RunOnStream(Exchange& exchange, Turn& turn,
                                     std::optional<std::uint64_t>& stopped_by);

  engine::Engine& engine_;
  const Activity& activity_;
  const std::size_t max_message_bytes_;
};

}  // namespace tensorwire::rpc
