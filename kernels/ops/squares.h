// Sums of squares that neither overflow nor underflow, by Blue's three ranges (ACM TOMS 4, 1978).
//
// In the middle range, a complex128 holds one as a (high, low) pair. If `im` is +inf or -inf, `re`
// is instead a sum of squares in units of kUnit^2 or of kUnit^-2. The empty sum is (0, -inf).

#ifndef TENSORWIRE_KERNELS_OPS_SQUARES_H_
#define TENSORWIRE_KERNELS_OPS_SQUARES_H_

#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"

namespace tensorwire::ops::inline TW_ISA {

struct SquareDeviation {
  static constexpr Traits kTraits = {
      .name = "square_deviation",
      .header = "squares",
      .summary = "(x - y)^2, as a sum of one square",
      .arity = 2,
      .accepts = Accepts::kFloats,
      .cost = 10,
      .same_bits = true,
      .listed = false,
      .max_ulp = Exact(),
  };

  using Operand = double;

  static constexpr double kUnit = 0x1p600;

  // In each range the square is normal or 0, and 2^40 of them have a finite sum.
  static TW_INLINE Complex<double> Apply(double x, double y) {
    const bool is_large = Fabs(x - y) > 0x1p480;
    const bool is_small = Fabs(x - y) < 0x1p-480;
    const double before = Select(is_large, 1 / kUnit, 1.0);
    const double scaled = (x * before - y * before) * Select(is_small, kUnit, 1.0);
    const auto infinity = Infinity<double>();
    return {scaled * scaled, Select(is_large, infinity, Select(is_small, -infinity, 0.0))};
  }
};

struct AddSquares {
  static constexpr Traits kTraits = {
      .name = "add_squares",
      .header = "squares",
      .summary = "The sum of two sums of squares, in the higher of their ranges",
      .arity = 2,
      .accepts = Accepts::kComplex,
      .cost = 18,
      .same_bits = true,
      .listed = false,
      .max_ulp = Exact(),
  };

  using Operand = Complex<double>;

  static TW_INLINE Operand Apply(Operand x, Operand y) {
    const double lows = x.im + y.im;
    const double shrink = Select(IsFinite(lows), 1.0, 1 / SquareDeviation::kUnit);
    const double for_x = Select(x.im < y.im, shrink, 1.0);
    const double for_y = Select(y.im < x.im, shrink, 1.0);
    const double a = x.re * for_x * for_x;
    const double b = y.re * for_y * for_y;
    const double high = a + b;
    return {high,
            Select(IsFinite(lows), lows + SumError(a, b, high), Select(x.im < y.im, y.im, x.im))};
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_SQUARES_H_
