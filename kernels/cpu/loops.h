// The CPU backend's inner loops: one for each op and dtype, one for each cast, and a few for each
// accumulator.

#pragma once

#include <tensorwire/dtype.h>

namespace tensorwire::cpu {

// Loops work on whole groups, so every element goes through the same vector instructions wherever
// it is, and no loop has a scalar remainder.
inline constexpr int kGroupSize = 64;

// The arrays are contiguous, and `result` overlaps no operand.
using Loop = void (*)(const void* const* operands, void* result, int groups);

// Each works on `count` states, side by side. `x` and `y` are arrays of the accumulator's operands.
struct AccumulatorLoops {
  long state_bytes;
  int arity;
  void (*clear)(void* states, long count);
  void (*add)(void* states, const void* x, const void* y, long count);
  void (*merge)(void* states, const void* others, long count);
  // Each state becomes that of the values up to its own, after those of the one state `before`.
  void (*scan)(void* states, const void* before, const void* x, const void* y, long count);
  void (*results)(const void* states, void* results, long count);
};

struct Loops {
  // `operands` is the dtype of the last operand, which the op must compute in.
  Loop (*apply)(int op_id, DType operands);
  Loop (*cast)(DType from, DType to);
  // The accumulator must take values of that dtype.
  AccumulatorLoops (*accumulator)(int id, DType values);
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
