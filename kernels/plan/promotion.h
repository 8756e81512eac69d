#pragma once

#include <tensorwire/dtype.h>

namespace tensorwire::plan {

// The dtype in which two tensors meet: PyTorch's table, and NumPy's for the pairs of integers that
// PyTorch lacks.
DType Promote(DType a, DType b);

// The dtype in which a tensor meets a number (bool, int64 or float64): the tensor's own, unless the
// number is of a higher kind.
DType PromoteWithNumber(DType tensor, DType number);

}  // namespace tensorwire::plan
