// i0e(x), by its power series and its asymptotic series.

#ifndef TENSORWIRE_KERNELS_OPS_I0E_H_
#define TENSORWIRE_KERNELS_OPS_I0E_H_

#include "kernels/ops/cast.h"
#include "kernels/ops/exp2.h"
#include "kernels/ops/math.h"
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

  static TW_INLINE Half Apply(Half x) { return Cast<Half>(Apply(Cast<double>(x))); }
  static TW_INLINE BFloat16 Apply(BFloat16 x) { return Cast<BFloat16>(Apply(Cast<double>(x))); }
  static TW_INLINE float Apply(float x) { return Cast<float>(Apply(Cast<double>(x))); }
  static TW_INLINE double Apply(double x) {
    const double a = Fabs(x);
    double sum = 1;
    if (a < 20) {
      for (int k = 40; k > 0; --k) sum = 1 + (sum * a * a / (4 * k * k));
      return sum * Exp2::Apply(-a * 1.4426950408889634);
    }
    for (int k = 24; k > 0; --k) sum = 1 + (sum * (2 * k - 1) * (2 * k - 1) / (8 * k * a));
    return sum * 0.3989422804014327 / Sqrt(a);
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_I0E_H_
