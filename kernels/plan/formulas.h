// What a stage computes, as text.

#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "kernels/plan/stage.h"

namespace tensorwire::plan {

// "1 pass", "2 passes".
std::string Counted(std::size_t count, const char* one, const char* several);

// A line for each output, after one for each value that is used more than once. A stage too large
// to read gets one line that counts its ops. `names` has one for each buffer of the plan.
std::vector<std::string> FormulasOf(const Stage& stage, std::span<const std::string> names);

}  // namespace tensorwire::plan
