// NumPy 2's promotion. bfloat16 and complex32, which NumPy lacks, follow PyTorch's table.

#pragma once

#include <optional>
#include <span>

#include <tensorwire/dtype.h>

#include "kernels/ir/catalogue.h"

namespace tensorwire::ir {

struct ValueType {
  bool operator==(const ValueType&) const = default;

  // A number has bool, int64, uint64, float64 or complex128, until it is cast for its use.
  DType dtype;
  bool is_number = false;  // Made of numbers alone, and so worked out on the host.
};

bool IsSignedInteger(DType dtype);
bool IsUnsignedInteger(DType dtype);

// NumPy's "same_kind" rule: to a higher kind or within one, but not from signed to unsigned.
bool CastsWithinKind(DType from, DType to);

// The dtype in which two tensors meet.
DType Promote(DType a, DType b);

// The dtype in which operands meet. Numbers count only if their kind is above that of every tensor.
DType CommonDType(std::span<const ValueType> operands);

// The dtype in which an op computes on the backend. Nothing if it does not take such operands.
std::optional<DType> ComputeDType(const Op& op, std::span<const ValueType> operands);

}  // namespace tensorwire::ir
