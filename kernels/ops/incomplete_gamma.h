// The regularised incomplete gamma functions, and the chi-squared distribution.

#ifndef TENSORWIRE_KERNELS_OPS_INCOMPLETE_GAMMA_H_
#define TENSORWIRE_KERNELS_OPS_INCOMPLETE_GAMMA_H_

#include "kernels/ops/extended.h"
#include "kernels/ops/log_gamma.h"
#include "kernels/ops/math.h"
#include "kernels/ops/tails.h"
#include "kernels/ops/traits.h"
#include "kernels/ops/widening.h"

namespace tensorwire::ops::inline TW_ISA {

enum class Side { kLower, kUpper };

// x^a e^-x / gamma(a) over the lower tail, and over a too if that is below 1.
TW_NOINLINE double LowerGammaFraction(double a, double x) {
  const double gap = (a - x) + 1;
  return ContinuedFraction(Max(a, 1.0) / (a + 1) * gap, [=](double n) {
    const double share = x / (a + (2 * n - 1));
    const double grown = n == 1 ? Max(a, 1.0) : a + (n - 1);
    return Fraction{grown * share * share * n,
                    n + n * share + (a + n) / (a + (2 * n + 1)) * (gap + 2 * n)};
  });
}

// x^a e^-x / gamma(a) over the upper tail: Legendre's continued fraction.
TW_NOINLINE double UpperGammaFraction(double a, double x) {
  const double gap = (x - a) + 1;
  return ContinuedFraction(gap, [=](double n) { return Fraction{n * (a - n), gap + 2 * n}; });
}

// The share of the gamma distribution of shape a that is on one side of x, or of x / 2 if
// `halved`. The caller's own halving would lose the last bit of a subnormal x.
TW_NOINLINE double IncompleteGamma(Side side, double a, double given_x, bool halved = false) {
  const auto share = [side](Side of, double tail) { return of == side ? tail : 1 - tail; };
  if (!(a >= 0 && given_x >= 0)) return QuietNan<double>();
  const bool none_below = given_x == 0 || IsInfinite(a);
  const bool none_above = a == 0 || IsInfinite(given_x);
  if (none_below && none_above) return QuietNan<double>();
  if (none_below || none_above) return share(none_below ? Side::kLower : Side::kUpper, 0);

  const double x = halved ? given_x / 2 : given_x;
  const Extended log_x = halved ? LogOf(given_x) - LogOfTwo() : LogOf(x);
  const Side tail = x < Max(a, 1.0) ? Side::kLower : Side::kUpper;
  const bool is_small = tail == Side::kLower && a < 1;
  const double log_power = a * log_x.high;
  if (is_small && (side == Side::kUpper || log_power > kLogOfMost)) {
    return share(Side::kUpper, BeyondSmallTail(a, 0, x, log_power));
  }

  const Extended log_a = LogOf(a);
  const Extended deviance = Deviance(a, Extended(x) - a, log_x - log_a);
  const Extended log_factor = -(deviance + LogGammaRest(a, log_a) + (is_small ? log_a : 0));
  if (log_factor.high < kLogOfNothing) return share(tail, 0);
  const auto unbounded = Infinity<double>();
  double series = 0;
  if (IsCentral(a, deviance)) {
    series = tail == Side::kLower ? CentralTail(a, unbounded, deviance.high)
                                  : CentralTail(unbounded, a, deviance.high);
  } else {
    series = 1 / (tail == Side::kLower ? LowerGammaFraction(a, x) : UpperGammaFraction(a, x));
  }
  return share(tail, TimesExp(series, log_factor));
}

// With degrees of freedom too few to halve, the upper tail is proportional to them.
TW_INLINE double ChiSquared(Side side, double freedom, double x) {
  const bool is_few = freedom < 0x1p-1000;
  const double share = IncompleteGamma(side, is_few ? freedom : freedom / 2, x, true);
  return is_few && side == Side::kUpper && x > 0 ? share / 2 : share;
}

struct Gammainc : InDouble<Gammainc> {
  static constexpr Traits kTraits = {
      .name = "gammainc",
      .header = "incomplete_gamma",
      .summary = "The share of the gamma distribution of shape x that is below y",
      .arity = 2,
      .accepts = Accepts::kFloats,
      .lift = Lift::kToFloat64,
      .cost = 1800,
      .max_ulp = Ulps(0.51, 32),
      .useful_range = {.low = 0, .high = 30},
      .derivatives = {kRefused, "g * gamma_density(x, y)"},
  };

  static TW_INLINE double Evaluate(double a, double x) {
    return IncompleteGamma(Side::kLower, a, x);
  }
};

struct Gammaincc : InDouble<Gammaincc> {
  static constexpr Traits kTraits = {
      .name = "gammaincc",
      .header = "incomplete_gamma",
      .summary = "1 - gammainc(x, y), accurate for large y",
      .arity = 2,
      .accepts = Accepts::kFloats,
      .lift = Lift::kToFloat64,
      .cost = 1800,
      .max_ulp = Ulps(0.51, 32),
      .useful_range = {.low = 0, .high = 30},
      .derivatives = {kRefused, "-g * gamma_density(x, y)"},
  };

  static TW_INLINE double Evaluate(double a, double x) {
    return IncompleteGamma(Side::kUpper, a, x);
  }
};

struct Chdtr : InDouble<Chdtr> {
  static constexpr Traits kTraits = {
      .name = "chdtr",
      .header = "incomplete_gamma",
      .summary = "The chi-squared distribution function with x degrees of freedom, at y",
      .arity = 2,
      .accepts = Accepts::kFloats,
      .cost = 1800,
      .max_ulp = Ulps(0.51, 32),
      .useful_range = {.low = 0, .high = 30},
      .derivatives = {kRefused, "g * (gamma_density(x / 2, y / 2) / 2)"},
  };

  static TW_INLINE double Evaluate(double freedom, double x) {
    return ChiSquared(Side::kLower, freedom, x);
  }
};

struct Chdtrc : InDouble<Chdtrc> {
  static constexpr Traits kTraits = {
      .name = "chdtrc",
      .header = "incomplete_gamma",
      .summary = "1 - chdtr(x, y), accurate for large y",
      .arity = 2,
      .accepts = Accepts::kFloats,
      .cost = 1800,
      .max_ulp = Ulps(0.51, 32),
      .useful_range = {.low = 0, .high = 30},
      .derivatives = {kRefused, "-g * (gamma_density(x / 2, y / 2) / 2)"},
  };

  static TW_INLINE double Evaluate(double freedom, double x) {
    return ChiSquared(Side::kUpper, freedom, x);
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_INCOMPLETE_GAMMA_H_
