// The exponential that the special functions share. It gives the same bits on both backends.

#ifndef TENSORWIRE_KERNELS_OPS_SCALED_EXP_H_
#define TENSORWIRE_KERNELS_OPS_SCALED_EXP_H_

#include "kernels/ops/elementary.h"
#include "kernels/ops/exp2.h"
#include "kernels/ops/math.h"

namespace tensorwire::ops::inline TW_ISA {

inline constexpr double kLog2E = 0x1.71547652b82fep+0;  // NOLINT(modernize-use-std-numbers)

// What rounding log2(e) to T loses.
template <NativeFloat T>
inline constexpr T kLog2ELow =
    static_cast<T>((kLog2E - static_cast<T>(kLog2E)) + 0x1.777d0ffda0d24p-56);

// factor e^(x + x_low), where x_low is what rounding took from x. The power of two goes on last, so
// the result overflows or underflows only if the true one does, for a factor between 2^-60 and
// 2^60.
template <NativeFloat T>
TW_INLINE T ScaledExp(T factor, T x, T x_low = 0) {
  constexpr T kLimit = kIsSame<T, float> ? 170 : 1400;
  constexpr auto kSlope = static_cast<T>(kLog2E);
  const T bounded = Min(Max(x, -kLimit), kLimit);
  const T exponent = bounded * kSlope;
  const T lost = MulAdd(bounded, kLog2ELow<T>, MulAdd(bounded, kSlope, -exponent));
  const T exponent_low = MulAdd(Select(Fabs(x) < kLimit, x_low, T{0}), kSlope, lost);
  const auto [n, r] = SplitInteger(exponent);
  return Scale(factor * Exp2::Power(r + exponent_low), n);
}

// factor e^(rate x^2), for a rate that is a power of two. Rounding x^2 would cost x^2 ULP.
template <NativeFloat T>
TW_INLINE T ScaledGaussian(T factor, T rate, T x) {
  const T exponent = rate * x * x;
  return ScaledExp(factor, exponent, MulAdd(rate * x, x, -exponent));
}

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_SCALED_EXP_H_
