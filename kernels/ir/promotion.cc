#include "kernels/ir/promotion.h"

#include <utility>

namespace tensorwire::ir {
namespace {

DType Wider(DType a, DType b) { return SizeOf(a) >= SizeOf(b) ? a : b; }

DType PromoteIntegers(DType a, DType b) {
  if (IsSignedInteger(a) == IsSignedInteger(b)) return Wider(a, b);
  if (IsSignedInteger(b)) std::swap(a, b);
  switch (b) {
    case DType::kUInt8:
      return Wider(a, DType::kInt16);
    case DType::kUInt16:
      return Wider(a, DType::kInt32);
    case DType::kUInt32:
      return DType::kInt64;
    default:
      return DType::kFloat64;  // No integer holds both.
  }
}

// The narrowest complex dtype whose parts hold `real`.
DType ComplexFor(DType real) {
  if (real == DType::kFloat16) return DType::kComplex32;
  return real == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
}

// The narrowest float that holds an integer, or float64 if none does.
DType FloatFor(DType integer) {
  if (SizeOf(integer) == 1) return DType::kFloat16;
  return SizeOf(integer) == 2 ? DType::kFloat32 : DType::kFloat64;
}

// Higher kinds go first. float32 holds both int16 and uint16, but not the int32 that they make.
DType PromoteTensors(DType dtype, std::span<const ValueType> operands) {
  for (const DTypeKind kind : {DTypeKind::kComplex, DTypeKind::kFloat, DTypeKind::kInteger}) {
    for (const ValueType& operand : operands) {
      if (!operand.is_number && KindOf(operand.dtype) == kind)
        dtype = Promote(dtype, operand.dtype);
    }
  }
  return dtype;
}

// The dtype in which two numbers meet. An integer is a uint64 only if int64 cannot hold it.
DType PromoteNumbers(DType a, DType b) {
  if (KindOf(a) != KindOf(b)) return KindOf(a) > KindOf(b) ? a : b;
  return b == DType::kUInt64 ? b : a;
}

}  // namespace

bool IsSignedInteger(DType dtype) {
  using enum DType;
  return dtype == kInt8 || dtype == kInt16 || dtype == kInt32 || dtype == kInt64;
}

bool IsUnsignedInteger(DType dtype) {
  return KindOf(dtype) == DTypeKind::kInteger && !IsSignedInteger(dtype);
}

bool CastsWithinKind(DType from, DType to) {
  return KindOf(from) <= KindOf(to) && !(IsSignedInteger(from) && IsUnsignedInteger(to));
}

DType Promote(DType a, DType b) {
  if (a == b) return a;
  if (KindOf(a) < KindOf(b)) std::swap(a, b);
  if (KindOf(a) > DTypeKind::kInteger && KindOf(b) == DTypeKind::kInteger) {
    return a == DType::kBFloat16 || a == DType::kComplex32 ? a : Promote(a, FloatFor(b));
  }
  if (KindOf(a) == DTypeKind::kComplex && KindOf(b) == DTypeKind::kFloat) {
    return Wider(a, ComplexFor(b));
  }
  if (KindOf(a) != KindOf(b)) return a;
  if (KindOf(a) == DTypeKind::kInteger) return PromoteIntegers(a, b);
  return SizeOf(a) == SizeOf(b) ? DType::kFloat32 : Wider(a, b);  // float16 with bfloat16.
}

DType CommonDType(std::span<const ValueType> operands) {
  const DType tensors = PromoteTensors(DType::kBool, operands);
  DType numbers = DType::kBool;
  for (const ValueType& operand : operands) {
    if (operand.is_number) numbers = PromoteNumbers(numbers, operand.dtype);
  }
  if (KindOf(numbers) <= KindOf(tensors)) return tensors;
  // A complex number keeps a float tensor's precision, as far as NumPy's complex dtypes go.
  return KindOf(tensors) == DTypeKind::kFloat ? Promote(tensors, DType::kComplex64) : numbers;
}

std::optional<DType> ComputeDType(const Op& op, std::span<const ValueType> operands) {
  const std::optional<DType> dtype = ComputeDType(op, CommonDType(operands));
  // Integer tensors become floats one by one, and not after they have met.
  const bool lifts_each = dtype == DType::kFloat64 && op.traits.lift == ops::Lift::kToFloat &&
                          KindOf(CommonDType(operands)) == DTypeKind::kInteger &&
                          PromoteTensors(DType::kBool, operands) != DType::kBool;
  return lifts_each ? PromoteTensors(DType::kFloat32, operands) : dtype;
}

}  // namespace tensorwire::ir
