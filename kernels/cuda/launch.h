// Lays out a stage's launches. Pure functions, with no CUDA in them. They do not ask what the GPU
// is, so a fold combines its values in the same order on every one.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <absl/container/inlined_vector.h>

#include "kernels/backend.h"
#include "kernels/cuda/device/params.h"
#include "kernels/cuda/kernel_layout.h"
#include "kernels/plan/stage.h"

namespace tensorwire::cuda {

struct Launch {
  struct Grid {
    int entry = 0;  // Among EntriesOf(stage).
    std::int64_t blocks = 0;
    FoldParams fold = {};
    std::int64_t rounds = 1;  // Of a fold's loop, in each block.
    std::int64_t first_block = 0;
  };

  absl::InlinedVector<std::uint64_t, 32> params;  // A Params, with `first_block` at 0.
  absl::InlinedVector<Grid, 2> grids;             // To launch in this order.
};

Launch PrepareLaunch(const plan::Stage& stage, const KernelLayout& layout, const Tuning& tuning,
                     std::span<std::byte* const> buffers);

// What is to be launched now of the stage's grids. Moves the part's progress past it.
//
// The least that it gives is a wave: enough blocks to fill a GPU. A fold's blocks can be long, so
// with a workspace it is one round of a wave.
absl::InlinedVector<Launch::Grid, 2> GridsOfPart(const Launch& launch, const Part& part);

// 0 if a whole wave is short on any GPU.
std::size_t WorkspaceBytes(const plan::Stage& stage, const KernelLayout& layout,
                           const Tuning& tuning);

// For indices of `bits` bits, 32 or 64.
Divisor MakeDivisor(std::uint64_t value, int bits);

}  // namespace tensorwire::cuda
