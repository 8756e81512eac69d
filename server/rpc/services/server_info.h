// What the server says of itself.

#pragma once

#include <tensorwire/v1/service.pb.h>

#include "server/engine/engine.h"
#include "server/rpc/report.h"

namespace tensorwire::rpc {

v1::ListOpsResponse OpList();

// The call that asks is not counted among those in flight.
v1::GetServerInfoResponse ServerInfoFor(const engine::CallContext& context, engine::Engine& engine,
                                        const Activity& activity);

}  // namespace tensorwire::rpc
