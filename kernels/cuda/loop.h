// Chooses the loop template for a stage and lays out its launch. Pure functions, with no CUDA in
// them.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include <absl/container/inlined_vector.h>

#include "kernels/cuda/device/params.h"
#include "kernels/plan/plan.h"

namespace tensorwire::cuda {

// The defaults were the best in `kernel_bench` on an H100, which can try others.
struct Tuning {
  int threads = 128;       // In a block of the linear loop.
  int load_bytes = 32;     // What a thread has in flight.
  int tile_bytes = 256;    // One line of a tile.
  int tile_threads = 512;  // The most in a block of the tiled loop.
  int skew_cost = 6;       // Up to this cost for each byte of output, skewing tiles pays.
};

// A stage's layout class: all about its shape and strides that is compiled into its kernel.
struct Loop {
  int rank = 1;
  int threads = 0;
  int width = 1;            // Elements in a vector.
  int steps = 1;            // Vectors for each thread.
  int tile_side = 0;        // 0 for the linear loop.
  int tile_skew = 0;        // Columns that neighbouring tiles share.
  int tile_dimension = 0;   // The one that transposed inputs are contiguous along. Not compiled in.
  bool wide_index = false;  // 64-bit index arithmetic.
  bool inline_ops = true;   // False when that would take too long to compile.
  absl::InlinedVector<Access, 4> access;  // Inputs, then outputs.
};

Loop ChooseLoop(const plan::Stage& stage, const Tuning& tuning);

// Equal for two loops exactly if they compile to the same kernel for one body.
std::string LoopKey(const Loop& loop);

struct Launch {
  std::int64_t blocks = 0;
  absl::InlinedVector<std::uint64_t, 32> params;  // A Params.
};

Launch PrepareLaunch(const plan::Stage& stage, const Loop& loop,
                     std::span<std::byte* const> buffers);

// For indices of `bits` bits, 32 or 64.
Divisor MakeDivisor(std::uint64_t value, int bits);

}  // namespace tensorwire::cuda
