// Polynomial evaluation. Coefficients are arguments, so they become constants in the instructions.

#ifndef TENSORWIRE_KERNELS_OPS_POLYNOMIAL_H_
#define TENSORWIRE_KERNELS_OPS_POLYNOMIAL_H_

#include "kernels/ops/math.h"

namespace tensorwire::ops::inline TW_ISA {

// The polynomial with the given coefficients, constant term first.
template <NativeFloat T, class... Higher>
TW_INLINE T Horner(T t, T constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return constant;
  } else {
    return MulAdd(Horner(t, higher...), t, constant);
  }
}

// Horner's rule on every other coefficient, starting with the first.
template <NativeFloat T>
TW_INLINE T AlternateHorner(T /*t*/, T constant) {
  return constant;
}

template <NativeFloat T, class... Higher>
TW_INLINE T AlternateHorner(T t, T constant, T /*skipped*/, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return constant;
  } else {
    return MulAdd(AlternateHorner(t, higher...), t, constant);
  }
}

// The same polynomial as Horner, as even(t^2) + t odd(t^2). For one more multiplication it halves
// the chain of dependent operations, which is what limits a CPU.
template <NativeFloat T, class... Higher>
TW_INLINE T SplitHorner(T t, T constant, Higher... higher) {
  const T square = t * t;
  return MulAdd(AlternateHorner(square, higher...), t,
                AlternateHorner(square, constant, higher...));
}

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_POLYNOMIAL_H_
