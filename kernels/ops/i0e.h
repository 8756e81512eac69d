// i0e(x) = exp(-|x|) I0(x), which falls from 1 at 0 towards 1 / sqrt(2 pi |x|).
//
// Each width uses one formula for all x. Splitting the range would make a GPU warp or a CPU vector
// evaluate both parts.

#ifndef TENSORWIRE_KERNELS_OPS_I0E_H_
#define TENSORWIRE_KERNELS_OPS_I0E_H_

#include "kernels/ops/cast.h"
#include "kernels/ops/coefficients.h"
#include "kernels/ops/elementary.h"
#include "kernels/ops/math.h"
#include "kernels/ops/polynomial.h"
#include "kernels/ops/traits.h"

namespace tensorwire::ops::inline TW_ISA {

struct I0e {
  static constexpr Traits kTraits = {
      .name = "i0e",
      .alias = "special_i0e",
      .summary = "Scaled modified Bessel function of order 0, exp(-|x|) I0(x)",
      .arity = 1,
      .accepts = Accepts::kReal,
      .cost = 42,
      .max_ulp = {.float16 = 0.5, .bfloat16 = 0.5, .float32 = 1, .float64 = 2},
      .accuracy_note = "",
      .useful_range = {.low = -30, .high = 30},
  };

  // With r = 1 / sqrt(2 (x + kShift)), x r^2 maps [0, inf) onto [0, 1/2), and i0e(x) / r is a
  // smooth function of it. A rough r will do: for large x its error cancels between the two
  // factors, and for small x it varies so slowly that the polynomial was fitted around it.
  template <NarrowFloat T>
  static TW_INLINE T Apply(T narrow) {
    const float x = Fabs(Widen(narrow));
    const float r = RoughRsqrt(x + I0eFit<T>::kShift);
    return Cast<T>(ZeroAtInfinity(x, r * I0eFit<T>::Scaled(Fma(x * r, r, -0.25F))));
  }

  // The same idea with an accurate r, in double: the polynomial's terms are too large against its
  // value for float arithmetic to stay within 1 ULP.
  static TW_INLINE float Apply(float signed_x) {
    using Fit = I0eFit<float>;
    const float x = Fabs(signed_x);
    const double rough = RoughRsqrt(x + Fit::kShift);
    const double r = RefineRsqrt(double{x} + double{Fit::kShift}, rough, 1.5);
    return ZeroAtInfinity(x, Cast<float>(r * Fit::Scaled(Fma(r, r, -Fit::kCentre))));
  }

  // 1 / (2 pi i0e(x)^2) = x + g(x), where g is a rational function that stays between -0.34 and
  // 0.16. Its rounding errors are diluted by x and then halved by the root.
  static TW_INLINE double Apply(double signed_x) {
    using Fit = I0eFit<double>;
    constexpr double kQuarterPi = 0.5 / Fit::kTwoOverPi;
    constexpr double kFlatFrom = 0x1p28;  // Past this, g changes by less than 2^-56 x.
    const double x = Fabs(signed_x);
    const double bounded = Select(x < kFlatFrom, x, kFlatFrom);
    const double g = Divide(Fit::Numerator(bounded), Fit::Denominator(bounded));

    // r is about 2 i0e(x), cut to 21 bits so that its square is exact. With the residual
    // e = 2/pi - (x + g) r^2, i0e(x) = r/2 (1 - e pi/2)^(-1/2), and three terms of that suffice.
    const double r = FromHighWord<double>(HighWord(RoughRsqrt((x + g) * kQuarterPi)));
    const double square = r * r;
    const double e = Fma(-x, square, Fma(-g, square, Fit::kTwoOverPi));
    const double correction = Horner(e, kQuarterPi / 2 * Fit::kTwoOverPiLow, kQuarterPi / 2,
                                     0.75 * kQuarterPi * kQuarterPi);
    return ZeroAtInfinity(x, Fma(r, correction, 0.5 * r));
  }

 private:
  template <NativeFloat T>
  static TW_INLINE T ZeroAtInfinity(T x, T result) {
    return x == Infinity<T>() ? T{0} : result;
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_I0E_H_
