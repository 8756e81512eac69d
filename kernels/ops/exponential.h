// Exponentials and logarithms.

#ifndef TENSORWIRE_KERNELS_OPS_EXPONENTIAL_H_
#define TENSORWIRE_KERNELS_OPS_EXPONENTIAL_H_

#include "kernels/ops/libm.h"
#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"
#include "kernels/ops/widening.h"

namespace tensorwire::ops::inline TW_ISA {

struct Exp : Widening<Exp> {
  static constexpr Traits kTraits = {
      .name = "exp",
      .header = "exponential",
      .summary = "e to the power x",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 9,
      .max_ulp = Ulps(2.5, 1.5),
      .useful_range = {.low = -10, .high = 10},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Exp(x);
  }
};

struct Log : Widening<Log> {
  static constexpr Traits kTraits = {
      .name = "log",
      .header = "exponential",
      .summary = "Natural logarithm",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 22,
      .max_ulp = Ulps(1.5, 1.5),
      .useful_range = {.low = 0, .high = 100},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Log(x);
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_EXPONENTIAL_H_
