// The rules of reductions and scans. None divides by an element, so all hold where one is 0.

#include <array>

#include "kernels/lang/grad/rules.h"

namespace tensorwire::lang::grad {
namespace {

using ir::Reduction;

// So that a product of some factors overflows no sooner than the planner's own.
Expr InDoublePrecision(Expr x) { return Cast(x, ir::Promote(x.dtype(), DType::kFloat64)); }

// s[i] = g[i] + a[i + 1] * s[i + 1], along the axis.
Expr RecurBackwards(Expr a, Expr g, std::int64_t axis) {
  const Expr factors = Delayed(Reversed(a, axis), axis, 0);
  return Reversed(Call({"linear_recurrence", {axis}}, {factors, Reversed(g, axis)}), axis);
}

// With 1 for what is not finite, past the last element that `g` uses.
Expr WithoutUnusedTail(Expr a, Expr g, std::int64_t axis, const Step& step) {
  if (!step.has_gaps()) return a;
  const Expr is_used =
      Reversed(Scan(Reduction::kCummax, Reversed(Cast(g, DType::kBool), axis), axis), axis);
  return step.Shielded(Where(is_used | Apply("isfinite", a), a, 1.0), is_used);
}

Expr ProductBefore(Expr x, std::int64_t axis) {
  return Delayed(Scan(Reduction::kCumprod, x, axis), axis, 1);
}

Expr ProductOfOthers(Expr x, const ir::Axes& axes) {
  if (!axes) return ReshapeLike(ProductOfOthers(Flatten(x), ir::Axes{{0}}), x);
  Expr product = Filled(x, 1, x.dtype());
  for (const std::int64_t axis : *axes) {
    product = product * ProductBefore(x, axis);
    product = product * Reversed(ProductBefore(Reversed(x, axis), axis), axis);
    x = Reduce(Reduction::kProd, x, ir::Axes{{axis}});
  }
  return product;
}

// `x`, if it is the extreme `r` or the NaN that `r` comes from.
Expr IsExtreme(Expr x, Expr r) {
  const Expr equals = Equal(Cast(x, r.dtype()), r);
  return equals | Apply("isnan", x);
}

// `total` is the logsumexp. It is rounded, so it only keeps the exponentials in range.
Expr Softmax(Expr x, Expr total, const ir::Axes& axes) {
  const Expr shift = Call({"stop_gradient"}, {total});
  const Expr is_shift = Equal(x, shift);
  const Expr both_infinite = is_shift & Apply("isinf", shift);
  const Expr weights = Apply("exp", Where(both_infinite, 0.0, x - shift));
  return weights / Reduce(Reduction::kSum, weights, axes);
}

// Each deviation from the mean, over the degrees of freedom.
Expr ScaledDeviations(Expr x, const ir::Axes& axes, const Step& step) {
  Expr freedom = Count(x, axes);
  if (step.operand_count() > 1) freedom = Apply("maximum", freedom - step.operand(1), {0.0});
  return (x - Reduce(Reduction::kMean, x, axes)) / freedom;
}

void DifferentiateScan(Reduction reduction, std::int64_t axis, Step& step) {
  const Expr g = step.g();
  if (reduction == Reduction::kCumsum) {
    return step.Give(0, Reversed(Scan(Reduction::kCumsum, Reversed(g, axis), axis), axis));
  }
  if (reduction == Reduction::kCumprod) {
    const Expr x =
        WithoutUnusedTail(InDoublePrecision(Cast(step.operand(), g.dtype())), g, axis, step);
    const Expr after = RecurBackwards(x, InDoublePrecision(g), axis);
    return step.Give(0, step.Times(after, ProductBefore(x, axis)));
  }
  // Of equal extremes, the latest so far is the one that counts.
  const Expr is_extreme = IsExtreme(step.operand(), step.result());
  const Expr own = FlatIndex(step.operand(), ir::Axes{{axis}});
  const Expr places = Scan(Reduction::kCummax, own * is_extreme, axis);
  step.Give(0, [=](Expr total) { return AddAlongAxis(total, places, g, axis); });
}

// s[i] = b[i] + a[i] * s[i - 1], of the operands a and b.
void DifferentiateRecurrence(const ir::node::Intrinsic& recurrence, Step& step) {
  const std::int64_t axis = recurrence.attributes[0];
  const Expr g = step.g();
  const Expr part = RecurBackwards(WithoutUnusedTail(step.operand(), g, axis, step), g, axis);
  step.Give(0, step.Times(part, Delayed(step.result(), axis, 0)));
  step.Give(1, part);
}

}  // namespace

void Differentiate(const ir::node::Reduce& reduce, Step& step) {
  const ir::Axes& axes = reduce.axes;
  if (ir::IsRunning(reduce.reduction)) return DifferentiateScan(reduce.reduction, (*axes)[0], step);
  if (step.operand_count() > 1 && step.Wants(1)) return step.Refuse("ddof");

  ir::Builder& b = step.builder();
  const Expr r = {&b, b.Add(ir::node::Reduce{reduce.reduction, axes, /*keepdims=*/true},
                            step.node().operands, b.TypeOf(step.result().id))};
  const Expr g = Widened(ReshapeLike(step.g(), r));
  const Expr x = Widened(step.operand());
  const auto give = [&](Expr factor) { step.Give(0, step.Times(g, factor)); };
  switch (reduce.reduction) {
    case Reduction::kSum:
      return step.Give(0, g);
    case Reduction::kMean:
      return step.Give(0, g / Count(x, axes));
    case Reduction::kProd:
      return give(ProductOfOthers(InDoublePrecision(Cast(x, r.dtype())), axes));
    case Reduction::kVar:
      return give(ScaledDeviations(x, axes, step) * 2.0);
    case Reduction::kStd: {
      const Expr slopes = ScaledDeviations(x, axes, step) / r;
      return give(Where(Equal(r, 0.0), 0.0, slopes));  // As for abs at 0.
    }
    case Reduction::kLogsumexp: {
      const Expr wide = Cast(x, ir::Promote(x.dtype(), g.dtype()));
      return give(Softmax(wide, Reduce(Reduction::kLogsumexp, wide, axes), axes));
    }
    case Reduction::kMin:
    case Reduction::kMax: {
      const Expr is_extreme = IsExtreme(x, r);
      const Expr ties = Reduce(Reduction::kSum, Cast(is_extreme, g.dtype()), axes);
      return step.Give(0, Where(is_extreme, g / ties, 0.0), Gaps::kSome);
    }
    default:  // The others give integers or bools.
      return step.Refuse(ir::FunctionName(reduce.reduction));
  }
}

std::span<const IntrinsicRule> ScanRules() {
  static constexpr std::array kRules = {
      IntrinsicRule{"linear_recurrence", &DifferentiateRecurrence}};
  return kRules;
}

}  // namespace tensorwire::lang::grad
