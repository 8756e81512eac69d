// Numbers and lists, as they are typed on a command line.

#pragma once

#include <optional>
#include <string_view>
#include <variant>

#include <absl/status/statusor.h>

#include "tensorwire/tensor.h"

namespace tensorwire::cli {

using Literal = std::variant<Number, Tensor>;

// Reads a real number or a bool as a Number, a complex number as a 0-d tensor, and a list as a
// tensor. Lists nest, in brackets or parentheses, and each separates its items with either commas
// or spaces. Any text is safe.
//
// A tensor has `dtype`, or else the one NumPy would choose: bool, int64, uint64, float64 or
// complex128.
absl::StatusOr<Literal> ParseLiteral(std::string_view text, std::optional<DType> dtype = {});

}  // namespace tensorwire::cli
