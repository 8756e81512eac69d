#include "kernels/plan/promotion.h"

#include <utility>

namespace tensorwire::plan {
namespace {

bool IsUnsigned(DType dtype) { return dtype >= DType::kUInt8 && dtype <= DType::kUInt64; }

DType Wider(DType a, DType b) { return SizeOf(a) >= SizeOf(b) ? a : b; }

DType PromoteIntegers(DType a, DType b) {
  if (IsUnsigned(a) == IsUnsigned(b)) return Wider(a, b);
  if (IsUnsigned(a)) std::swap(a, b);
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

}  // namespace

DType Promote(DType a, DType b) {
  if (a == b) return a;
  if (KindOf(a) < KindOf(b)) std::swap(a, b);
  if (KindOf(a) == DTypeKind::kComplex && KindOf(b) == DTypeKind::kFloat) {
    return Wider(a, ComplexFor(b));
  }
  if (KindOf(a) != KindOf(b)) return a;
  if (KindOf(a) == DTypeKind::kInteger) return PromoteIntegers(a, b);
  return SizeOf(a) == SizeOf(b) ? DType::kFloat32 : Wider(a, b);  // float16 with bfloat16.
}

DType PromoteWithNumber(DType tensor, DType number) {
  if (KindOf(number) <= KindOf(tensor)) return tensor;
  return KindOf(number) == DTypeKind::kFloat ? DType::kFloat32 : DType::kInt64;
}

}  // namespace tensorwire::plan
