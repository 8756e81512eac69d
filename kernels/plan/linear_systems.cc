// Square systems, and what else comes of the LU and Cholesky factorisations. These routines take a
// fixed number of steps, so NaN and infinity flow through them as through any arithmetic.

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include <absl/functional/function_ref.h>

#include "core/status.h"
#include "kernels/plan/linalg.h"
#include "kernels/plan/matrices.h"
#include "kernels/plan/matrix_routines.h"
#include "kernels/plan/views.h"

namespace tensorwire::plan {
namespace matrices {
namespace {

using RowSolver = absl::FunctionRef<absl::StatusOr<Value>(const Value& rows)>;

// The order of the axes of `sides` in which a solver takes them. The axes of the batch along which
// `a` is broadcast go beside the columns, so that each matrix is factorised once.
ir::Axes OrderForSolver(const Value& a, const Value& sides) {
  const std::int64_t rows = std::ssize(sides.shape) - 2;
  const std::int64_t missing = std::ssize(sides.shape) - std::ssize(a.shape);
  ir::Axes order(std::in_place);
  for (std::int64_t d = 0; d < rows; ++d) order->push_back(d);
  std::ranges::stable_partition(
      *order, [&](std::int64_t d) { return d >= missing && a.shape[d - missing] != 1; });
  order->insert(order->end(), {rows + 1, rows});
  return order;
}

// Gives the solution for `b`, in its form. `singular` has a value for each matrix, or no term.
absl::StatusOr<Values> SolveEach(CallSite& site, const Value& a, const Value& b,
                                 const Value& singular, RowSolver solve) {
  TW_ASSIGN_OR_RETURN(const Value sides, RightHandSides(site, a, b));
  const ir::Axes order = OrderForSolver(a, sides);
  ir::Axes back = order;
  for (std::int64_t d = 0; d < std::ssize(*order); ++d) (*back)[(*order)[d]] = d;
  TW_ASSIGN_OR_RETURN(Value x, Transpose(site.graph(), sides, order));
  TW_ASSIGN_OR_RETURN(x, solve(x));
  TW_ASSIGN_OR_RETURN(x, Transpose(site.graph(), x, back));
  if (singular.term != kNone && ElementCount(BatchOf(x)) > 0) {
    RequireSuccess(site, a, singular, Reason::kSingularMatrix, "is singular");
  }
  return Values{b.shape.size() == 1 ? Reshaped(site, x, BatchOf(x, {RowsOf(x)})) : x};
}

// Gives a 1 x 1 matrix for each.
Value HasZeroOnDiagonal(CallSite& site, const Value& a) {
  const Value is_zero = site.Apply("equal", {Diagonal(site, a), site.Constant(site.DTypeOf(a), 0)});
  return FoldEach(site, "max", is_zero);
}

// Why a matrix has a pivot of 0, if it has. Each is a 1 x 1 matrix for each.
struct ZeroPivots {
  ZeroPivots(CallSite& site, const Value& a, const LuFactors& lu) {
    const Value has_one = HasZeroOnDiagonal(site, lu.factors);
    const Value is_finite = FoldEach(site, "min", site.Apply("isfinite", {a}));
    is_singular = site.Apply("logical_and", {has_one, is_finite});
    hides_nan = site.Apply("logical_and", {has_one, site.Apply("logical_not", {is_finite})});
  }

