// Sums of squares that neither overflow nor underflow, by Blue's three ranges (ACM TOMS 4, 1978).
//
// In the middle range, a complex128 holds one as a (high, low) pair. If `im` is +inf or -inf, `re`
// is instead a sum of squares in units of kUnit^2 or of kUnit^-2. The empty sum is (0, -inf).

#ifndef TENSORWIRE_KERNELS_OPS_SQUARES_H_
#define TENSORWIRE_KERNELS_OPS_SQUARES_H_

#include "kernels/ops/accumulator.h"
#include "kernels/ops/math.h"

namespace tensorwire::ops::inline TW_ISA {

// The sum of (x - y)^2. Its result is such a complex128.
template <class T>
struct SquaresAccumulator {
  static constexpr AccumulatorTraits kTraits = {"squares", "squares", 28, true};
  static constexpr bool kTakes = kIsSame<T, double>;
  static constexpr double kUnit = 0x1p600;
  using Second = double;
  using State = Complex<double>;

  static TW_INLINE State Empty() { return {0, -Infinity<double>()}; }

  // In each range the square is normal or 0, and 2^40 of them have a finite sum.
  static TW_INLINE State Add(State sum, double x, double y) {
    const bool is_large = Fabs(x - y) > 0x1p480;
    const bool is_small = Fabs(x - y) < 0x1p-480;
    const double before = Select(is_large, 1 / kUnit, 1.0);
    const double scaled = (x * before - y * before) * Select(is_small, kUnit, 1.0);
    const auto infinity = Infinity<double>();
    return Merge(sum,
                 {scaled * scaled, Select(is_large, infinity, Select(is_small, -infinity, 0.0))});
  }

  // The sum is in the higher of the two ranges.
  static TW_INLINE State Merge(State x, State y) {
    const double lows = x.im + y.im;
    const double shrink = Select(IsFinite(lows), 1.0, 1 / kUnit);
    const double for_x = Select(x.im < y.im, shrink, 1.0);
    const double for_y = Select(y.im < x.im, shrink, 1.0);
    const double a = x.re * for_x * for_x;
    const double b = y.re * for_y * for_y;
    const double high = a + b;
    return {high,
            Select(IsFinite(lows), lows + SumError(a, b, high), Select(x.im < y.im, y.im, x.im))};
  }

  static TW_INLINE State Result(State sum) { return sum; }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_SQUARES_H_
