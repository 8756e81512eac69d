// Which inputs a program has, and values for them.

#pragma once

#include <span>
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

// Where any of `results` is NaN, gives all `inputs` the values of some place where none is. The
// tensors are vectors, and results of another length than the inputs' are ignored. False if
// there is no such place.
bool ReplaceInputsThatGiveNan(std::span<Tensor> inputs, std::span<const Tensor> results,
                              Random random);

// Whether no element is NaN or infinite.
bool IsFinite(const Tensor& tensor);

}  // namespace tensorwire::load
