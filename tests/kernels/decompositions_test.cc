// qr, eigh, eig, svd and lstsq.

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include <absl/strings/str_format.h>

#include "tests/kernels/matrix_reference.h"

namespace tensorwire::testing {
namespace {

class Decompositions : public LinearAlgebraTest {
 protected:
  static long double BoundFor(const Tensor& a) {
    return Bound(a.dtype(), std::max(a.shape().back(), a.shape().end()[-2]));
  }

  static std::int64_t CountOf(const Tensor& a) {
    return ElementCount({a.shape().begin(), a.shape().end() - 2});
  }

  static void ExpectOrthonormal(const Matrix& q, long double bound) {
    EXPECT_LE(Distance({q.Adjoint(), q}, {Matrix::Identity(q.columns)}), bound);
  }

  static void ExpectSorted(const Tensor& values, auto in_order) {
    for (std::int64_t i = 0; i < values.size(); ++i) {
      if (i % values.shape().back() == 0) continue;
      EXPECT_TRUE(in_order(ValueAt(values, i - 1), ValueAt(values, i)));
    }
  }

  void CheckQr(const Tensor& a) {
    TW_ASSERT_OK_AND_ASSIGN(const auto got, Try("q, r = qr(a); u, t = qr(a, 'complete'); "
                                                "q, r, u, t, qr(a, mode='r')",
                                                {{"a", a}}));
    EXPECT_TRUE(Same(got[1], got[4]));
    for (std::int64_t k = 0; k < CountOf(a); ++k) {
      const Matrix given = Matrix::In(a, k);
      for (const int first : {0, 2}) {
        const Matrix q = Matrix::In(got[first], k);
        const Matrix r = Matrix::In(got[first + 1], k);
        ASSERT_EQ(q.columns, first == 0 ? std::min(given.rows, given.columns) : given.rows);
        EXPECT_LE(Distance({q, r}, {given}), BoundFor(a) * given.Norm());
        ExpectOrthonormal(q, BoundFor(a));
        const auto below = [&](auto i, auto j) { return i > j ? r(i, j) : 0; };
        EXPECT_EQ(Matrix::Of(r.rows, r.columns, below).Norm(), 0);
      }
    }
  }

  void CheckEigh(const Tensor& a, bool upper) {
    const std::int64_t n = a.shape().back();
    const std::string program =
        RowAndColumn() + absl::StrFormat(
                             "a = where(i %s j, a, nan); side = '%s'; "
                             "w, v = eigh(a, side); w, v, eigvalsh(a, UPLO=side)",
                             upper ? "<=" : ">=", upper ? "U" : "L");
    TW_ASSERT_OK_AND_ASSIGN(const auto got, Try(program, {{"a", a}, {"n", n}}));
    ExpectSorted(got[0], std::less_equal());
    for (std::int64_t k = 0; k < CountOf(a); ++k) {
      const Matrix given = Matrix::In(a, k);
      const Matrix whole = Matrix::Of(n, n, [&](auto i, auto j) {
        return i == j             ? given(i, i).real()
               : (i < j) == upper ? given(i, j)
                                  : std::conj(given(j, i));
      });
      const Matrix w = Matrix::Diagonal(got[0], k, n, n);
      const Matrix v = Matrix::In(got[1], k);
      EXPECT_LE(Distance({whole, v}, {v, w}), BoundFor(a) * whole.Norm());
      EXPECT_LE((w - Matrix::Diagonal(got[2], k, n, n)).Norm(), BoundFor(a) * whole.Norm());
      ExpectOrthonormal(v, BoundFor(a));
    }
  }

  void CheckEig(const Tensor& a) {
    const std::int64_t n = a.shape().back();
    TW_ASSERT_OK_AND_ASSIGN(const auto got, Try("w, v = eig(a); w, v, eigvals(a)", {{"a", a}}));
    for (std::int64_t k = 0; k < CountOf(a); ++k) {
      const Matrix given = Matrix::In(a, k);
      const Matrix v = Matrix::In(got[1], k);
      const long double bound = BoundFor(a) * given.Norm();
      EXPECT_LE(Distance({given, v}, {v, Matrix::Diagonal(got[0], k, n, n)}), bound);
      // Single eigenvalues may be ill conditioned, but their sum is not.
      Precise trace = 0;
      Precise sum = 0;
      for (std::int64_t j = 0; j < n; ++j) {
        trace += given(j, j);
        sum += PreciseAt(got[2], k * n + j);
        const Matrix column = Matrix::Of(n, 1, [&](auto i, auto) { return v(i, j); });
        EXPECT_LE(std::abs(column.Norm() - 1), BoundFor(a));
        if (KindOf(a.dtype()) == DTypeKind::kFloat && PreciseAt(got[0], k * n + j).imag() == 0) {
          EXPECT_TRUE(std::ranges::all_of(column.elements, [](auto x) { return x.imag() == 0; }));
        }
      }
      EXPECT_LE(std::abs(sum - trace), bound);
    }
  }

