#pragma once

#include <string>

#include "kernels/cuda/loop.h"
#include "kernels/plan/plan.h"

namespace tensorwire::cuda {

inline constexpr char kKernelName[] = "tensorwire_stage";

// A few lines of CUDA C++ that put the stage's body into its loop template. They are made from the
// catalogue and from counts alone: none of a caller's text or numbers is in them.
std::string GenerateSource(const plan::Stage& stage, const Loop& loop);

}  // namespace tensorwire::cuda
