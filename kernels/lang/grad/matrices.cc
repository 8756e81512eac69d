// The rules of matrix products and linear systems. Vectors are first made matrices.

#include <array>

#include "kernels/lang/grad/rules.h"

namespace tensorwire::lang::grad {
namespace {

constexpr std::int64_t kRows = -2;
constexpr std::int64_t kColumns = -1;

// With a new axis there, if `like` is a vector.
Expr AsMatrix(Expr x, Expr like, std::int64_t axis) {
  return Call({"expand_if_vector", {axis}}, {x, Like(like)});
}

Expr Transposed(Expr a) { return Call({"matrix_transpose"}, {a}); }

Expr MatMul(Expr a, Expr b) { return Call({"matmul", {0}}, {a, b}); }

// `a @ b`, summed over the matrices of a batch along which `like` is broadcast.
Expr FitProduct(Expr a, Expr b, Expr like, std::int64_t tf32 = 0) {
  return Call({"fit_product", {tf32}}, {a, b, Like(like)});
}

// Whether any element along the axes is not 0.
Expr IsUsedAlong(Expr g, const ir::Axes& axes) {
  return Reduce(ir::Reduction::kAny, Cast(g, DType::kBool), axes);
}

// Zeroes what is not finite in the rows of a left factor, or the columns of a right one, that meet
// only gaps in the product. `depth` is the factor's other axis.
Expr WithoutUnusedLines(Expr factor, std::int64_t depth, Expr g, const Step& step) {
  if (!step.has_gaps()) return factor;
  const Expr uses = Cast(IsUsedAlong(g, ir::Axes{{depth}}), DType::kFloat32);
  const Expr is_used =
      Greater(Fit(uses, Read(Like(factor), Slice(step.builder(), depth, {}, 1))), 0.0);
  return Where(is_used | Apply("isfinite", factor), factor, 0.0);
}

// For a part that mixes the elements of `g` along the axes.
Expr GuardedAlong(const ir::Axes& axes, Expr part, Expr g, const Step& step) {
  return step.has_gaps() ? step.Guarded(part, IsUsedAlong(g, axes)) : part;
}

Expr GuardedByMatrix(Expr part, Expr g, const Step& step) {
  return GuardedAlong(ir::Axes{{kRows, kColumns}}, part, g, step);
}

// For the matrices that a rule mixes with `g`, whose batch may be larger than theirs.
Expr ShieldedByMatrix(Expr a, Expr g, const Step& step) {
  if (!step.has_gaps()) return a;
  const ir::Axes both = {{kRows, kColumns}};
  const Expr uses = Cast(IsUsedAlong(g, both), DType::kFloat32);
  return step.Shielded(a, Fit(uses, Reduce(ir::Reduction::kSum, Like(a), both)));
}

// How far each element is below the diagonal.
Expr DepthBelowDiagonal(Expr a) {
  const Expr rows = FlatIndex(a, ir::Axes{{kRows}});
  return rows - FlatIndex(a, ir::Axes{{kColumns}});
}

// The lower triangle, with half of the diagonal.
Expr LowerHalf(Expr a) {
  const Expr depth = DepthBelowDiagonal(a);
  const Expr diagonal = Where(Equal(depth, 0.0), a * 0.5, 0.0);
  return Where(Greater(depth, 0.0), a, diagonal);
}

// Also for "fit_product". The attribute is `tf32`.
void DifferentiateProduct(const ir::node::Intrinsic& product, Step& step) {
  const Expr left = step.operand(0);
  const Expr right = step.operand(1);
  const Expr a = AsMatrix(left, left, kRows);
  const Expr b = AsMatrix(right, right, kColumns);
  const Expr g = AsMatrix(AsMatrix(step.g(), right, kColumns), left, kRows);
  const std::int64_t tf32 = product.attributes[0];
  if (step.Wants(0)) {
    const Expr other = Transposed(WithoutUnusedLines(b, kRows, g, step));
    step.Give(0, ReshapeLike(FitProduct(g, other, a, tf32), left));
  }
  if (step.Wants(1)) {
    const Expr other = Transposed(WithoutUnusedLines(a, kColumns, g, step));
    step.Give(1, ReshapeLike(FitProduct(other, g, b, tf32), right));
  }
}

// Also for "solve_triangular", whose attributes are `lower`, `trans` and `unit_diagonal`.
void DifferentiateSolve(const ir::node::Intrinsic& solve, Step& step) {
  const Expr a = step.operand(0);
  const Expr b = step.operand(1);
  const Expr g = AsMatrix(step.g(), b, kColumns);
  const bool is_triangular = !solve.attributes.empty();
  const bool is_transposed = is_triangular && solve.attributes[1] != 0;
  ir::node::Intrinsic back = solve;
  if (is_triangular) back.attributes[1] = is_transposed ? 0 : 1;
  const Expr solved = Call(back, {ShieldedByMatrix(is_triangular ? a : Transposed(a), g, step), g});
  const Expr sides = GuardedAlong(ir::Axes{{kRows}}, solved, g, step);
  step.Give(1, ReshapeLike(Fit(sides, AsMatrix(b, b, kColumns)), b));
  if (!step.Wants(0)) return;

  const Expr x = WithoutUnusedLines(AsMatrix(step.result(), b, kColumns), kRows, g, step);
  const Expr part =
      is_transposed ? -FitProduct(x, Transposed(sides), a) : -FitProduct(sides, Transposed(x), a);
  if (!is_triangular) return step.Give(0, part);
  const Expr depth = solve.attributes[0] != 0 ? DepthBelowDiagonal(a) : -DepthBelowDiagonal(a);
  const Expr is_read = Greater(depth, solve.attributes[2] != 0 ? 0.0 : -1.0);
  step.Give(0, Where(is_read, part, 0.0), Gaps::kSome);
}

void DifferentiateInv(const ir::node::Intrinsic& /*inv*/, Step& step) {
  const Expr g = step.g();
  const Expr inverse = ShieldedByMatrix(Transposed(step.result()), g, step);
  step.Give(0, GuardedByMatrix(-MatMul(MatMul(inverse, g), inverse), g, step));
}

// The result is the pivots, but programs only use their product. So each pivot times its cotangent
// is the same: the cotangent of the determinant's logarithm.
void DifferentiatePivots(const ir::node::Intrinsic& /*determinant*/, Step& step) {
  const Expr g = step.g();
  const Expr each = Reduce(ir::Reduction::kMean, step.Times(g, step.result()), ir::Axes{{-1}});
  const Expr scale =
      Read(each, {{{ir::Selector::Kind::kEllipsis}, {ir::Selector::Kind::kNewAxis}}});
  step.Give(0, step.Times(scale, Transposed(Call({"inv"}, {step.operand()}))));
}

// From dL = L LowerHalf(L^-1 dA L^-H). Only one triangle of the operand is read, so that has all of
// the cotangent.
void DifferentiateCholesky(const ir::node::Intrinsic& cholesky, Step& step) {
  const auto as_lower = [&](Expr x) { return cholesky.attributes[0] != 0 ? Transposed(x) : x; };
  const auto solve_transposed = [](Expr lower, Expr sides) {
    return Call({"solve_triangular", {1, 1, 0}}, {lower, sides});
  };
  const Expr g = as_lower(step.g());
  const Expr factor = ShieldedByMatrix(as_lower(step.result()), g, step);
  const Expr half = solve_transposed(factor, LowerHalf(MatMul(Transposed(factor), g)));
  const Expr whole = solve_transposed(Conj(factor), Transposed(half));
  const Expr hermitian = Transposed(whole) + Conj(whole);
  step.Give(0, as_lower(GuardedByMatrix(LowerHalf(hermitian), g, step)), Gaps::kSome);
}

void DifferentiateTranspose(const ir::node::Intrinsic& /*transpose*/, Step& step) {
  step.Give(0, Transposed(step.g()));
}

void DifferentiateExpansion(const ir::node::Intrinsic& /*expansion*/, Step& step) {
  step.Give(0, ReshapeLike(step.g(), step.operand()));
}

}  // namespace

std::span<const IntrinsicRule> MatrixRules() {
  static constexpr auto kRules = std::to_array<IntrinsicRule>({
      {"matmul", &DifferentiateProduct},
      {"fit_product", &DifferentiateProduct},
      {"solve", &DifferentiateSolve},
      {"solve_triangular", &DifferentiateSolve},
      {"inv", &DifferentiateInv},
      {"det", &DifferentiatePivots},
      {"slogdet", &DifferentiatePivots},
      {"cholesky", &DifferentiateCholesky},
      {"matrix_transpose", &DifferentiateTranspose},
      {"expand_if_vector", &DifferentiateExpansion},
  });
  return kRules;
}

}  // namespace tensorwire::lang::grad
