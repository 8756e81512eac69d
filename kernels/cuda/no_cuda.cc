// Stands in for cuda_backend.cc in a build without the toolkit.

#include "kernels/cuda/cuda_backend.h"

namespace tensorwire::cuda {

absl::StatusOr<std::unique_ptr<Backend>> NewBackend(const Options& /*options*/) {
  return absl::FailedPreconditionError("this build is CPU-only: it was made without CUDA");
}

}  // namespace tensorwire::cuda
