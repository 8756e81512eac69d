#pragma once

#include <array>
#include <span>

#include <absl/container/inlined_vector.h>
#include <absl/status/status.h>

#include "kernels/backend.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/runtime.h"

namespace tensorwire::cuda {

struct CompiledStage final : Kernel {
  // Calls `use(const cudaKernelNodeParams&)` for each launch of the part, in order.
  template <class Use>
  absl::Status ForEachLaunch(const plan::Stage& stage, const Tuning& tuning,
                             std::span<std::byte* const> buffers, Part part, Use use) const {
    Launch launch = PrepareLaunch(stage, layout, tuning, buffers);
    for (Launch::Grid& grid : GridsOfPart(launch, part)) {
      launch.params.front() = grid.first_block;
      std::array<void*, 2> arguments = {launch.params.data(), &grid.fold};
      TW_RETURN_IF_ERROR(use(cudaKernelNodeParams{.func = entries[grid.entry],
                                                  .gridDim = static_cast<unsigned>(grid.blocks),
                                                  .blockDim = static_cast<unsigned>(layout.threads),
                                                  .sharedMemBytes = 0,
                                                  .kernelParams = arguments.data(),
                                                  .extra = nullptr}));
    }
    return absl::OkStatus();
  }

  OwnedLibrary library;
  absl::InlinedVector<cudaKernel_t, 2> entries;
  KernelLayout layout;
};

}  // namespace tensorwire::cuda
