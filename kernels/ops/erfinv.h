// erfinv(x), by Newton's method on the series of erf.

#ifndef TENSORWIRE_KERNELS_OPS_ERFINV_H_
#define TENSORWIRE_KERNELS_OPS_ERFINV_H_

#include "kernels/ops/cast.h"
#include "kernels/ops/exp2.h"
#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"

namespace tensorwire::ops::inline TW_ISA {

struct Erfinv {
  static constexpr Traits kTraits = {
      .name = "erfinv",
      .alias = "",
      .summary = "Inverse of the error function",
      .arity = 1,
      .accepts = Accepts::kReal,
      .cost = 40,
      .max_ulp = {.float16 = 0.5, .bfloat16 = 0.5, .float32 = 1, .float64 = 2},
      .accuracy_note = "",
      .useful_range = {.low = -1, .high = 1},
  };

  static TW_INLINE Half Apply(Half x) { return Cast<Half>(Apply(Cast<double>(x))); }
  static TW_INLINE BFloat16 Apply(BFloat16 x) { return Cast<BFloat16>(Apply(Cast<double>(x))); }
  static TW_INLINE float Apply(float x) { return Cast<float>(Apply(Cast<double>(x))); }
  static TW_INLINE double Apply(double x) {
    if (!(Fabs(x) < 1)) return Fabs(x) == 1 ? x * Infinity<double>() : QuietNan<double>();
    double y = 0.886226925452758 * x;
    for (int step = 0; step < 24 && y != 0; ++step) {
      double sum = 1;
      for (int k = 70; k > 0; --k) sum = 1 + (sum * 2 * y * y / (2 * k + 1));
      y += (0.886226925452758 * x * Exp2::Apply(y * y * 1.4426950408889634)) - (y * sum);
    }
    return y;
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_ERFINV_H_
