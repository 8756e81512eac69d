// Operands that try an op over its whole domain.

#pragma once

#include <cstdint>
#include <vector>

#include <tensorwire/tensor.h>

#include "kernels/ir/catalogue.h"
#include "tests/support/golden.h"

namespace tensorwire::testing {

// The format of a float dtype, or of the parts of a complex one.
FloatFormat FormatOf(DType dtype);

// A vector of `count` elements for each operand of an op that has a Reference. With seed 0 they
// start with the combinations of special values, which take up to 400 elements.
std::vector<Tensor> SampleOperands(const ir::Op& op, DType dtype, std::int64_t count,
                                   std::uint64_t seed);

}  // namespace tensorwire::testing
