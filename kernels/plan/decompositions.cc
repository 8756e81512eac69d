// Orthogonal factorisations, eigenvalues and singular values, and least squares.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "core/status.h"
#include "kernels/plan/linalg.h"
#include "kernels/plan/matrices.h"
#include "kernels/plan/matrix_routines.h"
#include "kernels/plan/product.h"
#include "kernels/plan/views.h"

namespace tensorwire::plan {
namespace matrices {
namespace {

// What becomes of a matrix with an infinity. One with a NaN is always refused.
enum class Infinities : std::uint8_t { kRefused, kGiveNan };

// Stands between a batch and a routine that iterates, which might never end on NaN or infinity. The
// routine gets zeros in place of such a matrix. It gets any other times a power of two, chosen so
// that no product of two sums of squares overflows or vanishes. With `is_raised`, it is the
// greatest such.
class Screen {
 public:
  Screen(CallSite& site, const Value& a, Infinities infinities, bool is_raised = false)
      : site_(site), a_(a) {
    const DType real = RealDType(site.DTypeOf(a));
    const Value largest =
        ElementCount(a.shape) > 0 ? FoldEach(site, "max", Magnitudes()) : site.Constant(real, 1);
    is_finite_ = site.Apply("isfinite", {largest});
    if (infinities == Infinities::kRefused) {
      RequireSuccess(site, a, site.Apply("logical_not", {is_finite_}), Reason::kNotConverged,
                     "has a NaN or an infinity");
    } else {
      RequireSuccess(site, a, site.Apply("isnan", {largest}), Reason::kNotConverged, "has a NaN");
    }
    const auto clipped = [&](const Value& x, double least, double most) {
      return site.Apply("clip", {x, site.Constant(real, least), site.Constant(real, most)});
    };
    const bool is_single = real == DType::kFloat32;
    const Value exponent = site.Apply("floor", {site.Apply("log2", {largest})});
    const double highest = is_single ? 24 : 240;
    const Value wanted = clipped(exponent, is_raised ? highest : 0, highest);
    const double most_shift = is_single ? 126 : 1022;
    const Value shift =
        clipped(site.Apply("subtract", {wanted, exponent}), -most_shift, most_shift);
    scale_ = site.Apply("exp2", {shift});
    exponent_ = site.Apply("add", {exponent, shift});
  }

  Value Operand() const { return IfFinite(is_finite_, ByParts("multiply", a_, scale_), 0); }

  // For each matrix of the operand: 2^power times the leading bit of its largest element.
  Value Relative(int power) const {
    const Value exponent =
        site_.Apply("add", {exponent_, site_.Constant(site_.DTypeOf(exponent_), power)});
    return IfFinite(is_finite_, site_.Apply("exp2", {exponent}), 0);
  }

  // Checks the routine's status, and gives what the matrices themselves have.
  Spectrum Restore(Spectrum found) const {
    RequireSuccess(site_, a_, found.status, Reason::kNotConverged, "did not converge");
    const auto for_values = [&](const Value& each) {
      return each.shape.empty() ? each : Reshaped(site_, each, BatchOf(a_, {1}));
    };
    constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
    found.values =
        IfFinite(for_values(is_finite_), ByParts("divide", found.values, for_values(scale_)), kNan);
    for (Value* vectors : {&found.vectors, &found.right_vectors}) {
      if (vectors->term != kNone) *vectors = IfFinite(is_finite_, *vectors, kNan);
    }
    return found;
  }

 private:
  bool IsComplex(const Value& x) const { return KindOf(site_.DTypeOf(x)) == DTypeKind::kComplex; }

  // Of a complex element's greater part, since its own may overflow.
  Value Magnitudes() const {
    if (!IsComplex(a_)) return site_.Apply("abs", {a_});
    return site_.Apply("maximum", {site_.Apply("abs", {site_.Apply("real", {a_})}),
                                   site_.Apply("abs", {site_.Apply("imag", {a_})})});
  }

  Value ByParts(std::string_view op, const Value& x, const Value& real) const {
    if (!IsComplex(x)) return site_.Apply(op, {x, real});
    return site_.Apply("make_complex", {site_.Apply(op, {site_.Apply("real", {x}), real}),
                                        site_.Apply(op, {site_.Apply("imag", {x}), real})});
  }

