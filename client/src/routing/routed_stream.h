#pragma once

#include <memory>

#include "client/src/routing/replicas.h"
#include "tensorwire/connection.h"

namespace tensorwire::client {

// A Stream that sends each request to the replica that a call would go to, over a gRPC stream for
// each replica. `replicas` outlives it.
std::unique_ptr<Stream> OpenRoutedStream(Replicas& replicas, const StreamOptions& options);

}  // namespace tensorwire::client
