// Sums that keep their rounding errors. A complex128 holds one as the unevaluated sum of its parts:
// the high one in `re` and the low one in `im`.

#ifndef TENSORWIRE_KERNELS_OPS_COMPENSATED_H_
#define TENSORWIRE_KERNELS_OPS_COMPENSATED_H_

#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"

namespace tensorwire::ops::inline TW_ISA {

struct AddCompensated {
  static constexpr Traits kTraits = {
      .name = "add_compensated",
      .header = "compensated",
      .summary = "The sum of two (high, low) pairs, as such a pair",
      .arity = 2,
      .accepts = Accepts::kComplex,
      .cost = 8,
      .same_bits = true,
      .listed = false,
      .max_ulp = Exact(),
  };

  using Operand = Complex<double>;

  static TW_INLINE Operand Apply(Operand x, Operand y) {
    const double high = x.re + y.re;
    return {high, (x.im + y.im) + SumError(x.re, y.re, high)};
  }
};

struct RoundCompensated {
  static constexpr Traits kTraits = {
      .name = "round_compensated",
      .header = "compensated",
      .summary = "The value of a (high, low) pair",
      .arity = 1,
      .accepts = Accepts::kComplex,
      .cost = 3,
      .same_bits = true,
      .listed = false,
      .max_ulp = Exact(),
  };

  using Operand = Complex<double>;

  // Once the high part is infinite, the low part is NaN. Adding a low part of 0 would lose a -0.
  static TW_INLINE double Apply(Operand x) {
    const double sum = x.re + x.im;
    return IsFinite(sum) && x.im != 0 ? sum : x.re;
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_COMPENSATED_H_
