#include <cstring>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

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

absl::Status RunChecks(const Plan& plan, std::span<std::byte* const> buffers) {
  for (const Plan::Check& check : plan.checks) {
    std::int64_t index = 0;
    std::memcpy(&index, buffers[check.buffer], sizeof(index));
    if (index == 0) continue;
    return ErrorAt(check.position,
                   absl::StrFormat("index %d is out of range for an axis of extent %d", index,
                                   check.extent));
  }
  return absl::OkStatus();
}

}  // namespace tensorwire::plan
