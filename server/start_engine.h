#pragma once

#include <functional>
#include <memory>

#include <absl/status/statusor.h>

#include "kernels/backend.h"
#include "server/config.h"
#include "server/engine/engine.h"

namespace tensorwire::server {

struct Backends {
  using Factory = std::function<absl::StatusOr<std::unique_ptr<Backend>>(const Config&)>;

  Factory cuda;  // NOT_FOUND if the machine has no GPU at all.
  Factory cpu;
};

// An engine on the backend that `config` asks for. A GPU must first compile and run a kernel, and
// get the right answer. If it does not, `cuda` fails and `auto` takes the CPU.
absl::StatusOr<std::unique_ptr<engine::Engine>> StartEngine(const Config& config,
                                                            const Backends& backends);

}  // namespace tensorwire::server
