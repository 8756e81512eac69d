#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "kernels/cpu/block.h"
#include "kernels/cpu/loops.h"
#include "kernels/plan/stage.h"

namespace tensorwire::cpu {

// Runs instructions one at a time over a block of elements, so a fused body crosses memory once.
class Interpreter {
 public:
  // `results` are the instructions whose values are wanted.
  Interpreter(std::span<const plan::Instruction> instructions, std::span<const int> results,
              const Loops& loops);

  // One thread's scratch memory, for one stage.
  class Frame {
   public:
    using Folded = std::span<const std::byte* const>;  // The results of each accumulation.

    Frame(const Interpreter& interpreter, const plan::Stage& stage);

    // Gives the values of each result, which last until the next call.
    std::span<const std::byte* const> Evaluate(const Block& block);

    // Stores each result to that output of the stage. `folded` is for Instruction::Kind::kFolded.
    void Store(const Block& block, Folded folded = {});

   private:
    struct alignas(64) CacheLine {
      std::array<std::byte, 64> bytes;
    };

    // With `direct`, results may be computed straight into their outputs.
    void Run(const Block& block, Folded folded, bool direct);

    const Interpreter& interpreter_;
    const plan::Stage& stage_;
    bool reads_an_output_ = false;
    std::unique_ptr<CacheLine[]> scratch_;
    std::vector<const std::byte*> values_;
    std::vector<const std::byte*> results_;
  };

 private:
  struct Step {
    plan::Instruction instruction;
    Loop loop = nullptr;  // For a cast or an op.
    int slot = 0;         // The block of scratch memory for its values.
    int result = -1;      // A result that it is, if any.
  };

  std::vector<Step> steps_;
  std::vector<int> results_;
  int slots_ = 0;
  std::size_t slot_bytes_ = 0;
};

}  // namespace tensorwire::cpu