  void CheckSvd(const Tensor& a) {
    TW_ASSERT_OK_AND_ASSIGN(const auto got, Try("u, s, vh = svd(a); t, r, wh = svd(a, false); "
                                                "u, s, vh, t, r, wh, svd(a, compute_uv=false)",
                                                {{"a", a}}));
    for (const int first : {0, 3}) {
      ExpectSorted(got[first + 1], [](double x, double y) { return x >= y && y >= 0; });
      for (std::int64_t k = 0; k < CountOf(a); ++k) {
        const Matrix given = Matrix::In(a, k);
        const Matrix u = Matrix::In(got[first], k);
        const Matrix vh = Matrix::In(got[first + 2], k);
        const Matrix s = Matrix::Diagonal(got[first + 1], k, u.columns, vh.rows);
        const std::int64_t least = std::min(given.rows, given.columns);
        ASSERT_EQ(u.columns, first == 0 ? given.rows : least);
        ASSERT_EQ(vh.rows, first == 0 ? given.columns : least);
        const long double bound = BoundFor(a) * given.Norm();
        EXPECT_LE(Distance({u, s, vh}, {given}), bound);
        EXPECT_LE((s - Matrix::Diagonal(got[6], k, s.rows, s.columns)).Norm(), bound);
        ExpectOrthonormal(u, BoundFor(a));
        ExpectOrthonormal(vh.Adjoint(), BoundFor(a));
      }
    }
  }

  // The residual of a least-squares solution is orthogonal to the columns of `a`.
  void CheckLstsq(const Tensor& a, const Tensor& b, std::int64_t rank) {
    TW_ASSERT_OK_AND_ASSIGN(
        const auto got,
        Try("x, r, rank, s = lstsq(a, b); x, r, rank, s, svdvals(a)", {{"a", a}, {"b", b}}));
    for (std::int64_t k = 0; k < CountOf(got[0]); ++k) {
      const Matrix given = Matrix::In(a, k % CountOf(a));
      const Matrix sides = Matrix::In(b, k % CountOf(b));
      const Matrix x = Matrix::In(got[0], k);
      const Matrix miss = sides - given * x;
      const long double scale = given.Norm() * x.Norm() + sides.Norm();
      EXPECT_LE((given.Adjoint() * miss).Norm(), BoundFor(a) * given.Norm() * scale);
      const Matrix residuals = Matrix::Diagonal(got[1], k, x.columns, x.columns);
      for (std::int64_t j = 0; j < x.columns; ++j) {
        const Matrix column = Matrix::Of(miss.rows, 1, [&](auto i, auto) { return miss(i, j); });
        EXPECT_LE(std::abs(std::sqrt(residuals(j, j)) - column.Norm()), BoundFor(a) * scale);
      }
      EXPECT_EQ(ValueAt(got[2], k % CountOf(a)), rank);
      const auto values = [&](const Tensor& s) {
        return Matrix::Diagonal(s, k % CountOf(a), given.rows, given.columns);
      };
      EXPECT_LE((values(got[3]) - values(got[4])).Norm(), BoundFor(a) * given.Norm());
    }
  }

  void CheckAll(const Tensor& square) {
    CheckQr(square);
    CheckEigh(square, false);
    CheckEig(square);
    CheckSvd(square);
  }

