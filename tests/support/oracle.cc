#include "tests/support/oracle.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace tensorwire::testing {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64);

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// Where a series or an iteration may stop: far below the last place of the results it judges.
template <class Real>
constexpr Real kTolerance = std::is_same_v<Real, double> ? 0x1p-44 : 0x1p-64;

template <class Real>
Real Abs(Real re, Real im) {
  return im == 0 ? std::abs(re) : std::hypot(re, im);
}

template <class Real>
Real Exp2(Real x, Real /*unused*/) {
  // Far out of range, libm spends its time reporting the error.
  if (x > 1100) return kUnbounded;
  return x < -1200 ? 0 : std::exp2(x);
}

// Halley's method on erf, or on erfc where that keeps more bits. Since erf'' = -2 y erf', a Newton
// step s becomes s / (1 + y s).
template <class Real>
Real Erfinv(Real x, Real /*unused*/) {
  constexpr Real kHalfRootPi = Real{0.5} / std::numbers::inv_sqrtpi_v<Real>;
  const Real a = std::abs(x);
  if (!(a < 1)) return a == 1 ? x * kUnbounded : std::numeric_limits<Real>::quiet_NaN();
  const Real linear = kHalfRootPi * a;
  Real y = linear * (1 + linear * linear / 3);
  if (a * a * a * a < kTolerance<Real>) return std::copysign(y, x);

  if (a > 0.5) {  // From erfc(y) ~ exp(-y^2) / (y sqrt(pi)), adjusted to hold down to 0.5.
    const Real w = -std::log(1 - a);
    y = std::sqrt(w - std::log(1 + std::numbers::pi_v<Real> * w) / 2 + Real{0.1});
  }
  for (int i = 0; i < 20; ++i) {
    const Real excess = a > 0.5 ? (1 - a) - std::erfc(y) : std::erf(y) - a;
    const Real step = excess * kHalfRootPi * std::exp(y * y);
    y -= step / (1 + y * step);
    if (std::abs(step * step * step) * 16 < kTolerance<Real> * y) break;
  }
  return std::copysign(y, x);
}

// The power series of I0, then the asymptotic series once its least term, about exp(-2 x), is
// negligible. All their terms are positive.
template <class Real>
Real I0e(Real x, Real /*unused*/) {
  const Real a = std::abs(x);
  if (a < kTolerance<Real>) return 1 - a;
  Real term = 1;
  Real sum = 1;
  if (a < 24) {
    for (int k = 1; term > kTolerance<Real> * sum; ++k) {
      term *= a / static_cast<Real>(2 * k) * a / static_cast<Real>(2 * k);
      sum += term;
    }
    return sum * std::exp(-a);
  }
  for (int k = 1; term > kTolerance<Real>; ++k) {
    term *= static_cast<Real>((2 * k - 1) * (2 * k - 1)) / (static_cast<Real>(8 * k) * a);
    sum += term;
  }
  return sum * std::numbers::inv_sqrtpi_v<Real> / std::sqrt(2 * a);
}

template <class Real>
Real Logaddexp2(Real x, Real y) {
  if (std::isnan(x) || std::isnan(y)) return x + y;
  if (x == y) return x + 1;
  const Real high = std::max(x, y);
  const Real low = std::min(x, y);
  if (high - low > 1200) return high + 0;
  // A gap of 1,000 loses ten bits to rounding, so the part that was lost is put back.
  const Real gap = high - low;
  const Real lost = std::abs(high) > std::abs(low) ? (high - gap) - low : high - (gap + low);
  const Real power = std::exp2(-gap) * (1 - lost * std::numbers::ln2_v<Real>);
  return high + std::log1p(power) * std::numbers::log2e_v<Real>;
}

struct Reference {
  std::string_view op;
  double (*in_double)(double, double);
  long double (*in_long_double)(long double, long double);
};

constexpr auto kReferences = std::to_array<Reference>({
    {"abs", Abs, Abs},
    {"exp2", Exp2, Exp2},
    {"erfinv", Erfinv, Erfinv},
    {"i0e", I0e, I0e},
    {"logaddexp2", Logaddexp2, Logaddexp2},
});

}  // namespace

Oracle::Oracle(std::string_view op, FloatFormat format)
    : format_(format),
      overflow_threshold_(std::ldexp(2 - std::ldexp(1.0L, -format.precision), format.max_exponent)),
      scales_by_operands_(op == "logaddexp2") {
  const auto* reference = std::ranges::find(kReferences, op, &Reference::op);
  if (reference == kReferences.end()) {
    throw std::invalid_argument("the oracle has no op named " + std::string(op));
  }
  in_double_ = reference->in_double;
  in_long_double_ = reference->in_long_double;
}

double Oracle::UlpError(double got, double x, double y) const {
  const double least_scale = scales_by_operands_ ? std::abs(std::max(x, y)) : 0;
  return format_.precision > kFloat32Format.precision
             ? Distance(got, in_long_double_(x, y), least_scale)
             : Distance(got, in_double_(x, y), least_scale);
}

template <class Real>
double Oracle::Distance(double got, Real exact, double least_scale) const {
  if (std::isnan(exact)) return std::isnan(got) ? 0 : kUnbounded;
  if (std::abs(exact) >= static_cast<Real>(overflow_threshold_)) {
    return got == (exact > 0 ? kUnbounded : -kUnbounded) ? 0 : kUnbounded;
  }
  if (!std::isfinite(got)) return kUnbounded;
  if (got == 0 && exact == 0 && std::signbit(got) != std::signbit(exact)) return kUnbounded;
  auto magnitude = static_cast<double>(std::abs(exact));
  if (magnitude > std::abs(exact)) magnitude = std::nextafter(magnitude, 0);  // Keep its binade.
  const double ulp = format_.Ulp(std::max(magnitude, least_scale));
  return static_cast<double>(std::abs(got - exact) / ulp);
}

}  // namespace tensorwire::testing
