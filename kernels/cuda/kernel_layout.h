// Chooses the loop template for a stage. Pure functions, with no CUDA in them.

#pragma once

#include <string>

#include <absl/container/inlined_vector.h>

#include "kernels/cuda/device/params.h"
#include "kernels/plan/stage.h"

namespace tensorwire::cuda {

// The defaults were the best in `kernel_bench` on an H100, which can try others.
struct Tuning {
  int threads = 128;       // In a block of the linear loop.
  int load_bytes = 32;     // What a thread has in flight.
  int tile_bytes = 256;    // One line of a tile.
  int tile_threads = 512;  // The most in a block of the tiled loop.
  int fold_threads = 256;  // In a block of a fold.
  int fold_bytes = 64;     // What a thread of a fold has in flight.
  int scan_bytes = 128;    // What a thread of a scan along memory holds of states.
  int fold_cost = 200;     // The most that a thread computes between loads, if it has a choice.
  int fold_blocks = 4096;  // Folds are cut into segments until there are about this many.
};

// A stage with no more than this is far from filling a GPU.
inline constexpr std::int64_t kFewElements = 1 << 15;

// A stage's layout class: all about its shape and strides that is compiled into its kernel.
struct KernelLayout {
  int rank = 1;
  int threads = 0;
  int width = 1;            // Elements in a vector.
  int steps = 1;            // Vectors for each thread.
  int tile_side = 0;        // 0 for the linear loop.
  int tile_skew = 0;        // 0 unless the tiles are ragged; see device/tiled.cuh.
  int tile_dimension = 0;   // The one that transposed inputs are contiguous along.
  int kept_rank = 0;        // 0 unless it is a fold.
  bool across = false;      // Whether a fold's vectors run across folds, and not along one.
  bool wide_index = false;  // 64-bit index arithmetic.
  bool inline_ops = true;   // False when that would take too long to compile.
  absl::InlinedVector<Access, 4> access;  // Inputs, then outputs.
};

KernelLayout ChooseLayout(const plan::Stage& stage, const Tuning& tuning);

// Equal for two layouts exactly if they compile to the same kernel for one body.
std::string LayoutKey(const KernelLayout& layout);

using Operands = absl::InlinedVector<const plan::Stage::Operand*, 4>;

// Inputs, then outputs.
Operands OperandsOf(const plan::Stage& stage);

}  // namespace tensorwire::cuda
