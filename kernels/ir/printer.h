#pragma once

#include <string>

#include "kernels/ir/program.h"

namespace tensorwire::ir {

// A line for each node, for people to read. `sum(x * 2, axis=0)` before it is decomposed is:
//
//   %0: float32 = input x
//   %1: int64 number = 2
//   %2: float32 number = cast(%1)
//   %3: float32 = multiply(%0, %2)
//   %4: float32 = sum{axes=0}(%3)
//   return %4
std::string Print(const Program& program);

}  // namespace tensorwire::ir