  Value is_singular = {kNone};
  Value hides_nan = {kNone};  // NVIDIA's libraries take 0 for the pivot of a column of NaN.
};

Value NanWhere(CallSite& site, const Value& condition, const Value& x) {
  const Value nan = site.Constant(site.DTypeOf(x), std::numeric_limits<double>::quiet_NaN());
  return site.Apply("where", {condition, nan, x});
}

absl::StatusOr<Values> SolveByLu(CallSite& site, const Value& a, const Value& b) {
  TW_ASSIGN_OR_RETURN(const LuFactors lu, CallLu(site, a));
  const ZeroPivots zeros(site, a, lu);
  TW_ASSIGN_OR_RETURN(const Values x,
                      SolveEach(site, a, b, zeros.is_singular,
                                [&](const Value& rows) { return CallLuSolve(site, lu, rows); }));
  const Value hides_nan =
      b.shape.size() == 1 ? Reshaped(site, zeros.hides_nan, BatchOf(a, {1})) : zeros.hides_nan;
  return Values{NanWhere(site, hides_nan, x[0])};
}

absl::StatusOr<Values> LowerSolve(CallSite& site) {
  const Value a = site.Operand(0);
  TW_RETURN_IF_ERROR(CheckSquare(site, a));
  return SolveByLu(site, a, site.Operand(1));
}

absl::StatusOr<Values> LowerInv(CallSite& site) {
  const Value a = site.Operand(0);
  TW_RETURN_IF_ERROR(CheckSquare(site, a));
  return SolveByLu(site, a, Identity(site, site.DTypeOf(a), RowsOf(a), RowsOf(a)));
}

// The attributes are those of a Triangle.
absl::StatusOr<Values> LowerSolveTriangular(CallSite& site) {
  const Value a = site.Operand(0);
  TW_RETURN_IF_ERROR(CheckSquare(site, a));
  const ir::Attributes& flags = site.attributes();
  const Triangle triangle = {flags[0] != 0, flags[1] != 0, flags[2] != 0};
  const auto solve = [&](const Value& rows) {
    return CallTriangularSolve(site, a, triangle, rows);
  };
  if (triangle.has_unit_diagonal) return SolveEach(site, a, site.Operand(1), {kNone}, solve);
  return SolveEach(site, a, site.Operand(1), HasZeroOnDiagonal(site, a), solve);
}

// Gives a vector for each matrix, whose product is its determinant: the pivots, each negated if it
// took an exchange of rows. Those of a singular matrix are all 0.
absl::StatusOr<Values> LowerSignedPivots(CallSite& site) {
  const Value a = site.Operand(0);
  TW_RETURN_IF_ERROR(CheckSquare(site, a));
  TW_ASSIGN_OR_RETURN(const LuFactors lu, CallLu(site, a));
  const Value pivots = Reshaped(site, Diagonal(site, lu.factors), lu.pivots.shape);
  const Value own_row = site.Apply("add", {site.Iota({RowsOf(a)}), site.Constant(1)});
  const Value stayed = site.Apply("equal", {site.Cast(lu.pivots, DType::kInt64), own_row});
  const Value signed_pivots =
      site.Apply("where", {stayed, pivots, site.Apply("negative", {pivots})});
  const ZeroPivots zeros(site, a, lu);
  const auto for_each_pivot = [&](const Value& x) { return Reshaped(site, x, BatchOf(a, {1})); };
  const Value zero = site.Constant(site.DTypeOf(a), 0);
  return Values{
      NanWhere(site, for_each_pivot(zeros.hides_nan),
               site.Apply("where", {for_each_pivot(zeros.is_singular), zero, signed_pivots}))};
}

// For each matrix, how many rows of its lower triangle come before the first with a NaN. The
// imaginary parts of the diagonal do not count.
Value RowsBeforeNan(CallSite& site, const Value& a) {
  const std::int64_t n = RowsOf(a);
  Value is_nan = site.Apply("isnan", {LowerTriangle(site, a)});
  if (KindOf(site.DTypeOf(a)) == DTypeKind::kComplex) {
    is_nan = site.Apply("where", {Mask(site, "equal", n, n),
                                  site.Apply("isnan", {site.Apply("real", {a})}), is_nan});
  }
  const Value rows = site.Apply("where", {is_nan, site.Cast(site.Iota({n, 1}), DType::kInt32),
                                          site.Constant(DType::kInt32, static_cast<double>(n))});
  return Reshaped(site, FoldEach(site, "min", rows), BatchOf(a));
}

// The attribute says whether to read and give the upper triangle.
absl::StatusOr<Values> LowerCholesky(CallSite& site) {
  const Value a = site.Operand(0);
  TW_RETURN_IF_ERROR(CheckSquare(site, a));
  const auto as_lower = [&](const Value& x) {
    return site.attributes()[0] != 0 ? Transposed(site, x) : x;
  };
  TW_ASSIGN_OR_RETURN(const CholeskyFactor result, CallCholesky(site, as_lower(a)));
  if (ElementCount(a.shape) > 0) {
    // cuSOLVER stops at a NaN just as at a negative pivot, so only the operand tells them apart.
    const Value before_nan =
        site.Apply("less_equal", {result.status, RowsBeforeNan(site, as_lower(a))});
    RequireSuccess(site, a,
                   site.Apply("logical_and", {site.Cast(result.status, DType::kBool), before_nan}),
                   Reason::kNotPositiveDefinite, "is not positive definite");
  }
  return Values{as_lower(result.factor)};
}

}  // namespace
}  // namespace matrices

std::span<const Intrinsic> LinearSystemIntrinsics() {
  static constexpr auto kIntrinsics = std::to_array<Intrinsic>({
      {"solve", &matrices::LowerSolve},
      {"solve_triangular", &matrices::LowerSolveTriangular},
      {"inv", &matrices::LowerInv},
      {"det", &matrices::LowerSignedPivots},
      {"slogdet", &matrices::LowerSignedPivots},
      {"cholesky", &matrices::LowerCholesky},
  });
  return kIntrinsics;
}

}  // namespace tensorwire::plan
