#pragma once

#include <vector>

#include <absl/status/statusor.h>
#include <tensorwire/v1/service.pb.h>

#include "core/task.h"
#include "core/wire/codec.h"
#include "server/engine/engine.h"
#include "server/rpc/calls/drivers.h"

namespace tensorwire::rpc {

// A response before it is encoded. Its payloads point at the engine's buffers.
struct Evaluation {
  v1::EvaluateResponse response;
  std::vector<wire::Pieces> payloads;
};

// Takes a request of either protocol through the engine, and lets go of its `payloads` early.
// Opens `gate`, if given, once the request has its memory and has queued for its resident tensors.
Task<absl::StatusOr<Evaluation>> RunRequest(engine::Engine& engine,
                                            const v1::EvaluateRequest& request,
                                            wire::Payloads& payloads, Exchange& exchange,
                                            ReadGate* gate = nullptr);

}  // namespace tensorwire::rpc
