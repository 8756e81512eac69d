#pragma once

#include <span>
#include <string>

#include "kernels/cuda/kernel_layout.h"
#include "kernels/plan/stage.h"

namespace tensorwire::cuda {

// The names of the kernels in a stage's source.
std::span<const char* const> EntriesOf(const plan::Stage& stage);

// A few lines of CUDA C++ that put the stage's body into its loop template. They are made from the
// catalogue and from counts alone: none of a caller's text or numbers is in them.
std::string GenerateSource(const plan::Stage& stage, const KernelLayout& layout);

}  // namespace tensorwire::cuda
