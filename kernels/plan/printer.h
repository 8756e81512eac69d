// Plans as text, for people.

#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "kernels/plan/plan.h"

namespace tensorwire::plan {

// The steps: for each, what it reads and writes, and the formulas that are fused in it.
//
//   1. Reduce 1000 elements to 1
//      reads x (3.906 KiB); writes temp#1 (4 bytes)
//      temp#1 = max(x)
//   2. Elementwise over 1000 elements
//      reads x (3.906 KiB), temp#1 (4 bytes); writes result#0 (3.906 KiB)
//      result#0 = exp(x - temp#1)
//
// `names` are for the plan's first buffers, and may be any bytes or empty. Of a large plan it shows
// the steps with the most work, and of a large step it counts the ops.
std::string ToString(const Plan& plan, std::span<const std::string> names = {});

// The same, with each step's share of the work, and after the totals of bytes moved and of memory.
std::string Explain(const Plan& plan, std::span<const std::string> names = {});

// Neither text is longer.
inline constexpr std::size_t kMostPlanTextBytes = std::size_t{256} << 10;

}  // namespace tensorwire::plan