  Value IfFinite(const Value& is_finite, const Value& x, double otherwise) const {
    return site_.Apply("where", {is_finite, x, site_.Constant(site_.DTypeOf(x), otherwise)});
  }

  CallSite& site_;
  const Value a_;
  Value is_finite_ = {kNone};
  Value scale_ = {kNone};
  Value exponent_ = {kNone};  // Of the operand's largest element.
};

// The attribute says whether Q is square. With one result, that is R.
absl::StatusOr<Values> LowerQr(CallSite& site) {
  const Value a = site.Operand(0);
  TW_RETURN_IF_ERROR(CheckMatrices(site, a));
  const std::int64_t m = RowsOf(a);
  const std::int64_t n = ColumnsOf(a);
  const std::int64_t inner = site.attributes()[0] != 0 ? m : std::min(m, n);
  TW_ASSIGN_OR_RETURN(const Reflectors qr, CallQr(site, a));
  const Value r = UpperTriangle(site, Block(site, qr.factors, {0, inner}, {0, n}));
  if (site.result_count() == 1) return Values{r};

  Value start = Block(site, qr.factors, {0, m}, {0, inner});
  if (inner > n) {
    const Value rest = Block(site, Identity(site, site.DTypeOf(a), m, m), {n, m}, {0, m});
    const std::array columns = {Transposed(site, start), Value{rest.term, BatchOf(a, {m - n, m})}};
    TW_ASSIGN_OR_RETURN(start, Concat(site.graph(), columns, -2));
    start = Transposed(site, start);
  }
  TW_ASSIGN_OR_RETURN(const Value q, CallQrBasis(site, {start, qr.tau}));
  return Values{q, r};
}

// cuSOLVER's reduction to a tridiagonal takes the norm of each column without scaling it. Where the
// squares underflow, its reflections are not orthogonal. That happens to a column that starts out
// tiny, and to the rounding errors of a matrix such as all ones, which shrink at every step. So
// tiny elements become 0, and a shift of the eigenvalues keeps the errors from shrinking.
absl::StatusOr<Spectrum> EighWithoutUnderflow(CallSite& site, const Screen& screen, const Value& a,
                                              bool with_vectors) {
  const DType dtype = site.DTypeOf(a);
  const bool is_single = RealDType(dtype) == DType::kFloat32;
  const Value shift = screen.Relative(is_single ? -17 : -46);  // 64 ULP.
  const Value is_tiny =
      site.Apply("less", {site.Apply("abs", {a}), screen.Relative(is_single ? -40 : -120)});
  const Value guarded =
      site.Apply("where", {Mask(site, "equal", RowsOf(a), RowsOf(a)),
                           site.Apply("add", {a, site.Cast(shift, dtype)}),
                           site.Apply("where", {is_tiny, site.Constant(dtype, 0), a})});
  TW_ASSIGN_OR_RETURN(Spectrum found, CallEigh(site, guarded, with_vectors));
  found.values = site.Apply("subtract", {found.values, Reshaped(site, shift, BatchOf(a, {1}))});
  return found;
}

// The attribute says whether to read the upper triangle. With one result, there are no vectors.
absl::StatusOr<Values> LowerEigh(CallSite& site) {
  Value a = site.Operand(0);
  TW_RETURN_IF_ERROR(CheckSquare(site, a));
  if (site.attributes()[0] != 0) a = Adjoint(site, a);
  if (const DType dtype = site.DTypeOf(a); KindOf(dtype) == DTypeKind::kComplex) {
    const Value real = site.Cast(site.Apply("real", {a}), dtype);
    a = site.Apply("where", {Mask(site, "equal", RowsOf(a), RowsOf(a)), real, a});
  }
  const bool with_vectors = site.result_count() > 1;
  const bool is_reduced = RowsOf(a) > kLongestJacobiSide && ElementCount(a.shape) > 0;
  const Screen screen(site, LowerTriangle(site, a), Infinities::kGiveNan, /*is_raised=*/is_reduced);
  const Value lower = screen.Operand();
  const Value whole = site.Apply(
      "where", {Mask(site, "greater_equal", RowsOf(a), RowsOf(a)), lower, Adjoint(site, lower)});
  TW_ASSIGN_OR_RETURN(const Spectrum found,
                      is_reduced ? EighWithoutUnderflow(site, screen, whole, with_vectors)
                                 : CallEigh(site, whole, with_vectors));
  const Spectrum spectrum = screen.Restore(found);
  return with_vectors ? Values{spectrum.values, spectrum.vectors} : Values{spectrum.values};
}

// The complex eigenvectors of real matrices, from the columns that CallEig gives.
absl::StatusOr<Value> UnpackVectors(CallSite& site, const Spectrum& found) {
  const Value& packed = found.vectors;
  const std::int64_t n = ColumnsOf(packed);
  const auto shifted = [&](std::int64_t by) {
    const Value columns = site.Apply("add", {site.Iota({n}), site.Constant(by)});
    return Take(site.graph(), packed,
                site.Apply("clip", {columns, site.Constant(0), site.Constant(n - 1)}),
                packed.shape.size() - 1);
  };
  TW_ASSIGN_OR_RETURN(const Value before, shifted(-1));
  TW_ASSIGN_OR_RETURN(const Value after, shifted(1));
  const Value zero = site.Constant(site.DTypeOf(packed), 0);
  const Value side = site.Apply("imag", {Reshaped(site, found.values, BatchOf(packed, {1, n}))});
  const Value is_second = site.Apply("less", {side, zero});
  const Value imaginary = site.Apply(
      "where", {is_second, site.Apply("negative", {packed}),
                site.Apply("where", {site.Apply("greater", {side, zero}), after, zero})});
  return site.Apply("make_complex", {site.Apply("where", {is_second, before, packed}), imaginary});
}

// With one result, there are no vectors.
absl::StatusOr<Values> LowerEig(CallSite& site) {
  const Value a = site.Operand(0);
  TW_RETURN_IF_ERROR(CheckSquare(site, a));
  const bool with_vectors = site.result_count() > 1;
  const Screen screen(site, a, Infinities::kRefused);
  TW_ASSIGN_OR_RETURN(Spectrum found, CallEig(site, screen.Operand(), with_vectors));
  if (with_vectors && KindOf(site.DTypeOf(a)) != DTypeKind::kComplex) {
    TW_ASSIGN_OR_RETURN(found.vectors, UnpackVectors(site, found));
  }
  const Spectrum spectrum = screen.Restore(found);
  return with_vectors ? Values{spectrum.values, spectrum.vectors} : Values{spectrum.values};
}

absl::StatusOr<Spectrum> Svd(CallSite& site, const Value& a, SingularVectors vectors,
                             Infinities infinities) {
  const std::int64_t m = RowsOf(a);
  if (m < ColumnsOf(a)) {
    TW_ASSIGN_OR_RETURN(Spectrum tall, Svd(site, Transposed(site, a), vectors, infinities));
    if (vectors == SingularVectors::kAbsent) return tall;
    return Spectrum{tall.values, tall.status, Transposed(site, tall.right_vectors),
                    Transposed(site, tall.vectors)};
  }
  const Screen screen(site, a, infinities);
  TW_ASSIGN_OR_RETURN(Spectrum found, CallSvd(site, screen.Operand(), vectors));
  if (ColumnsOf(a) == 0 && vectors == SingularVectors::kFull) {
    found.vectors.term = Identity(site, site.DTypeOf(a), m, m).term;
  }
  return screen.Restore(found);
}

// The attribute says whether U and V are square. With one result, there are no vectors.
absl::StatusOr<Values> LowerSvd(CallSite& site) {
  const Value a = site.Operand(0);
  TW_RETURN_IF_ERROR(CheckMatrices(site, a));
  using enum SingularVectors;
  const bool with_vectors = site.result_count() > 1;
  const SingularVectors vectors = !with_vectors ? kAbsent : site.attributes()[0] ? kFull : kReduced;
  TW_ASSIGN_OR_RETURN(const Spectrum svd, Svd(site, a, vectors, Infinities::kGiveNan));
  return with_vectors ? Values{svd.vectors, svd.values, svd.right_vectors} : Values{svd.values};
}

struct System {
  Value a, b;
};

// A system with the same least-squares solutions and singular values. If `a` is tall, that is
// R x = Q^H b, and one factorisation of `a` and `b` side by side gives both without forming Q.
absl::StatusOr<System> Shortened(CallSite& site, const System& system) {
  const auto& [a, b] = system;
  const std::int64_t n = ColumnsOf(a);
  const std::int64_t k = ColumnsOf(b);
  if (RowsOf(a) / 2 < n || k > n || BatchOf(a) != BatchOf(b)) return system;
  const std::array columns = {Transposed(site, a), Transposed(site, b)};
  TW_ASSIGN_OR_RETURN(const Value both, Concat(site.graph(), columns, -2));
  TW_ASSIGN_OR_RETURN(const Reflectors qr, CallQr(site, Transposed(site, both)));
  return System{UpperTriangle(site, Block(site, qr.factors, {0, n}, {0, n})),
                Block(site, qr.factors, {0, n}, {n, n + k})};
}

// The share of the greatest singular value at or below which one counts as 0. As in LAPACK, a given
// one that is not between 0 and 1 stands for the rounding error.
double CutoffOf(CallSite& site, const Value& a) {
  constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
  if (site.operand_count() < 3) {
    return kEpsilon * static_cast<double>(std::max(RowsOf(a), ColumnsOf(a)));
  }
  const auto given = site.Number(2).As<double>();
  return given > 0 && given < 1 ? given : kEpsilon / 2;
}

// The operands are `a` and `b` in double precision, and perhaps the number `rcond`.
absl::StatusOr<Values> LowerLstsq(CallSite& site) {
  const Value a = site.Operand(0);
  const Value b = site.Operand(1);
  TW_RETURN_IF_ERROR(CheckMatrices(site, a));
  TW_ASSIGN_OR_RETURN(const Value sides, RightHandSides(site, a, b));
  TW_ASSIGN_OR_RETURN(const System system, Shortened(site, {a, sides}));
  TW_ASSIGN_OR_RETURN(const Spectrum svd,
                      Svd(site, system.a, SingularVectors::kReduced, Infinities::kRefused));

  const DType dtype = site.DTypeOf(a);
  const Value s = Reshaped(site, svd.values, BatchOf(a, {svd.values.shape.back(), 1}));
  const Value cutoff = site.Apply("multiply", {Block(site, s, {0, 1}, {0, 1}),
                                               site.Constant(DType::kFloat64, CutoffOf(site, a))});
  const Value counts = site.Apply("greater", {s, cutoff});
  // U^H b and V c are written as adjoints of products, so that only small operands are conjugated.
  TW_ASSIGN_OR_RETURN(const Value along, MatMul(site, Adjoint(site, system.b), svd.vectors));
  const Value s_row = Transposed(site, site.Cast(s, dtype));
  const Value weights = site.Apply(
      "where",
      {Transposed(site, counts), site.Apply("divide", {along, s_row}), site.Constant(dtype, 0)});
  TW_ASSIGN_OR_RETURN(Value x, MatMul(site, weights, svd.right_vectors));
  x = Adjoint(site, x);

  TW_ASSIGN_OR_RETURN(const Value fitted, MatMul(site, a, x));
  const Value miss = site.Apply("abs", {site.Apply("subtract", {sides, fitted})});
  const auto down_columns = [&](const Value& terms) {
    return site.Sum(terms, AxisSet().set(terms.shape.size() - 2));
  };
  const Value residuals = down_columns(site.Apply("multiply", {miss, miss}));
  const Value rank = down_columns(site.Cast(counts, DType::kInt32));
  return Values{b.shape.size() == 1 ? Reshaped(site, x, BatchOf(x, {RowsOf(x)})) : x,
                Reshaped(site, residuals, BatchOf(x, {ColumnsOf(x)})),
                Reshaped(site, rank, BatchOf(a)), svd.values};
}

}  // namespace
}  // namespace matrices

std::span<const Intrinsic> DecompositionIntrinsics() {
  static constexpr auto kIntrinsics = std::to_array<Intrinsic>({
      {"qr", &matrices::LowerQr},
      {"eigh", &matrices::LowerEigh},
      {"eigvalsh", &matrices::LowerEigh},
      {"eig", &matrices::LowerEig},
      {"eigvals", &matrices::LowerEig},
      {"svd", &matrices::LowerSvd},
      {"svdvals", &matrices::LowerSvd},
      {"lstsq", &matrices::LowerLstsq},
  });
  return kIntrinsics;
}

}  // namespace tensorwire::plan
