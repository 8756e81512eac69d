#pragma once

#include <cstdint>
#include <optional>

#include <grpcpp/support/byte_buffer.h>

#include "core/task.h"
#include "server/engine/engine.h"
#include "server/rpc/calls/drivers.h"

namespace tensorwire::rpc {

// The handlers of tensorwire.v1.TensorService, but for those in ResidentService. Each decodes, asks
// the engine, and encodes.
class TensorService {
 public:
  TensorService(engine::Engine& engine, const Activity& activity)
      : engine_(engine), activity_(activity) {}

  Reply Evaluate(Exchange& exchange);
  StreamHandler NewEvaluateStream(const Call& call);
  Reply Describe(Exchange& exchange);
  Reply ListOps(Exchange& exchange);
  Reply GetServerInfo(Exchange& exchange);

 private:
  Task<grpc::ByteBuffer> RunOnStream(Exchange& exchange, ReadGate& gate,
                                     std::optional<std::uint64_t>& stopped_by);

  engine::Engine& engine_;
  const Activity& activity_;
};

}  // namespace tensorwire::rpc