  // Square, tall, very tall and wide.
  void ForEachShape(auto check) {
    ForEachSize([&](DType dtype, const MatrixSize& size) {
      const std::int64_t n = size.n;
      for (const Shape& shape : {size.Of(n, n), size.Of(n, (2 * n + 2) / 3), size.Of(n, n / 6 + 1),
                                 size.Of(n / 2 + 1, n + 1)}) {
        SCOPED_TRACE(ToString(shape));
        check(Random(dtype, shape));
      }
    });
  }
};
TW_ON_EACH_BACKEND(Decompositions);

TEST_P(Decompositions, QrIsWithinItsBounds) {
  ForEachShape([&](const Tensor& a) { CheckQr(a); });
}

TEST_P(Decompositions, EighIsWithinItsBounds) {
  ForEachSize([&](DType dtype, const MatrixSize& size) {
    for (const bool upper : {false, true}) CheckEigh(Random(dtype, size.Of(size.n, size.n)), upper);
  });
}

TEST_P(Decompositions, EigIsWithinItsBounds) {
  ForEachSize([&](DType dtype, const MatrixSize& size) {
    CheckEig(Random(dtype, size.Of(size.n, size.n)));
  });
}

TEST_P(Decompositions, SvdIsWithinItsBounds) {
  ForEachShape([&](const Tensor& a) { CheckSvd(a); });
}

TEST_P(Decompositions, LstsqIsWithinItsBounds) {
  ForEachShape([&](const Tensor& a) {
    Shape shape = a.shape();
    shape.back() = 2;
    CheckLstsq(a, Random(a.dtype(), shape), std::min(a.shape().back(), a.shape().end()[-2]));
  });
  CheckLstsq(Random(DType::kFloat64, {9, 3}), Random(DType::kFloat64, {4, 9, 1}), 3);
  CheckLstsq(Random(DType::kFloat64, {4, 9, 3}), Random(DType::kFloat64, {9, 1}), 3);
}

TEST_P(Decompositions, LargeMatricesAreDoneInBlocks) {
  CheckAll(Random(DType::kComplex64, {160, 160}));
}

TEST_P(Decompositions, MatricesMayBeRankDeficient) {
  for (const DType dtype : {DType::kFloat32, DType::kComplex128}) {
    for (const std::int64_t n : {4, 12, 34}) {
      // Zeros, ones, repeated columns, and a Jordan block.
      const Tensor a =
          Evaluate(RowAndColumn() + "stack((0 * a, 0 * a + 1, a[:, j % 2], i + 1 == j))",
                   {{"a", Random(dtype, {n, n})}, {"n", n}});
      CheckAll(a);
      CheckLstsq(Evaluate("a[2]", {{"a", a}}), Random(dtype, {n, 1}), 2);
      CheckLstsq(Evaluate("a[1, :, :2]", {{"a", a}}), Random(dtype, {n, 1}), 1);
      CheckLstsq(Evaluate("a[0]", {{"a", a}}), Random(dtype, {n, 1}), 0);
    }
  }
}

TEST_P(Decompositions, EighSurvivesColumnsWhoseSquaresUnderflow) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kComplex64}) {
    const double tiny = dtype == DType::kFloat64 ? 3e-162 : 4e-23;
    for (const std::int64_t n : {12, 32, 34, 100}) {
      // Ones, another constant, two blocks of ones, and a diagonal with little beside it.
      const Tensor a = Evaluate(RowAndColumn() +
                                    "stack((0 * a + 1, 0 * a + 0.3, (2 * i < n) == (2 * j < n), "
                                    "where(i == j, a, a * tiny)))",
                                {{"a", Random(dtype, {n, n})}, {"n", n}, {"tiny", tiny}}, dtype);
      SCOPED_TRACE(absl::StrFormat("%s %d", NameOf(dtype), n));
      CheckEigh(a, false);
      for (const std::int64_t k : {1, 2, 3})
        CheckEigh(Evaluate("a[k]", {{"a", a}, {"k", k}}), false);
    }
  }
}

// The shift is 2^-41 here.
TEST_P(Decompositions, EighTakesItsShiftOutAgain) {
  EXPECT_LE(Number("i = arange(40.); max(abs(eigvalsh(where(i[:, None] == i, 39 - i, 0)) - i))"),
            0x1p-44);
}

TEST_P(Decompositions, LstsqGivesTheShortestSolution) {
  const std::string ones = "x, r, rank, s = lstsq(full((4, 2), 1), arange(4) * 4); ";
  const std::string graded =
      "n = 2; " + RowAndColumn() + "a = (i == j) * 0.001**i; b = full(2, 1); ";
  ExpectAll({{ones + "round(x * 1e9) / 1e9", {2}, {3, 3}},
             {ones + "round(r * 1e9) / 1e9", {1}, {80}},
             {graded + "round(lstsq(a, b)[0])", {2}, {1, 1000}},
             {graded + "round(lstsq(a, b, -1)[0])", {2}, {1, 1000}},
             {graded + "round(lstsq(a, b, rcond=0.01)[0])", {2}, {1, 0}}});
}

