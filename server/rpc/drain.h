#pragma once

#include <chrono>

#include <grpcpp/server.h>

#include "server/rpc/call.h"
#include "server/rpc/listener.h"

namespace tensorwire::rpc {

// Stops a server without losing a response. It refuses new connections and calls, waits until no
// call is in flight, and closes each connection once it is quiet. What is left after `grace` is
// cancelled. Returns when gRPC is done with every call.
void Drain(grpc::Server& server, Listener& listener, Site& site, std::chrono::milliseconds grace);

}  // namespace tensorwire::rpc
