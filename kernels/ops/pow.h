// pow(x, y).

#ifndef TENSORWIRE_KERNELS_OPS_POW_H_
#define TENSORWIRE_KERNELS_OPS_POW_H_

#include "kernels/ops/arithmetic.h"
#include "kernels/ops/cast.h"
#include "kernels/ops/exponential.h"
#include "kernels/ops/libm.h"
#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"
#include "kernels/ops/widening.h"

namespace tensorwire::ops::inline TW_ISA {

struct Pow : Widening<Pow> {
  static constexpr Traits kTraits = {
      .name = "pow",
      .alias = "power",
      .header = "pow",
      .summary = "x ** y",
      .arity = 2,
      .accepts = Accepts::kNumbers,
      .lift = Lift::kToInt8,
      .cost = 70,
      .complex_cost = 500,
      .max_ulp = Ulps(4.5, 2.5).AndComplex(0.51, 16),
      .accuracy_note = "Complex: times 1 + |y log(x)|",
      .useful_range = {.low = 0, .high = 5},
      .derivatives = {"p = pow(x, y - 1); g * (y * where((y == 0) & ~isfinite(p), 0, p))",
                      "g * power_log(r, x, y)"},
  };

  template <Integer T>
  static TW_INLINE T Compute(T x, T y) {
    if constexpr (SignedInteger<T>) {
      // A negative power is a fraction, which truncates to 0, unless x is 1 or -1.
      if (y < 0 && x != 1 && x != -1) return 0;
    }
    T power = 1;
    for (auto bits = Wrapping(y); bits != 0; bits >>= 1U) {
      if ((bits & 1U) != 0) power = Multiply::Compute(power, x);
      x = Square::Compute(x);
    }
    return power;
  }

  template <NativeFloat T>
  static TW_INLINE T Compute(T x, T y) {
    return libm::Pow(x, y);
  }

  template <NativeFloat T>
  static TW_INLINE Complex<T> Compute(Complex<T> x, Complex<T> y) {
    if (y.re == 0 && y.im == 0) return {1, 0};
    if (x.re == 0 && x.im == 0 && y.re > 0) return {0, 0};
    const Complex<double> log = Log::Compute(Cast<Complex<double>>(x));
    return Cast<Complex<T>>(Exp::Compute(Multiply::Compute(Cast<Complex<double>>(y), log)));
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_POW_H_
