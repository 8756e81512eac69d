#pragma once

#include <chrono>

#include <grpcpp/server.h>

#include "server/rpc/calls/call.h"
#include "server/rpc/network/listener.h"

namespace tensorwire::rpc {

// Stops a server without losing a response. It refuses new connections and calls, waits until no
// call is in flight, and closes each connection once it is quiet. What is left after `grace` is
// cancelled. Returns when gRPC is done with every call.
void Drain(grpc::Server& server, Listener& listener, ServerState& state,
           std::chrono::milliseconds grace);

}  // namespace tensorwire::rpc
