// The derivative of log(i0e(x)), which is I1(x) / I0(x) - sign(x). That difference cancels for
// large x, so it has a fit of its own.

#ifndef TENSORWIRE_KERNELS_OPS_I0E_LOG_SLOPE_H_
#define TENSORWIRE_KERNELS_OPS_I0E_LOG_SLOPE_H_

#include "kernels/ops/elementary.h"
#include "kernels/ops/i0e_log_slope_coefficients.h"
#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"
#include "kernels/ops/widening.h"

namespace tensorwire::ops::inline TW_ISA {

struct I0eLogSlope : Widening<I0eLogSlope> {
  static constexpr Traits kTraits = {
      .name = "i0e_log_slope",
      .header = "i0e_log_slope",
      .summary = "The derivative of log(i0e(x))",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 36,
      .same_bits = true,
      .listed = false,
      .max_ulp = Ulps(12, 12),
      // With A = I1 / I0, it is 1 - A / x - A^2, which cancels for both small and large x.
      .derivatives = {"u = 0.25 * x * x; h = abs(r); t = 0.5 / abs(x); "
                      "q = 0.5 * series(u, (1,), (1, 1, 2), 0.25) / "
                      "series(u, (1,), (1, 1, 1), 0.25); "
                      "far = 3 * t * t * series(t, (0.5, 2.5), (1,), 0.02) / "
                      "series(t, (0.5, 0.5), (1,), 0.02) - r * r; "
                      "g * where(abs(x) < 1, 1 - q - square(q * x), "
                      "where(abs(x) < 25, h * (2 - h) - 2 * t * (1 - h), far))"},
  };

  // Its size is 1 / (2 (|x| + g)), where g is a rational function that stays between -0.5 and 0.5.
  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    using Fit = I0eLogSlopeFit<T>;
    constexpr T kFlatFrom = kIsSame<T, float> ? 0x1p14 : 0x1p28;  // Past this, g no longer counts.
    const T flat = Select(Fabs(x) < kFlatFrom, Fabs(x), kFlatFrom);
    const T g = Quotient(Fit::Numerator(flat), Fit::Denominator(flat));
    const T size = T{0.5} / (Fabs(x) + g);
    return x == 0 ? T{0} : CopySign(size, -x);
  }

 private:
  static TW_INLINE float Quotient(float n, float d) { return n / d; }
  static TW_INLINE double Quotient(double n, double d) { return DivideInRange(n, d); }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_I0E_LOG_SLOPE_H_
