#pragma once

#include <stop_token>

#include "server/engine/engine.h"
#include "server/rpc/calls/call.h"

namespace tensorwire::rpc {

// Adds inference.GRPCInferenceService, for stock Triton and KServe clients. It only translates: the
// engine, the limits and the tokens are those of every other call.
void AddInferenceService(ServerState& state, engine::Engine& engine, std::stop_token unhealthy);

}  // namespace tensorwire::rpc
