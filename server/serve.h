#pragma once

#include "server/start_engine.h"

namespace tensorwire::server {

// The whole life of a server process, for a `main` that has started no thread. It serves until
// SIGTERM or SIGINT, or until the device is lost, and gives the exit code.
int Serve(int argc, const char* const* argv, const Backends& backends);

}  // namespace tensorwire::server
