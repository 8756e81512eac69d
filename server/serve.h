#pragma once

#include <functional>
#include <memory>

#include <absl/status/statusor.h>

#include "kernels/backend.h"
#include "server/config.h"

namespace tensorwire::server {

using BackendFactory = std::function<absl::StatusOr<std::unique_ptr<Backend>>(const Config&)>;

// The whole life of a server process, for a `main` that has started no thread. It serves until
// SIGTERM or SIGINT, or until the device is lost, and gives the exit code.
int Serve(int argc, const char* const* argv, const BackendFactory& new_backend);

}  // namespace tensorwire::server
