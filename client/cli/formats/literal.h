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
// or spaces. What NumPy and PyTorch print, like np.float32(1.5) or tensor([1., 2.]), is a tensor
// too, and may be an item. Text that could mean two things is refused. Any text is safe.
//
// A tensor has `dtype`, or else the one that all its items state, or else the first that holds them
// of bool, int64, uint64, float64 and complex128.
absl::StatusOr<Literal> ParseLiteral(std::string_view text, std::optional<DType> dtype = {});

}  // namespace tensorwire::cli
