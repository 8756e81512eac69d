// Which inputs a program has, and values for them.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "client/load/random.h"
#include "kernels/ops/traits.h"
#include "tensorwire/tensor.h"

namespace tensorwire::load {

struct FreeName {
  std::string name;
  ops::Range range;  // What the useful ranges of all the ops that read it have in common.
};

// The names that the program reads without assigning them, in the order of their first use.
absl::StatusOr<std::vector<FreeName>> FindFreeNames(std::string_view program);

// Uniform over the part of `range` that the dtype holds. A complex number's parts are drawn apart.
void FillRandom(Tensor& tensor, ops::Range range, Random random);

}  // namespace tensorwire::load
