// A cycle as a CUDA graph: a WHILE node, with an IF node inside it for each leg after the first.

#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include <absl/status/statusor.h>

#include "kernels/backend.h"
#include "kernels/cuda/kernel_layout.h"

namespace tensorwire::cuda {

struct GraphOptions {
  int device;
  Tuning tuning;
  bool overlaps_launches;  // Whether kernels have AwaitEarlierKernels, of device/common.cuh.
};

// As Backend::Record.
absl::StatusOr<std::unique_ptr<Replay>> RecordGraph(const plan::Plan& plan,
                                                    const plan::Cycle& cycle,
                                                    std::span<const Kernel* const> kernels,
                                                    std::span<std::byte* const> buffers,
                                                    const GraphOptions& options);

}  // namespace tensorwire::cuda
