// The CPU backend's inner loops: one for each op and dtype, and one for each cast.

#pragma once

#include <tensorwire/dtype.h>

namespace tensorwire::cpu {

// Loops work on whole groups, so every element goes through the same vector instructions wherever
// it is, and no loop has a scalar remainder.
inline constexpr int kGroupSize = 64;

// The arrays are contiguous, and `result` overlaps no operand.
using Loop = void (*)(const void* const* operands, void* result, int groups);

struct Loops {
  // `operands` is the dtype of the last operand, which the op must compute in.
  Loop (*apply)(int op_id, DType operands);
  Loop (*cast)(DType from, DType to);
};

// loops.cc is compiled once for each of these instruction sets. The last two are x86-64 only.
namespace baseline {
Loops GetLoops();
}
namespace avx2 {
Loops GetLoops();
}
namespace avx512 {
Loops GetLoops();
}

}  // namespace tensorwire::cpu
