// The parts of a program that are worked out on the host.

#pragma once

#include <cstdint>
#include <span>

#include <absl/status/statusor.h>

#include "kernels/ir/catalogue.h"

namespace tensorwire::plan {

// Leaves room to add offsets and strides of positions without checking.
inline constexpr std::int64_t kLastPosition = std::int64_t{1} << 61;

// As Op::apply, but refuses an integer result that is not the one that Python would give.
absl::StatusOr<ir::Scalar> ApplyToNumbers(const ir::Op& op, std::span<const ir::Scalar> operands);

// Fails if the op is `pow` of integers and `number`, its last operand, is negative.
absl::Status RefuseNegativeExponent(const ir::Op& op, const ir::Scalar& number);

// How many elements `arange` has. The three are all int64 or all float64.
absl::StatusOr<std::int64_t> RangeLength(const ir::Scalar& start, const ir::Scalar& stop,
                                         const ir::Scalar& step);

}  // namespace tensorwire::plan
