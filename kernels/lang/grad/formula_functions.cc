#include "kernels/lang/grad/formula_functions.h"

#include <array>
#include <cmath>
#include <numbers>
#include <ranges>
#include <vector>

#include "kernels/lang/grad/rules.h"

namespace tensorwire::lang::grad {
namespace {

double LiteralValue(ir::ValueId value, const ir::Builder& builder) {
  const auto& literal = std::get<ir::node::Literal>(builder.node(builder.NodeOf(value)).operation);
  return ir::ConvertNumber(literal.value, DType::kFloat64)->As<double>();
}

// It has as many terms as the dtype of `t` can show.
ir::ValueId ExpandSeries(const Arguments& arguments, ir::Builder& b) {
  const ir::ValueId t = arguments.Value("t");
  const double reach = LiteralValue(arguments.Value("reach"), b);
  const double negligible = b.DTypeOf(t) == DType::kFloat32 ? 0x1p-28 : 0x1p-57;
  const auto rising = [&](std::string_view parameters, double k) {
    double product = 1;
    for (const ir::ValueId each : arguments.Parts(parameters)) product *= LiteralValue(each, b) + k;
    return product;
  };
  std::vector<double> coefficients = {1};
  for (int k = 0; std::abs(coefficients[k]) * std::pow(reach, k) > negligible; ++k) {
    coefficients.push_back(coefficients[k] * rising("upper", k) / rising("lower", k));
  }
  ir::ValueId sum = b.Real(coefficients.back());
  for (const double coefficient : coefficients | std::views::reverse | std::views::drop(1)) {
    sum = b.Apply("fma", {sum, t, b.Real(coefficient)});
  }
  return sum;
}

// x**y * log(x)**k, where `power` is x**y. At x = 0 the product rule would multiply 0 by infinity,
// so the product is one node, whose derivatives are more of its kind.
Expr PowerLog(Expr power, Expr x, Expr y, std::int64_t k) {
  if (k == 0) return power;
  const Expr log = Apply("log", Where(Equal(power, 0.0), 1.0, Cast(x, power.dtype())));
  Expr product = power;
  for (std::int64_t i = 0; i < k; ++i) product = product * log;
  return Call({"power_log", {k}}, {product, x, y, power});
}

void DifferentiatePowerLog(const ir::node::Intrinsic& power_log, Step& step) {
  const std::int64_t k = power_log.attributes[0];
  const Expr x = step.operand(1);
  const Expr y = step.operand(2);
  const Expr g = step.g();
  if (step.Wants(1)) {
    const Expr lower = y - 1.0;
    const Expr power = Apply("pow", x, {lower});
    const Expr slope = PowerLog(power, x, lower, k) * y +
                       PowerLog(power, x, lower, k - 1) * static_cast<double>(k);
    step.Give(1, step.Times(g, slope));
  }
  if (step.Wants(2)) step.Give(2, step.Times(g, PowerLog(step.operand(3), x, y, k + 1)));
}

ir::ValueId ExpandPowerLog(const Arguments& arguments, ir::Builder& b) {
  const Expr power = {&b, arguments.Value("r")};
  return PowerLog(power, {&b, arguments.Value("x")}, {&b, arguments.Value("y")}, 1).id;
}

Expr InFloat64(const Arguments& arguments, std::string_view name, ir::Builder& b) {
  return {&b, b.Cast(arguments.Value(name), DType::kFloat64)};
}

// log(x^k exp(-x) / k!) by Stirling's series, for k >= 10. Its plain terms are far larger than it.
Expr LogOfPoissonTerm(Expr k, Expr x) {
  const Expr excess = (x - k) / k;
  const Expr log_ratio = Where(Greater(excess, -0.5), Apply("log1p", excess), Apply("log", x / k));
  const Expr t = Apply("reciprocal", k * k);
  Expr series = t * (1.0 / 156);
  for (const double each : {-691.0 / 360360, 1.0 / 1188, -1.0 / 1680, 1.0 / 1260, -1.0 / 360}) {
    series = (series + each) * t;
  }
  const Expr log_root = Apply("log", k * (2 * std::numbers::pi)) * 0.5;
  return k * (log_ratio - excess) - log_root - (series + 1.0 / 12) / k;
}

// Adding logarithms keeps the factors in range. But 0 has no logarithm to differentiate, so there
// the power of x stays outside of the exponential.
Expr GammaDensity(Expr a, Expr x) {
  const Expr k = a - 1.0;
  const Expr is_zero = Equal(x, 0.0);
  const Expr inside = Where(is_zero, 0.0, k);
  const Expr plain = Apply("xlogy", inside, {x}) - x - Apply("gammaln", a);
  const Expr log = Where(Greater(inside, 10.0), LogOfPoissonTerm(k, x), plain);
  const Expr density = Apply("pow", x, {Where(is_zero, k, 0.0)}) * Apply("exp", log);
  return Where(Apply("isinf", x) & Greater(x, 0.0), 0.0, density);
}

ir::ValueId ExpandGammaDensity(const Arguments& arguments, ir::Builder& b) {
  const Expr a = InFloat64(arguments, "a", b);
  return GammaDensity(a, InFloat64(arguments, "x", b)).id;
}

// The identity holds for any n. With this one, no factor is much smaller than the result.
ir::ValueId ExpandBetaDensity(const Arguments& arguments, ir::Builder& builder) {
  const Expr a = InFloat64(arguments, "a", builder);
  const Expr b = InFloat64(arguments, "b", builder);
  const Expr x = InFloat64(arguments, "x", builder);
  const Expr n = a + b;
  const Expr scale = n / GammaDensity(n, n);
  const Expr below = scale * GammaDensity(a, n * x);
  return (below * GammaDensity(b, n * (-x + 1.0))).id;
}

ir::ValueId ExpandI0eLogSlope(const Arguments& arguments, ir::Builder& b) {
  return b.Apply("i0e_log_slope", {arguments.Value("x")});
}

}  // namespace

std::span<const Function> FormulaFunctions() {
  static constexpr auto kFunctions = std::to_array<Function>({
      {"series", "t, upper, lower, reach", &ExpandSeries, ""},
      {"power_log", "r, x, y", &ExpandPowerLog, ""},
      {"gamma_density", "a, x", &ExpandGammaDensity, ""},
      {"beta_density", "a, b, x", &ExpandBetaDensity, ""},
      {"i0e_log_slope", "x", &ExpandI0eLogSlope, ""},
  });
  return kFunctions;
}

std::span<const IntrinsicRule> FormulaRules() {
  static constexpr std::array kRules = {IntrinsicRule{"power_log", &DifferentiatePowerLog}};
  return kRules;
}

}  // namespace tensorwire::lang::grad
