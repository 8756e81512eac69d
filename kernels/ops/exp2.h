// exp2(x), by its Taylor series.

#ifndef TENSORWIRE_KERNELS_OPS_EXP2_H_
#define TENSORWIRE_KERNELS_OPS_EXP2_H_

#include "kernels/ops/cast.h"
#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"

namespace tensorwire::ops::inline TW_ISA {

struct Exp2 {
  static constexpr Traits kTraits = {
      .name = "exp2",
      .alias = "",
      .summary = "2 to the power x",
      .arity = 1,
      .accepts = Accepts::kReal,
      .cost = 18,
      .max_ulp = {.float16 = 0.5, .bfloat16 = 0.5, .float32 = 1, .float64 = 1},
      .accuracy_note = "Exact at integers",
      .useful_range = {.low = -14, .high = 14},
  };

  static TW_INLINE Half Apply(Half x) { return Cast<Half>(Apply(Cast<double>(x))); }
  static TW_INLINE BFloat16 Apply(BFloat16 x) { return Cast<BFloat16>(Apply(Cast<double>(x))); }
  static TW_INLINE float Apply(float x) { return Cast<float>(Apply(Cast<double>(x))); }
  static TW_INLINE double Apply(double x) {
    const double clamped = Min(Max(x, -1100.0), 1100.0);
    const I64 n = Cast<I64>(clamped);
    const double r = (clamped - Cast<double>(n)) * 0.6931471805599453;
    double sum = 1;
    for (int k = 18; k > 0; --k) sum = 1 + (sum * r / k);
    return sum * BitCast<double>((n / 2 + 1023) << 52) * BitCast<double>((n - n / 2 + 1023) << 52);
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_EXP2_H_