TEST_P(Decompositions, ElementsMayBeHugeOrTiny) {
  for (const auto& [dtype, scale] : {std::pair{DType::kFloat32, 1e30},
                                     {DType::kComplex64, 1e-30},
                                     {DType::kFloat64, 1e-290},
                                     {DType::kComplex128, 1e300}}) {
    for (const Shape& shape : {Shape{2, 3, 3}, Shape{20, 20}}) {
      SCOPED_TRACE(std::string(NameOf(dtype)) + ToString(shape));
      CheckAll(Evaluate("a * s", {{"a", Random(dtype, shape)}, {"s", scale}}));
    }
  }
}

TEST_P(Decompositions, NoIterationSeesNanOrInfinity) {
  for (const DType dtype : {DType::kFloat64, DType::kComplex64}) {
    for (const std::int64_t n : {3, 40}) {
      const Tensor clean = Random(dtype, {3, n, n});
      const Tensor with_nan = Evaluate("a[1, 2, 0] = nan; a", {{"a", clean}});
      const Tensor with_inf = Evaluate("a[1, 2, 0] = -inf; a", {{"a", clean}});
      for (const std::string call : {"eigh(a)[1]", "eigvalsh(a)[:, None]", "svd(a)[0]", "svd(a)[2]",
                                     "svdvals(a)[:, None]"}) {
        ExpectRefusal(call, {{"a", with_nan}}, Reason::kNotConverged,
                      "matrix [1] of the batch has a NaN");
        ExpectAll({{"mean(isnan(" + call + "), axis=(1, 2))", {3}, {0, 1, 0}}}, {{"a", with_inf}});
      }
      for (const Tensor* a : {&with_nan, &with_inf}) {
        for (const char* call :
             {"eig(a)", "eigvals(a)", "lstsq(a, a[0])", "lstsq(a[..., :1], a[0, 0])"}) {
          ExpectRefusal(call, {{"a", *a}}, Reason::kNotConverged,
                        "matrix [1] of the batch has a NaN or an infinity");
        }
        ExpectAll({{"all(isfinite(qr(a)[1]), axis=(1, 2))", {3}, {1, 0, 1}},
                   {"all(isfinite(lstsq(a[0], a[1, :, :2])[0]), axis=0)", {2}, {0, 1}}},
                  {{"a", *a}});
      }
    }
  }
}

TEST_P(Decompositions, OperandsMayBeEmpty) {
  const std::string tall = "a = full((2, 0), 1.0); ";
  ExpectAll({{tall + "qr(a)[0]", {2, 0}, {}},
             {tall + "qr(a, 'complete')[0]", {2, 2}, {1, 0, 0, 1}},
             {tall + "qr(a.T)[1]", {0, 2}, {}},
             {tall + "svd(a)[0]", {2, 2}, {1, 0, 0, 1}},
             {tall + "svd(a.T)[2]", {2, 2}, {1, 0, 0, 1}},
             {tall + "svd(a, false)[0]", {2, 0}, {}},
             {tall + "svdvals(a)", {0}, {}},
             {tall + "lstsq(a, full(2, 3))[0]", {0}, {}},
             {tall + "lstsq(a, full(2, 3))[1]", {1}, {18}},
             {tall + "lstsq(a, full(2, 3))[2]", {}, {0}},
             {tall + "lstsq(a.T, full(0, 3))[0]", {2}, {0, 0}},
             {tall + "lstsq(full((2, 1), 1), a)[0]", {1, 0}, {}},
             {"eigh(full((0, 3, 3), 1))[1]", {0, 3, 3}, {}},
             {"eigvalsh(full((2, 0, 0), 1))", {2, 0}, {}},
             {"eig(full((0, 0), 1))[1].real", {0, 0}, {}},
             {"eig(full((0, 2, 2), 1))[1].real", {0, 2, 2}, {}},
             {"svd(full((0, 2, 3), 1))[2]", {0, 3, 3}, {}}});
}

}  // namespace
}  // namespace tensorwire::testing
