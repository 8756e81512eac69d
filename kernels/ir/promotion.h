// NumPy 2's promotion. bfloat16 and complex32, which NumPy lacks, follow PyTorch's table.

#pragma once

#include <optional>
#include <span>

#include <tensorwire/dtype.h>

#include "kernels/ir/catalogue.h"

namespace tensorwire::ir {

struct OperandType {
  DType dtype;  // For a number: bool, int64, uint64 or float64.
  bool is_number;
};

inline bool IsSignedInteger(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kInt64; }

// The dtype in which two tensors meet.
DType Promote(DType a, DType b);

// The dtype in which operands meet. Numbers count only if their kind is above that of every tensor.
DType CommonDType(std::span<const OperandType> operands);

// The dtype in which an op computes on the backend. Nothing if it does not take such operands.
std::optional<DType> ComputeDType(const Op& op, std::span<const OperandType> operands);

}  // namespace tensorwire::ir
