// The C++ type that ops see for each dtype, and which of those types an op takes.

#pragma once

#include <type_traits>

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

template <class T>
inline constexpr Accepts kKindOf = kIsSame<T, bool> ? Accepts::kBool
                                   : Integer<T>     ? Accepts::kIntegers
                                   : kIsComplex<T>  ? Accepts::kComplex
                                                    : Accepts::kFloats;

// An op that names an `Operand` type computes in that one alone.
template <class Op, class T>
concept ComputesIn = Contains(Op::kTraits.accepts, kKindOf<T>) &&
                     (!requires { typename Op::Operand; } || kIsSame<typename Op::Operand, T>);

// Applies Op in T. `read.template operator()<U>(k)` gives operand k as a U, which is bool for a
// condition and otherwise T.
template <class Op, class T, class Read>
TW_INLINE auto ApplyTo(Read read) {
  constexpr int kArity = Op::kTraits.arity;
  static_assert(kArity >= 1 && kArity <= 3 && Op::kTraits.conditions <= 1);
  using First = std::conditional_t<Op::kTraits.conditions == 1, bool, T>;
  const auto first = read.template operator()<First>(0);
  if constexpr (kArity == 1) {
    return Op::Apply(first);
  } else if constexpr (kArity == 2) {
    return Op::Apply(first, read.template operator()<T>(1));
  } else {
    return Op::Apply(first, read.template operator()<T>(1), read.template operator()<T>(2));
  }
}

// Reads operands for ApplyTo that are all zero.
struct Zeros {
  template <class U>
  U operator()(int /*operand*/) const {
    return {};
  }
};

template <class Op, class T>
using ResultOf = decltype(ApplyTo<Op, T>(Zeros{}));

}  // namespace tensorwire::ops::inline TW_ISA
