// Tensors as text for a terminal.

#pragma once

#include <string>

#include "tensorwire/tensor.h"

namespace tensorwire::cli {

// Whether FormatTensor shows only the first and last few items along each dimension.
bool IsSummarised(const Shape& shape);

// Nested lists in NumPy's layout, with no final newline. ParseLiteral reads the same elements back,
// unless they are summarised.
std::string FormatTensor(const TensorView& tensor);

}  // namespace tensorwire::cli
