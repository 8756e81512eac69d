// The regularised incomplete beta function, and Student's t distribution.

#ifndef TENSORWIRE_KERNELS_OPS_INCOMPLETE_BETA_H_
#define TENSORWIRE_KERNELS_OPS_INCOMPLETE_BETA_H_

#include "kernels/ops/extended.h"
#include "kernels/ops/log_gamma.h"
#include "kernels/ops/math.h"
#include "kernels/ops/normal.h"
#include "kernels/ops/tails.h"
#include "kernels/ops/traits.h"
#include "kernels/ops/widening.h"

namespace tensorwire::ops::inline TW_ISA {

// One end of a beta distribution, as seen from a point: a with x, or b with 1 - x.
struct BetaEnd {
  double parameter;
  double distance;
  Extended log_distance;  // Holds a distance that underflows, too.
  Extended excess;        // (a + b) distance - parameter. The two ends have opposite ones.
};

// x^a y^b / beta(a, b) over the tail at the near end, and over a too if that is below 1. This is
// the form of DiDonato and Morris, which has the distance from the mean as a term of its own, so
// that large parameters do not cancel.
TW_NOINLINE double BetaFraction(const BetaEnd& near, const BetaEnd& far) {
  const double a = near.parameter;
  const double b = far.parameter;
  const double x = near.distance;
  const double y = far.distance;
  const double gap = (1 - near.excess).high;
  return ContinuedFraction(Max(a, 1.0) / (a + 1) * gap, [=](double n) {
    const double middle = a + (2 * n - 1);
    const double pull = n * ((b - n) * x);
    const double grown = n == 1 ? Max(a, 1.0) : a + (n - 1);
    return Fraction{grown / middle * ((a + b + (n - 1)) * x / middle) * pull,
                    n + pull / middle + (a + n) / (middle + 2) * (gap + n * (1 + y))};
  });
}

// The share of the distribution between the near end and the point, if that is a tail.
TW_NOINLINE double BetaTail(const BetaEnd& near, const BetaEnd& far) {
  const double a = near.parameter;
  const double b = far.parameter;
  const Extended sum = Extended(a) + b;
  const Extended log_a = LogOf(a);
  const Extended log_b = LogOf(b);
  const Extended log_sum = LogOf(sum);
  const Extended deviance = Deviance(a, near.excess, near.log_distance + log_sum - log_a) +
                            Deviance(b, far.excess, far.log_distance + log_sum - log_b);
  const Extended log_factor = LogGammaRest(sum, log_sum) - LogGammaRest(a, log_a) -
                              LogGammaRest(b, log_b) - deviance - (a < 1 ? log_a : 0);
  if (log_factor.high < kLogOfNothing) return 0;
  const bool is_central = IsCentral(Min(a, b), deviance);
  return TimesExp(is_central ? CentralTail(a, b, deviance.high) : 1 / BetaFraction(near, far),
                  log_factor);
}

// The share between the lower end and the point, for parameters with a finite sum.
TW_NOINLINE double IncompleteBeta(const BetaEnd& lower, const BetaEnd& upper) {
  const double a = lower.parameter;
  const double b = upper.parameter;
  // A parameter below 1 counts as 1 here, or the fraction from the other end would be slow.
  const bool is_lower_tail = Min(a, b) >= 1
                                 ? lower.excess.high < 0
                                 : lower.distance * Max(b, 1.0) < upper.distance * Max(a, 1.0);
  const BetaEnd& near = is_lower_tail ? lower : upper;
  const BetaEnd& far = is_lower_tail ? upper : lower;
  if (near.parameter < 1) {
    const double log_power = LogRisingPower(far.parameter, near.parameter, near.log_distance);
    if (!is_lower_tail || log_power > kLogOfMost) {
      const double beyond =
          BeyondSmallTail(near.parameter, near.distance, far.parameter * near.distance, log_power);
      return is_lower_tail ? 1 - beyond : beyond;
    }
  }
  const double tail = BetaTail(near, far);
  return is_lower_tail ? tail : 1 - tail;
}

struct Betainc : InDouble<Betainc> {
  static constexpr Traits kTraits = {
      .name = "betainc",
      .header = "incomplete_beta",
      .summary = "The share of the beta distribution of shapes x and y that is below z",
      .arity = 3,
      .accepts = Accepts::kFloats,
      .cost = 3500,
      .max_ulp = Ulps(0.51, 32),
      .useful_range = {.low = 0, .high = 1},
      .derivatives = {kRefused, kRefused, "g * beta_density(x, y, z)"},
  };

  static TW_NOINLINE double Evaluate(double a, double b, double x) {
    if (!(a >= 0 && b >= 0 && x >= 0 && x <= 1)) return QuietNan<double>();
    const bool all_at_zero = a == 0 || IsInfinite(b);
    const bool all_at_one = b == 0 || IsInfinite(a);
    if (all_at_zero && all_at_one) return QuietNan<double>();
    if (x == 0 || x == 1) return Fabs(x);
    if (all_at_zero || all_at_one) return all_at_zero ? 1 : 0;
    if (!IsFinite(a + b)) {  // The distribution is a step at its mean, and stays one.
      a /= 2;
      b /= 2;
    }
    // The high parts cancel first, so the excess is accurate however near x is to the mean.
    const Extended ax = Extended(a) * x;
    const Extended bx = Extended(b) * x;
    const Extended excess = Extended(ax.high) + bx.high - a + ax.low + bx.low;
    const Extended y = Extended(1) - x;
    return IncompleteBeta({a, x, LogOf(x), excess}, {b, y.high, LogOf(y), -excess});
  }
};

struct Stdtr : InDouble<Stdtr> {
  static constexpr Traits kTraits = {
      .name = "stdtr",
      .header = "incomplete_beta",
      .summary = "Student's t distribution function with x degrees of freedom, at y",
      .arity = 2,
      .accepts = Accepts::kFloats,
      .cost = 3500,
      .max_ulp = Ulps(0.51, 32),
      .useful_range = {.low = 0, .high = 10},
      .derivatives = {kRefused,
                      "n = float64(x); t = float64(y); "
                      "d = exp(-(n + 1) / 2 * log1p(t * t / n) - betaln(n / 2, 0.5)) / sqrt(n); "
                      "g * where(isinf(t), 0, d)"},
  };

  // Both tails together are betainc(freedom / 2, 1 / 2, freedom / (freedom + t^2)).
  static TW_NOINLINE double Evaluate(double given_freedom, double t) {
    if (!(given_freedom > 0) || IsNan(t)) return QuietNan<double>();
    if (given_freedom > 0x1p80 || IsInfinite(t) || Fabs(t) < 0x1p-60) return Ndtr::Compute(t);
    const double freedom = Max(given_freedom, 0x1p-80);  // Below this, the result is 1/2.
    const double bounded = Min(Fabs(t), 0x1p200);        // Past this, only log(x) counts.
    const Extended square = Extended(bounded) * bounded;
    const Extended x = freedom / (square + freedom);
    const Extended y = square / (square + freedom);
    const Extended log_x = LogOf(x) - (Fabs(t) > bounded ? 2 * LogOf(Fabs(t) / bounded) : 0);
    const Extended excess = (x - y * freedom) * 0.5;
    const double tail =
        IncompleteBeta({freedom / 2, x.high, log_x, excess}, {0.5, y.high, LogOf(y), -excess}) / 2;
    return t < 0 ? tail : 1 - tail;
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_INCOMPLETE_BETA_H_
