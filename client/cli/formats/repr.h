// The calls that NumPy, PyTorch and JAX print around values: np.float32(1.5),
// array([1, 2], dtype=int8), tensor([1.], device='cuda:0').

#pragma once

#include <optional>
#include <string_view>

#include <absl/status/statusor.h>

#include "tensorwire/shape.h"

namespace tensorwire::cli {

// What such a call says about the value inside it.
struct Repr {
  std::optional<DType> dtype;
  std::optional<Shape> shape;
  bool single_precision = false;  // Whether floats that state no dtype are float32, as in PyTorch.
};

// From the name before the parenthesis. INVALID_ARGUMENT if it is no array or scalar type.
absl::StatusOr<Repr> ReprNamed(std::string_view name);

// Takes what follows the value off the front of `text`: any keywords, and the closing parenthesis.
absl::Status TakeKeywords(std::string_view& text, Repr& repr);

// "True" for "np.True_", "nan" for "np.nan", and any word without such a prefix as it is.
std::string_view WithoutModule(std::string_view word);

}  // namespace tensorwire::cli
