#pragma once

#include <memory>

#include "client/src/peer.h"
#include "tensorwire/connection.h"

namespace tensorwire::client {

// A Stream over EvaluateStream. `peer` outlives it.
std::unique_ptr<Stream> OpenGrpcStream(Peer& peer, const StreamOptions& options);

}  // namespace tensorwire::client
