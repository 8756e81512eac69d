#include "tests/ops/big_math.h"

#include <cmath>
#include <numbers>

namespace tensorwire::testing::big {
namespace {

constexpr long double kNegligible = 0x1p-90L;

// 1 + ratio(1) + ratio(1) ratio(2) + ..., until the terms stop counting.
template <class Ratio>
Big SumOfSeries(Ratio ratio) {
  Big term = 1;
  Big sum = 1;
  for (int k = 1; Magnitude(term) > kNegligible * sum; ++k) {
    term = term * ratio(k);
    sum = sum + term;
  }
  return sum;
}

// MPFR's own is slow where the asymptotic series is quick.
Big Erfc(const Big& x) {
  if (x < -10) return 2 - Erfc(-x);
  return x > 10 ? Erfcx(x) * Exp(-x * x) : Big::Of(mpfr_erfc, x);
}

}  // namespace

Big Exp(const Big& x) { return Big::Of(mpfr_exp, x); }
Big Log(const Big& x) { return Big::Of(mpfr_log, x); }
Big Log1p(const Big& x) { return Big::Of(mpfr_log1p, x); }
Big Sqrt(const Big& x) { return Big::Of(mpfr_sqrt, x); }
Big Pi() { return Big::Of(mpfr_const_pi); }

Big LogAddExp(const Big& x, const Big& y, const Big& rate) {
  const Big gap = x == y ? 0 : Magnitude(x - y);
  return (x > y ? x : y) + Log1p(Exp(-rate * gap)) / rate;
}

Big Erfcx(const Big& x) {
  if (!(x > 10)) return Exp(x * x) * Erfc(x);
  return SumOfSeries([&](int k) { return (0.5 - k) / (x * x); }) / (x * Sqrt(Pi()));
}

Big Erfinv(const Big& x) {
  return Magnitude(x) < 0x1p-40 ? x * Sqrt(Pi()) / 2 : Ndtri((1 + x) / 2) / Sqrt(2);
}

Big Ndtr(const Big& x) { return Erfc(-x / Sqrt(2)) / 2; }

Big LogNdtr(const Big& x) {
  return x < 0 ? Log(Erfcx(-x / Sqrt(2)) / 2) - x * x / 2 : Log1p(-Ndtr(-x));
}

// Bisection in long double, and then a Newton step, which doubles its bits.
Big Ndtri(const Big& p) {
  if (p == 0.5) return 0;
  if (p > 0.5) return -Ndtri(1 - p);
  if (!(p > 0)) return Log(p);
  const long double target = 2 * p.Truncated();
  long double x = -20;
  for (int halvings = 1; halvings <= 60; ++halvings) {
    const bool too_high = std::erfc(-x / std::numbers::sqrt2_v<long double>) > target;
    x += std::ldexp(too_high ? -20.0L : 20.0L, -halvings);
  }
  return x - (Ndtr(x) - p) * Sqrt(2 * Pi()) * Exp(Big(x) * x / 2);
}

Big BesselI(int order, const Big& x) {
  if (x.IsInfinite()) return order == 0 ? Magnitude(x) : x;
  return ScaledBesselI(order, x) * Exp(Magnitude(x));
}

Big ScaledBesselI(int order, const Big& x) {
  if (x.IsNan()) return x;
  if (x.SignBit()) return order == 0 ? ScaledBesselI(0, -x) : -ScaledBesselI(1, -x);
  if (x < 40) {
    const Big sum = SumOfSeries([&](int k) { return x * x / (4 * k * (k + order)); });
    return (order == 0 ? sum : sum * x / 2) * Exp(-x);
  }
  const auto ratio = [&](int k) { return ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x); };
  return SumOfSeries(ratio) / Sqrt(2 * Pi() * x);
}

}  // namespace tensorwire::testing::big
