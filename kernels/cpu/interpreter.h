#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cpu/loops.h"
#include "kernels/plan/plan.h"

namespace tensorwire::cpu {

// Runs a stage's body one instruction at a time over blocks of elements small enough to stay in the
// first-level cache, so a fused body crosses memory once. Thread-safe.
class Interpreter final : public Kernel {
 public:
  static constexpr std::int64_t kBlockSize = 1024;

  Interpreter(const plan::Stage& stage, const Loops& loops);

  // Computes elements [begin, end) of the stage, in row-major order.
  void Run(const plan::Stage& stage, std::span<std::byte* const> buffers, std::int64_t begin,
           std::int64_t end) const;

 private:
  // What goes with one instruction of the body.
  struct Step {
    Loop loop = nullptr;       // For a cast or an op.
    int slot = 0;              // The block of scratch memory for its values.
    std::vector<int> outputs;  // Those that it is stored to.
  };

  std::vector<Step> steps_;
  int slots_ = 0;
  std::size_t slot_bytes_ = 0;
};

}  // namespace tensorwire::cpu
