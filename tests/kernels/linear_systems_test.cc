// solve, solve_triangular, inv, det, slogdet and cholesky.

#include <cmath>
#include <limits>
#include <utility>

#include <absl/strings/str_format.h>

#include "tests/kernels/matrix_reference.h"

namespace tensorwire::testing {
namespace {

class LinearSystems : public LinearAlgebraTest {
 protected:
  static void ExpectSolves(const Matrix& a, const Matrix& x, const Matrix& b, DType dtype) {
    EXPECT_LE(Distance({a, x}, {b}), Bound(dtype, a.rows) * a.Norm() * x.Norm());
  }

  // Its Hermitian part is positive definite, and its triangles are well conditioned.
  Tensor Dominant(DType dtype, const MatrixSize& size) {
    return Evaluate(RowAndColumn() + "where(i == j, a + 2 * n, a)",
                    {{"a", Random(dtype, size.Of(size.n, size.n))}, {"n", size.n}});
  }
};
TW_ON_EACH_BACKEND(LinearSystems);

TEST_P(LinearSystems, SolutionsAndInversesHaveSmallResiduals) {
  ForEachSize([&](DType dtype, const MatrixSize& size) {
    const Tensor a = Random(dtype, size.Of(size.n, size.n));
    const Tensor b = Random(dtype, size.Of(size.n, 3));
    TW_ASSERT_OK_AND_ASSIGN(const auto x, Try("solve(a, b), inv(a)", {{"a", a}, {"b", b}}));
    ASSERT_EQ(x[0].shape(), b.shape());
    ASSERT_EQ(x[1].shape(), a.shape());
    EXPECT_EQ(x[0].dtype(), dtype);
    for (std::int64_t i = 0; i < size.count(); ++i) {
      ExpectSolves(Matrix::In(a, i), Matrix::In(x[0], i), Matrix::In(b, i), dtype);
      ExpectSolves(Matrix::In(a, i), Matrix::In(x[1], i), Matrix::Identity(size.n), dtype);
    }
  });
}

TEST_P(LinearSystems, LargeMatricesAreSolvedInBlocks) {
  const Tensor a = Random(DType::kFloat64, {2, 520, 520});
  const Tensor b = Random(DType::kFloat64, {2, 520, 1});
  const Tensor x = Evaluate("solve(a, b)", {{"a", a}, {"b", b}});
  ExpectSolves(Matrix::In(a, 1), Matrix::In(x, 1), Matrix::In(b, 1), DType::kFloat64);
}

TEST_P(LinearSystems, BatchesBroadcast) {
  for (const std::int64_t n : {3, 10}) {
    const Tensor a = Random(DType::kFloat64, {3, 1, n, n});
    const Tensor b = Random(DType::kFloat64, {2, 1, 4, n, 2});
    const Tensor v = Random(DType::kFloat64, {n});
    TW_ASSERT_OK_AND_ASSIGN(const auto x,
                            Try("solve(a, b), solve(a, v), solve(a, v[:, None])[..., 0]",
                                {{"a", a}, {"b", b}, {"v", v}}));
    ASSERT_EQ(x[0].shape(), (Shape{2, 3, 4, n, 2}));
    for (int i = 0; i < 24; ++i) {
      ExpectSolves(Matrix::In(a, i / 4 % 3), Matrix::In(x[0], i), Matrix::In(b, i / 12 * 4 + i % 4),
                   DType::kFloat64);
    }
    EXPECT_EQ(x[1].shape(), (Shape{3, 1, n}));
    EXPECT_TRUE(Same(x[1], x[2]));
  }
}

TEST_P(LinearSystems, TriangularSolvesReadOneTriangle) {
  int variant = 0;
  ForEachSize([&](DType dtype, const MatrixSize& size) {
    for (const int trans : {0, 1, 2}) {
      const bool lower = ++variant % 2 == 0;
      const bool unit = variant / 2 % 2 == 0;
      const std::int64_t n = size.n;
      const Tensor b = Random(dtype, size.Of(n, variant / 4 % 2 == 0 ? 1 : 3));
      const std::string program =
          RowAndColumn() +
          absl::StrFormat(
              "a = a / n; read = i %s%s j; "
              "solve_triangular(where(read, a, nan), b, %d, %s, unit_diagonal=%s), "
              "where(read, a, i == j)",
              lower ? ">" : "<", unit ? "" : "=", trans, lower ? "true" : "false",
              unit ? "true" : "false");
      TW_ASSERT_OK_AND_ASSIGN(const auto got,
                              Try(program, {{"a", Dominant(dtype, size)}, {"b", b}, {"n", n}}));
      for (std::int64_t k = 0; k < size.count(); ++k) {
        const Matrix a = Matrix::In(got[1], k);
        const Matrix transposed = Matrix::Of(n, n, [&](auto i, auto j) { return a(j, i); });
        ExpectSolves(trans == 0   ? a
                     : trans == 1 ? transposed
                                  : a.Adjoint(),
                     Matrix::In(got[0], k), Matrix::In(b, k), dtype);
      }
    }
  });
}

TEST_P(LinearSystems, CholeskyFactorsReadOneTriangle) {
  ForEachSize([&](DType dtype, const MatrixSize& size) {
    const std::int64_t n = size.n;
    const Tensor a = Dominant(dtype, size);
    TW_ASSERT_OK_AND_ASSIGN(const auto got,
                            Try(RowAndColumn() + "cholesky(where(i >= j, a, nan)), "
                                                 "cholesky(where(i <= j, a, nan), upper=true)",
                                {{"a", a}, {"n", n}}));
    for (std::int64_t k = 0; k < 2 * size.count(); ++k) {
      const auto as_lower = [&](const Tensor& batch) {
        return k % 2 == 0 ? Matrix::In(batch, k / 2) : Matrix::In(batch, k / 2).Adjoint();
      };
      const Matrix given = as_lower(a);
      const Matrix whole = Matrix::Of(n, n, [&](auto i, auto j) {
        return i == j ? given(i, i).real() : i > j ? given(i, j) : std::conj(given(j, i));
      });
      const Matrix l = as_lower(got[k % 2]);
      EXPECT_LE(Distance({l, l.Adjoint()}, {whole}), Bound(dtype, n) * whole.Norm());
      EXPECT_EQ(Matrix::Of(n, n, [&](auto i, auto j) { return i < j ? l(i, j) : 0; }).Norm(), 0);
    }
  });
}

Precise DeterminantOf(Matrix a) {
  const std::int64_t n = a.rows;
  Precise product = 1;
  for (std::int64_t j = 0; j < n; ++j) {
    std::int64_t best = j;
    for (std::int64_t i = j; i < n; ++i)
      best = std::norm(a(i, j)) > std::norm(a(best, j)) ? i : best;
    for (std::int64_t c = 0; c < n; ++c) std::swap(a.elements[j * n + c], a.elements[best * n + c]);
    product *= best == j ? a(j, j) : -a(j, j);
    for (std::int64_t i = j + 1; i < n; ++i) {
      const Precise multiplier = a(i, j) / a(j, j);
      for (std::int64_t c = j; c < n; ++c) a.elements[i * n + c] -= multiplier * a(j, c);
    }
  }
  return product;
}

TEST_P(LinearSystems, DeterminantsMatchAHigherPrecision) {
  ForEachSize([&](DType dtype, const MatrixSize& size) {
    const Tensor a = Evaluate("a[..., ::-1, :] / n", {{"a", Dominant(dtype, size)}, {"n", size.n}});
    TW_ASSERT_OK_AND_ASSIGN(const auto got, Try("s, l = slogdet(a); det(a), s, l", {{"a", a}}));
    ASSERT_EQ(got[0].shape(), size.batch);
    EXPECT_EQ(got[2].dtype(), IsSingle(dtype) ? DType::kFloat32 : DType::kFloat64);
    for (std::int64_t i = 0; i < size.count(); ++i) {
      const Precise want = DeterminantOf(Matrix::In(a, i));
      const long double bound = Bound(dtype, size.n);
      EXPECT_LE(std::abs(PreciseAt(got[0], i) / want - 1.0L), bound);
      EXPECT_LE(std::abs(PreciseAt(got[1], i) - want / std::abs(want)), bound);
      EXPECT_LE(std::abs(PreciseAt(got[2], i) - std::log(std::abs(want))), bound);
    }
  });
}

TEST_P(LinearSystems, DeterminantsOverflowOnlyIfTheyAreOutOfRange) {
  const std::string diagonal =
      "n = 4; " + RowAndColumn() + "a = (i == j) * 2.0**where(i < 2, 900, k); ";
  EXPECT_EQ(Number(diagonal + "det(a)", {{"k", -900}}), 1);
  EXPECT_EQ(Number(diagonal + "det(a)", {{"k", 900}}), std::numeric_limits<double>::infinity());
  EXPECT_NEAR(Number(diagonal + "slogdet(a)[1]", {{"k", 900}}), 3600 * std::log(2), 1e-11);
}

TEST_P(LinearSystems, AnErrorNamesTheFirstMatrixThatFails) {
  for (const DType dtype : {DType::kFloat32, DType::kComplex128}) {
    for (const std::int64_t n : {1, 3, 6, 12}) {
      const Tensor a = Evaluate("a[1, 1:, -1] = 0; a", {{"a", Dominant(dtype, {{2, 3}, n})}});
      const std::vector<Input> inputs = {{"a", a}};
      for (const char* program :
           {"solve(a, a[0, 0])", "inv(a)", "solve_triangular(a, a[0, 0, 0])"}) {
        ExpectRefusal(program, inputs, Reason::kSingularMatrix,
                      "matrix [1, 1] of the batch is singular");
      }
      ExpectRefusal("inv(a[1, 2])", inputs, Reason::kSingularMatrix, "inv: the matrix is singular");
      ExpectRefusal("cholesky(a)", inputs, Reason::kNotPositiveDefinite,
                    "matrix [1, 1] of the batch is not positive definite");
      ExpectRefusal("cholesky(-a[0, 0])", inputs, Reason::kNotPositiveDefinite,
                    "the matrix is not");
      EXPECT_TRUE(IsOk(Try("solve_triangular(a, a, unit_diagonal=true)", inputs)));
      constexpr double kInfinity = std::numeric_limits<double>::infinity();
      ExpectAll({{"abs(det(a)[1, 1:])", {2}, {0, 0}},
                 {"abs(slogdet(a)[0][1, 1:])", {2}, {0, 0}},
                 {"slogdet(a)[1][1, 1:]", {2}, {-kInfinity, -kInfinity}}},
                inputs);
    }
  }
}

TEST_P(LinearSystems, NanSpreadsThroughItsOwnMatrix) {
  for (const std::int64_t n : {3, 6, 12, 70}) {
    const Tensor clean = Dominant(DType::kFloat64, {{3}, n});
    const Tensor a = Evaluate("a[1, 2, 1] = nan; a", {{"a", clean}});
    for (const std::string call :
         {"solve(a, a[0])", "inv(a)", "cholesky(a)", "det(a)[:, None, None]",
          "solve_triangular(a, a[0], lower=true)"}) {
      ExpectAll({{"any(isnan(" + call + "), axis=(1, 2))", {3}, {0, 1, 0}}}, {{"a", a}});
      EXPECT_TRUE(
          Same(Evaluate(call + "[::2]", {{"a", a}}), Evaluate(call + "[::2]", {{"a", clean}})));
    }
    ExpectAll({{"any(isnan(cholesky(a[1])[:3]), axis=1)", {3}, {0, 0, 1}},
               {"a[1, 2, 1] = 0; a[1, 0, 0] = inf; det(a[1]) == inf", {}, {1}}},
              {{"a", a}});
  }
}

// A library then has no pivot to choose, and must still name rows that exist.
TEST_P(LinearSystems, AMatrixMayBeAllNan) {
  for (const std::int64_t n : {12, 70, 600}) {
    ExpectAll(
        {{"all(isnan(inv(full((n, n), nan))))", {}, {1}},
         {"all(isnan(inv(full((3, n, n), nan, float32))))", {}, {1}},
         {"isnan(det(full((2, n, n), nan)))", {2}, {1, 1}},
         {"a = 2. + (arange(n)[:, None] == arange(n)); a[:, 3] = nan; isnan(det(a))", {}, {1}}},
        {{"n", n}});
  }
}

TEST_P(LinearSystems, OnlyANanThatComesFirstExcusesANegativePivot) {
  for (const std::int64_t n : {3, 6, 12}) {
    const Tensor a = Evaluate("a[:, 1, 1] = -1; a", {{"a", Dominant(DType::kComplex64, {{2}, n})}});
    for (const std::string unreached : {"a[:, 2, 0] = nan; ", "a[:, 0, 1] = nan; "}) {
      for (const char* call : {"cholesky(a)", "cholesky(a[0])", "cholesky(a[0].T, upper=true)"}) {
        ExpectRefusal(unreached + call, {{"a", a}}, Reason::kNotPositiveDefinite, "not positive");
      }
    }
    ExpectAll({{"a[:, 1, 0] = nan; isnan(cholesky(a)[:, -1, -1])", {2}, {1, 1}}}, {{"a", a}});
  }
}

TEST_P(LinearSystems, APivotMayBeSubnormalOnTheCpu) {
  if (engine_->backend().info().has_device_memory)
    GTEST_SKIP() << "NVIDIA's libraries promise nothing";
  for (const auto& [dtype, tiny] : {std::pair{"float32", 0x1p-130}, {"complex128", 0x1p-1030}}) {
    const std::string start = absl::StrFormat(
        "i = arange(12); a = %s(where(i[:, None] == i, where(i == 0, tiny, 1), 0));", dtype);
    ExpectAll({{start + "s, l = slogdet(a); abs(l / log(tiny) - 1) < 1e-6", {}, {1}},
               {start + "all(solve(a, a) == (i[:, None] == i))", {}, {1}},
               {start + "all(solve_triangular(a, a) == (i[:, None] == i))", {}, {1}}},
              {{"tiny", tiny}});
  }
}

TEST_P(LinearSystems, TheBoundHoldsAtBothEndsOfItsRange) {
  for (const DType dtype : kMatrixDTypes) {
    const double most = IsSingle(dtype) ? 1e30 : 1e290;
    for (const double scale : {1 / most, most}) {
      for (const std::int64_t n : {3, 40}) {
        const Tensor a = Evaluate("a * s", {{"a", Random(dtype, {n, n})}, {"s", scale}});
        const Tensor b = Random(dtype, {n, 2});
        const Tensor x = Evaluate("solve(a, b)", {{"a", a}, {"b", b}});
        ExpectSolves(Matrix::In(a, 0), Matrix::In(x, 0), Matrix::In(b, 0), dtype);
      }
    }
  }
}

TEST_P(LinearSystems, OperandsMayBeEmpty) {
  ExpectAll({{"solve(full((0, 0), 1.0), full((0, 3), 1.0))", {0, 3}, {}},
             {"solve(full((1, 1), 2.0), full((2, 1, 0), 1.0))", {2, 1, 0}, {}},
             {"solve(full((2, 2), 0.0), full((0, 2, 1), 1.0))", {0, 2, 1}, {}},
             {"solve_triangular(full((3, 0, 0), 1.0), full(0, 1.0))", {3, 0}, {}},
             {"inv(full((0, 3, 3), 0.0))", {0, 3, 3}, {}},
             {"inv(full((2**40, 0, 0), 0.0))", {std::int64_t{1} << 40, 0, 0}, {}},
             {"cholesky(full((2, 0, 0), 0.0))", {2, 0, 0}, {}},
             {"det(full((2, 0, 0), 0.0))", {2}, {1, 1}},
             {"det(full((0, 2, 2), 0.0))", {0}, {}},
             {"s, l = slogdet(full((0, 0), 0.0)); stack((s, l))", {2}, {1, 0}}});
}

TEST_P(LinearSystems, DTypesAreNumPys) {
  const auto dtype_of = [&](const std::string& call) {
    return Evaluate("a = full((1, 1), 1); " + call).dtype();
  };
  EXPECT_EQ(dtype_of("inv(int8(a))"), DType::kFloat64);
  EXPECT_EQ(dtype_of("det(bool(a))"), DType::kFloat64);
  EXPECT_EQ(dtype_of("solve(float32(a), int8(a))"), DType::kFloat64);
  EXPECT_EQ(dtype_of("solve(float32(a), complex64(a))"), DType::kComplex64);
  EXPECT_EQ(dtype_of("solve(float64(a), complex64(a))"), DType::kComplex128);
  EXPECT_EQ(dtype_of("eigvals(float32(a))"), DType::kComplex64);
  EXPECT_EQ(dtype_of("eigvalsh(complex64(a))"), DType::kFloat32);
  EXPECT_EQ(dtype_of("lstsq(float32(a), float32(a))[0]"), DType::kFloat32);
  EXPECT_EQ(dtype_of("lstsq(a, a)[2]"), DType::kInt32);
}

TEST_P(LinearSystems, WrongOperandsAreNamed) {
  for (const auto& [program, text] : std::vector<std::pair<std::string, std::string>>{
           {"inv(2.0)", "inv needs a square matrix or a batch of them, not shape []"},
           {"det(full((2, 3), 1))", "not shape [2, 3]"},
           {"qr(full(3, 1))", "qr needs a matrix or a batch of matrices"},
           {"solve(full((2, 2), 1), full(3, 1))", "a b of shape [2] or [..., 2, k], not [3]"},
           {"lstsq(full((2, 3), 1), 1)", "a b of shape [2] or [..., 2, k], not []"},
           {"solve(full((2, 1, 1), 1), full((3, 1, 1), 1))", "whose batches do not broadcast"},
           {"inv(full((1, 1), 1, float16))", "cast a to float32 first"},
           {"a = full((1, 1), 1); solve_triangular(a, a, 3)", "trans must be"},
           {"qr(full((1, 1), 1), 'raw')", "mode must be one of"},
           {"det(full((50000, 50000), 1))", "the limit is 2**31 - 1"},
           {"svd(full((50000, 1), 1))", "50000 x 50000 elements"},
           {"eigvals(full((20000, 20000), 1))", "the limit is 16384"}}) {
    EXPECT_TRUE(IsInvalid(Try(program), text)) << program;
  }
}

}  // namespace
}  // namespace tensorwire::testing
