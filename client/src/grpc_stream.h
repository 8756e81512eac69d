#pragma once

#include <memory>

#include "client/src/transport.h"
#include "tensorwire/connection.h"

namespace tensorwire::client {

// A Stream over EvaluateStream. `transport` outlives it.
std::unique_ptr<Stream> OpenGrpcStream(Transport& transport, const StreamOptions& options);

}  // namespace tensorwire::client
