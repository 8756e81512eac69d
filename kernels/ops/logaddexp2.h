// logaddexp2(x, y), by the series of atanh.

#ifndef TENSORWIRE_KERNELS_OPS_LOGADDEXP2_H_
#define TENSORWIRE_KERNELS_OPS_LOGADDEXP2_H_

#include "kernels/ops/cast.h"
#include "kernels/ops/exp2.h"
#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"

namespace tensorwire::ops::inline TW_ISA {

struct Logaddexp2 {
  static constexpr Traits kTraits = {
      .name = "logaddexp2",
      .alias = "",
      .summary = "log2(2^x + 2^y), without overflow",
      .arity = 2,
      .accepts = Accepts::kReal,
      .cost = 42,
      .max_ulp = {.float16 = 1, .bfloat16 = 1, .float32 = 1, .float64 = 2},
      .accuracy_note = "In ULP of the larger of |result| and |max(x, y)|",
      .useful_range = {.low = -20, .high = 20},
  };

  static TW_INLINE Half Apply(Half x, Half y) {
    return Cast<Half>(Apply(Cast<double>(x), Cast<double>(y)));
  }
  static TW_INLINE BFloat16 Apply(BFloat16 x, BFloat16 y) {
    return Cast<BFloat16>(Apply(Cast<double>(x), Cast<double>(y)));
  }
  static TW_INLINE float Apply(float x, float y) {
    return Cast<float>(Apply(Cast<double>(x), Cast<double>(y)));
  }
  static TW_INLINE double Apply(double x, double y) {
    const double p = x == y ? 1.0 : Exp2::Apply(-Fabs(x - y));
    const double s = p / (2 + p);
    double sum = 0;
    for (int k = 35; k > 0; k -= 2) sum = (sum * s * s) + (1.0 / k);
    return Max(x, y) + (2 * 1.4426950408889634 * s * sum);
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_LOGADDEXP2_H_
