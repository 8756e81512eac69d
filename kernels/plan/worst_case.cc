#include "kernels/plan/worst_case.h"

#include "kernels/ir/catalogue.h"

namespace tensorwire::plan {

// The remainder of two floats takes a step for each bit by which their exponents differ. Every
// other op stays within a small multiple of its usual cost.
double WorstWorkOf(const Stage& stage) {
  constexpr double kInstructionsPerBit = 8;
  static const ir::Op* const remainder = &ir::OpNamed("remainder");
  double bits = 0;
  for (const Instruction& instruction : stage.body) {
    if (instruction.op != remainder || KindOf(instruction.dtype) != DTypeKind::kFloat) continue;
    bits += instruction.dtype == DType::kFloat64 ? 2098 : 277;
  }
  return WorkOf(stage) +
         static_cast<double>(ElementCount(stage.shape)) * bits * kInstructionsPerBit;
}

}  // namespace tensorwire::plan
