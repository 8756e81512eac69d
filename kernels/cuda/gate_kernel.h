// The kernel that decides, between the legs of a cycle, whether a graph goes on.

#pragma once

#include <cstdint>

#include <cuda_runtime_api.h>

#include "kernels/plan/tally.h"

namespace tensorwire::cuda {

// Its one argument.
struct Gate {
  plan::Tally* tally;
  const std::uint64_t* flag;  // May be null.
  bool is_first;              // Whether it comes before any leg.
  // The conditions of the whole cycle and of the leg that follows, which may be the same.
  cudaGraphConditionalHandle cycle;
  cudaGraphConditionalHandle leg;
};

// It takes one thread.
void* GateKernel();

}  // namespace tensorwire::cuda
