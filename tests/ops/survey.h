// Runs ops through an engine, and measures their results against their references.

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "kernels/ir/catalogue.h"
#include "server/engine/engine.h"

namespace tensorwire::testing {

struct Finding {
  const ir::Op* op;
  double worst_ulp = 0;    // Infinite for a wrong integer, NaN, infinity or sign of zero.
  std::string worst_case;  // In words.
  std::string difference;  // Where the two engines first differ, if the op promises the same bits.
};

// The listed ops that compute in `dtype`, in groups that fit one program.
std::vector<std::vector<const ir::Op*>> OpGroups(DType dtype);

// Runs a group on SampleOperands as one program, on both engines, and measures the first's results.
absl::StatusOr<std::vector<Finding>> Survey(engine::Engine& tested, engine::Engine& other,
                                            std::span<const ir::Op* const> group, DType dtype,
                                            std::int64_t count, std::uint64_t seed);

// The worst error among the `results` of an op on vectors.
Finding Measure(const ir::Op& op, std::span<const Tensor> operands, const Tensor& results);

}  // namespace tensorwire::testing
