#pragma once

#include <memory>
#include <optional>

#include <absl/status/statusor.h>

#include "kernels/backend.h"
#include "kernels/cuda/disk_cache.h"
#include "kernels/cuda/kernel_layout.h"

namespace tensorwire::cuda {

struct Options {
  int device = 0;
  Tuning tuning = {};
  std::optional<DiskCache::Options> disk_cache = {};
};

// NOT_FOUND if this machine has no GPU. Any other error is about a GPU that is there but cannot be
// used: this build has no CUDA, say, or NVRTC is missing or cannot compile for it.
absl::StatusOr<std::unique_ptr<Backend>> NewBackend(const Options& options = {});

}  // namespace tensorwire::cuda
