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
      .header = "i0e",
      .summary = "Scaled modified Bessel function of order 0, exp(-|x|) I0(x)",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .lift = Lift::kToFloat64,
      .cost = 42,
      .same_bits = true,
      .max_ulp = {.float16 = 0.5, .bfloat16 = 0.5, .float32 = 1, .float64 = 2},
      .useful_range = {.low = -30, .high = 30},
      .derivatives = {"g * (r * i0e_log_slope(x))"},
  };

  // i0e(2^60) rounds to a zero Half, so the clamp handles infinity in one instruction.
  static TW_INLINE Half Apply(Half x) {
    return Cast<Half>(InFloat<I0eFit<Half>>(Min(Fabs(Widen(x)), 0x1p60F)));
  }

  static TW_INLINE BFloat16 Apply(BFloat16 signed_x) {
    const float x = Fabs(Widen(signed_x));
    return Cast<BFloat16>(ZeroAtInfinity(x, InFloat<I0eFit<BFloat16>>(x)));
  }

  // With r = 1 / sqrt(2 (x + kShift)), r^2 maps [0, inf) onto a finite range, over which i0e(x) / r
  // is smooth. The polynomial's terms are too large against its value for float arithmetic to stay
  // within 1 ULP, so it runs in double.
  static TW_INLINE float Apply(float signed_x) {
    using Fit = I0eFit<float>;
    const float x = Fabs(signed_x);
    const double rough = RoughRsqrt(x + Fit::kShift);
    const double r = RefineRsqrt(double{x} + double{Fit::kShift}, rough, 1.5);
    return ZeroAtInfinity(x, Cast<float>(r * Fit::Scaled(MulAdd(r, r, -Fit::kCentre))));
  }

  // 1 / (2 pi i0e(x)^2) = x + g(x), where g is a rational function that stays between -0.34 and
  // 0.16. Its rounding errors are diluted by x and then halved by the root.
  static TW_INLINE double Apply(double signed_x) {
    using Fit = I0eFit<double>;
    constexpr double kQuarterPi = 0.5 / Fit::kTwoOverPi;
    constexpr double kFlatFrom = 0x1p28;  // Past this, g changes by less than 2^-56 x.
    const double x = Fabs(signed_x);
    const double bounded = Select(x < kFlatFrom, x, kFlatFrom);
    const double g = DivideInRange(Fit::Numerator(bounded), Fit::Denominator(bounded));

    // r is about 2 i0e(x), cut to 21 bits so that its square is exact. With the residual
    // e = 2/pi - (x + g) r^2, i0e(x) = r/2 (1 - e pi/2)^(-1/2), and three terms of that suffice.
    const auto r = FromHighWord<double>(HighWord(RoughRsqrt((x + g) * kQuarterPi)));
    const double square = r * r;
    const double e = MulAdd(-x, square, MulAdd(-g, square, Fit::kTwoOverPi));
    const double correction = Horner(e, kQuarterPi / 2 * Fit::kTwoOverPiLow, kQuarterPi / 2,
                                     0.75 * kQuarterPi * kQuarterPi);
    return ZeroAtInfinity(x, MulAdd(r, correction, 0.5 * r));
  }

 private:
  // The 16-bit form of the float method, in the variable x r^2. A rough r will do here: for large x
  // its error cancels between the two factors, and for small x it varies so slowly that the
  // polynomial was fitted around it.
  template <class Fit>
  static TW_INLINE float InFloat(float x) {
    const float r = RoughRsqrt(x + Fit::kShift);
    return r * Fit::Scaled(MulAdd(x * r, r, -0.25F));
  }

  template <NativeFloat T>
  static TW_INLINE T ZeroAtInfinity(T x, T result) {
    return x == Infinity<T>() ? T{0} : result;
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_I0E_H_
