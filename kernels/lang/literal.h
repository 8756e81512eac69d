// How numbers are spelled in a program.

#pragma once

#include <optional>
#include <string_view>

#include <absl/status/statusor.h>

#include "kernels/ir/scalar.h"
#include "kernels/lang/lexer.h"

namespace tensorwire::lang {

// The literals that are spelled like names: True, False, true, false, inf and nan.
std::optional<ir::Scalar> FindConstant(std::string_view name);

// pi and e, which an input or a statement may hide.
std::optional<double> FindMathConstant(std::string_view name);

// A kNumber token, by Python's rules. It takes the sign, since the least int64 has no opposite.
absl::StatusOr<ir::Scalar> ParseNumber(const Token& token, bool negative);

// The constants and Python's keywords, which cannot name a value.
bool IsReserved(std::string_view name);

}  // namespace tensorwire::lang
