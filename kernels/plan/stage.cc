#include <absl/strings/str_cat.h>

#include "kernels/plan/plan.h"

namespace tensorwire::plan {

std::string BodyKey(const Stage& stage) {
  std::string key;
  for (const Instruction& instruction : stage.body) {
    absl::StrAppend(&key, static_cast<int>(instruction.kind), ":",
                    static_cast<int>(instruction.dtype), ":",
                    instruction.op != nullptr ? instruction.op->id : instruction.index);
    for (const int operand : instruction.operands) absl::StrAppend(&key, ",", operand);
    key += ';';
  }
  for (const int store : stage.stores) absl::StrAppend(&key, "=", store);
  return key;
}

std::int64_t BodyCost(const Stage& stage) {
  std::int64_t cost = std::ssize(stage.stores);
  for (const Instruction& instruction : stage.body) {
    cost += instruction.op != nullptr ? instruction.op->traits.cost : 1;
  }
  return cost;
}

}  // namespace tensorwire::plan
