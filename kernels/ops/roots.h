// Roots.

#ifndef TENSORWIRE_KERNELS_OPS_ROOTS_H_
#define TENSORWIRE_KERNELS_OPS_ROOTS_H_

#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"
#include "kernels/ops/widening.h"

namespace tensorwire::ops::inline TW_ISA {

struct Sqrt : Widening<Sqrt> {
  static constexpr Traits kTraits = {
      .name = "sqrt",
      .header = "roots",
      .summary = "Square root",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 8,
      .same_bits = true,
      .max_ulp = CorrectlyRounded(),
      .useful_range = {.low = 0, .high = 100},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return SquareRoot(x);
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_ROOTS_H_
