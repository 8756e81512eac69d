// Sums that keep their rounding errors. A complex128 holds one as the unevaluated sum of its parts:
// the high one in `re` and the low one in `im`.
//
// An overflow makes the low part NaN. From then on `re` holds 2^-64 of the sum, which leaves room
// for any number of terms, so a total or a mean overflows only if its own value does.

#ifndef TENSORWIRE_KERNELS_OPS_COMPENSATED_H_
#define TENSORWIRE_KERNELS_OPS_COMPENSATED_H_

#include "kernels/ops/accumulator.h"
#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"

namespace tensorwire::ops::inline TW_ISA {

// Its result is such a pair.
template <class T>
struct CompensatedSumAccumulator {
  static constexpr AccumulatorTraits kTraits = {"compensated_sum", "compensated", 12, true};
  static constexpr bool kTakes = kIsSame<T, double> || LongInteger<T>;
  using State = Complex<double>;

  static TW_INLINE State Empty() { return {}; }

  static TW_INLINE State Add(State sum, T x) {
    if constexpr (Integer<T>) {
      // Without its last 11 bits, any integer fits in a double.
      const auto low = static_cast<T>(x & static_cast<T>(0x7FF));
      return Merge(sum, {static_cast<double>(x - low), static_cast<double>(low)});
    } else {
      return Merge(sum, {x, -0.0});  // Adding -0 changes nothing, and so is compiled away.
    }
  }

  static TW_INLINE State Merge(State x, State y) {
    const double high = x.re + y.re;
    const double low = (x.im + y.im) + SumError(x.re, y.re, high);
    return {IsNan(low) ? Shrunk(x) + Shrunk(y) : high, low};
  }

  static TW_INLINE State Result(State sum) { return sum; }

 private:
  static TW_INLINE double Shrunk(State x) { return IsNan(x.im) ? x.re : x.re * 0x1p-64; }
};

struct RoundCompensated {
  static constexpr Traits kTraits = {
      .name = "round_compensated",
      .header = "compensated",
      .summary = "The value of a (high, low) pair",
      .arity = 1,
      .accepts = Accepts::kComplex,
      .cost = 4,
      .same_bits = true,
      .listed = false,
      .max_ulp = Exact(),
  };

  using Operand = Complex<double>;

  // Adding a low part of 0 would lose a -0.
  static TW_INLINE double Apply(Operand x) {
    if (IsNan(x.im)) return x.re * 0x1p64;
    return x.im != 0 ? x.re + x.im : x.re;
  }
};

struct DivideCompensated {
  static constexpr Traits kTraits = {
      .name = "divide_compensated",
      .header = "compensated",
      .summary = "The value of a (high, low) pair, over the real part of y",
      .arity = 2,
      .accepts = Accepts::kComplex,
      .cost = 12,
      .same_bits = true,
      .listed = false,
      .max_ulp = Exact(),
  };

  using Operand = Complex<double>;

  // The quotient of a sum that rounds to infinity may still be finite.
  static TW_INLINE double Apply(Operand x, Operand y) {
    const double sum = RoundCompensated::Apply(x);
    const double shrunk = IsNan(x.im) ? x.re : x.re * 0x1p-64 + x.im * 0x1p-64;
    return (IsFinite(sum) ? sum : shrunk) / y.re * (IsFinite(sum) ? 1 : 0x1p64);
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_COMPENSATED_H_
