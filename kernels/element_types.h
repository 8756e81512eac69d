// The C++ type that ops see for each dtype, and which of those types an op takes.

#pragma once

#include <tensorwire/dtype.h>

#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"

namespace tensorwire::ops::inline TW_ISA {

template <class... Types>
struct TypeList {};

// In the order of DType.
using ElementTypes = TypeList<bool, I8, I16, I32, I64, U8, U16, U32, U64, Half, BFloat16, float,
                              double, Complex<Half>, Complex<float>, Complex<double>>;

// Calls `visit.template operator()<T>()` for the element type T of `dtype`.
template <class Visitor>
void VisitDType(DType dtype, Visitor visit) {
  [&]<class... Types>(TypeList<Types...>) {
    int value = 0;
    ((++value == static_cast<int>(dtype) ? visit.template operator()<Types>() : void()), ...);
  }(ElementTypes{});
}

template <class T>
inline constexpr DType kDTypeFor = []<class... Types>(TypeList<Types...>) {
  int value = 0;
  static_cast<void>(((++value, kIsSame<T, Types>) || ...));
  return static_cast<DType>(value);
}(ElementTypes{});

template <class Op, class T>
concept ComputesIn = Op::kTraits.accepts == Accepts::kAll || NarrowFloat<T> || NativeFloat<T>;

// Applies Op to `operand(0)`, `operand(1)` and so on, as many as it takes.
template <class Op, class Operand>
TW_INLINE auto ApplyTo(Operand operand) {
  static_assert(Op::kTraits.arity == 1 || Op::kTraits.arity == 2);
  if constexpr (Op::kTraits.arity == 1) {
    return Op::Apply(operand(0));
  } else {
    return Op::Apply(operand(0), operand(1));
  }
}

template <class Op, class T>
using ResultOf = decltype(ApplyTo<Op>(static_cast<T (*)(int)>(nullptr)));

}  // namespace tensorwire::ops::inline TW_ISA
