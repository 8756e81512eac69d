// Stands in for cuda_backend.cc in a build without the toolkit.

#include <unistd.h>

#include "kernels/cuda/cuda_backend.h"

namespace tensorwire::cuda {

absl::StatusOr<std::unique_ptr<Backend>> NewBackend(const Options& /*options*/) {
  const bool has_gpu = access("/dev/nvidiactl", F_OK) == 0;
  return absl::Status(has_gpu ? absl::StatusCode::kFailedPrecondition : absl::StatusCode::kNotFound,
                      "this build is CPU-only: it was made without CUDA");
}

}  // namespace tensorwire::cuda
