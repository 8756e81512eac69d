#pragma once

#include "server/rpc/calls/call.h"

namespace tensorwire::rpc {

// Adds gRPC's server reflection, in both its versions, for the services that `state` has so far.
//
// gRPC's own cannot ask for a token, and does not know of generic services.
void AddReflectionService(ServerState& state);

}  // namespace tensorwire::rpc
