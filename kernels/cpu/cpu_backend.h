#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "kernels/backend.h"

namespace tensorwire::cpu {

enum class InstructionSet { kBaseline, kAvx2, kAvx512 };

// Those that this processor has, slowest first. All give the same bits.
std::vector<InstructionSet> SupportedInstructionSets();

struct Options {
  int threads = 0;                                     // 0 is one for each usable core.
  std::optional<InstructionSet> instruction_set = {};  // A supported one; by default the fastest.
};

std::unique_ptr<Backend> NewBackend(const Options& options = {});

}  // namespace tensorwire::cpu
