// The error function and the normal distribution.

#ifndef TENSORWIRE_KERNELS_OPS_NORMAL_H_
#define TENSORWIRE_KERNELS_OPS_NORMAL_H_

#include "kernels/ops/erfinv.h"
#include "kernels/ops/libm.h"
#include "kernels/ops/math.h"
#include "kernels/ops/scaled_exp.h"
#include "kernels/ops/special_coefficients.h"
#include "kernels/ops/traits.h"
#include "kernels/ops/widening.h"

namespace tensorwire::ops::inline TW_ISA {

// NOLINTBEGIN(modernize-use-std-numbers): the device has no <numbers>.
inline constexpr double kRootTwo = 1.4142135623730951;
inline constexpr double kOverRootPi = 0.5641895835477563;
// NOLINTEND(modernize-use-std-numbers)

struct Erf : Widening<Erf> {
  static constexpr Traits kTraits = {
      .name = "erf",
      .header = "normal",
      .summary = "The error function",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .lift = Lift::kToFloat64,
      .cost = 24,
      .max_ulp = Ulps(2.5, 2.5),
      .useful_range = {.low = -4, .high = 4},
      .derivatives = {"g * where(isinf(x), 0, 2 / sqrt(pi) * exp(-x * x))"},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Erf(x);
  }
};

struct Erfc : Widening<Erfc> {
  static constexpr Traits kTraits = {
      .name = "erfc",
      .header = "normal",
      .summary = "1 - erf(x), accurate for large x",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .lift = Lift::kToFloat64,
      .cost = 48,
      .max_ulp = Ulps(4.5, 5.5),
      .useful_range = {.low = -4, .high = 9},
      .derivatives = {"g * where(isinf(x), 0, -2 / sqrt(pi) * exp(-x * x))"},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Erfc(x);
  }
};

struct Erfcx : Widening<Erfcx> {
  static constexpr Traits kTraits = {
      .name = "erfcx",
      .header = "normal",
      .summary = "exp(x^2) erfc(x), without overflow",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .lift = Lift::kToFloat64,
      .cost = 62,
      .same_bits = true,
      .max_ulp = Ulps(4, 4),
      .useful_range = {.low = -4, .high = 30},
      // The plain difference cancels for large x.
      .derivatives = {"t = -square(1 / x); far = t * series(t, (1, 1.5), (1,), 0.0205) / sqrt(pi); "
                      "g * where(x < 7, 2 * x * r - 2 / sqrt(pi), far)"},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    const T right = OfMagnitude(x);
    return Select(x < 0, ScaledGaussian(T{2}, T{1}, x) - right, right);
  }

  // erfcx(|x|) = c / (|x| + g), where c = 1 / sqrt(pi), and g falls from c to 0 as t goes from 0
  // to 1. The larger |x| is, the less the errors of g count.
  template <NativeFloat T>
  static TW_INLINE T OfMagnitude(T x) {
    using Fit = ErfcxFit<T>;
    constexpr auto kC = static_cast<T>(kOverRootPi);
    const T bounded = Min(Fabs(x), T{0x1p60});
    const T t = bounded / (bounded + Fit::kShift);
    return kC / (Fabs(x) + MulAdd(t, Fit::Bend(t - T{0.5}), kC));
  }
};

struct Ndtr : Widening<Ndtr> {
  static constexpr Traits kTraits = {
      .name = "ndtr",
      .header = "normal",
      .summary = "The standard normal distribution function",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .lift = Lift::kToFloat64,
      .cost = 62,
      .same_bits = true,
      .max_ulp = Ulps(6, 6),
      .useful_range = {.low = -8, .high = 8},
      .derivatives = {"g * where(isinf(x), 0, exp(-0.5 * x * x) * rsqrt(2 * pi))"},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    const T tail = ScaledGaussian(ScaledTail(x), T{-0.5}, x);
    return Select(x < 0, tail, 1 - tail);
  }

  // ndtr(-|x|) e^(x^2 / 2), which the rounding of its argument hardly moves.
  template <NativeFloat T>
  static TW_INLINE T ScaledTail(T x) {
    return Erfcx::OfMagnitude(x * static_cast<T>(kRootTwo / 2)) * T{0.5};
  }
};

struct LogNdtr : Widening<LogNdtr> {
  static constexpr Traits kTraits = {
      .name = "log_ndtr",
      .header = "normal",
      .summary = "log(ndtr(x)), accurate in both tails",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .lift = Lift::kToFloat64,
      .cost = 110,
      .max_ulp = Ulps(8, 8),
      .useful_range = {.low = -20, .high = 8},
      // Far to the right erfcx overflows, and its own derivative does so first.
      .derivatives = {"right = where(isinf(x), 0, exp(-0.5 * x * x - r) * rsqrt(2 * pi)); "
                      "g * where(x > 0, right, sqrt(2 / pi) / erfcx(-sqrt(0.5) * x))"},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    const T scaled = Ndtr::ScaledTail(x);
    if (x < 0) return MulAdd(T{-0.5} * x, x, libm::Log(scaled));
    return libm::Log1p(-ScaledGaussian(scaled, T{-0.5}, x));
  }
};

struct Ndtri : Widening<Ndtri> {
  static constexpr Traits kTraits = {
      .name = "ndtri",
      .header = "normal",
      .summary = "The inverse of ndtr",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 48,
      .max_ulp = Ulps(5, 5),
      .useful_range = {.low = 0, .high = 1},
      // exp(r^2 / 2) would magnify the rounding of r.
      .derivatives = {"tail = erfcx(sqrt(0.5) * where(x < 0.5, -r, r)) / where(x < 0.5, x, 1 - x); "
                      "g * (sqrt(pi / 2) * tail)"},
  };

  // sqrt(2) erfinv(2 p - 1). A small p is lost in 2 p - 1, but erfinv needs it only in 4 p (1 - p).
  template <NativeFloat T>
  static TW_INLINE T Compute(T p) {
    using Fit = NdtriFit<T>;
    if (p > 0 && p < Fit::kTailBelow) [[unlikely]] {
      const T depth = -libm::Log(p);
      return -SquareRoot(depth) * Fit::Tail(libm::Log(depth) - Fit::kCentre);
    }
    const T u = 4 * MulAdd(-p, p, p);
    return static_cast<T>(kRootTwo) * Erfinv::Given(MulAdd(T{2}, p, T{-1}), u);
  }
};

struct Erfcinv : Widening<Erfcinv> {
  static constexpr Traits kTraits = {
      .name = "erfcinv",
      .header = "normal",
      .summary = "The inverse of erfc",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 48,
      .max_ulp = Ulps(5, 5),
      .useful_range = {.low = 0, .high = 2},
      .derivatives = {"g * (-sqrt(pi) / 2 * erfcx(r) / x)"},
  };

  // As ndtri, of which this is -ndtri(y / 2) / sqrt(2). Halving a subnormal y would round it.
  template <NativeFloat T>
  static TW_INLINE T Compute(T y) {
    using Fit = NdtriFit<T>;
    if (y > 0 && y < 2 * Fit::kTailBelow) [[unlikely]] {
      const T depth = static_cast<T>(1 / kLog2E) - libm::Log(y);
      return SquareRoot(depth / 2) * Fit::Tail(libm::Log(depth) - Fit::kCentre);
    }
    return -Erfinv::Given(y - 1, y * (2 - y));
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_NORMAL_H_
