#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "kernels/backend.h"
#include "kernels/cuda/loop.h"

namespace tensorwire::cuda {

struct Options {
  int device = 0;
  Tuning tuning = {};
};

// FAILED_PRECONDITION, with the reason, if this build has no CUDA or this machine has no driver, no
// such device or no NVRTC.
absl::StatusOr<std::unique_ptr<Backend>> NewBackend(const Options& options = {});

}  // namespace tensorwire::cuda
