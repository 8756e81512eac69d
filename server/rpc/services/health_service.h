#pragma once

#include <stop_token>

#include "server/rpc/calls/call.h"

namespace tensorwire::rpc {

// Adds grpc.health.v1.Health, for "" and for the tensor service. It is SERVING until `unhealthy`.
//
// gRPC has one built in, but it uses the callback API, whose threads then take turns at reading the
// sockets and hand our calls over: a thread hop for every small call, and a server that is never
// idle.
void AddHealthService(ServerState& state, std::stop_token unhealthy);

}  // namespace tensorwire::rpc
