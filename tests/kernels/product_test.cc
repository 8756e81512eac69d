// Matrix products, by folds and by each backend's BLAS.

#include <array>
#include <limits>
#include <string>
#include <vector>

#include "core/layout.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/library/openblas.h"
#include "kernels/run.h"
#include "tests/kernels/on_each_backend.h"
#include "tests/kernels/sums_of_products.h"

namespace tensorwire::testing {
namespace {

// The size of the CPU's tiles depends on the threads, which the first load decides.
const cpu::OpenBlas& OpenBlasOnTwoThreads() { return *cpu::OpenBlas::Load(2).value(); }

class Products : public OnEachBackend {
 protected:
  static void SetUpTestSuite() { OpenBlasOnTwoThreads(); }

  void ExpectProduct(const TensorView& a, const TensorView& b, Random& random) {
    SCOPED_TRACE(Describe(a) + " @ " + Describe(b));
    const Tensor result = Evaluate("a @ b", {{"a", a}, {"b", b}});
    ASSERT_TRUE(Same(Evaluate("a @ b", {{"a", a}, {"b", b}}), result));

    // As batches of matrices, over (batch..., rows, columns).
    Shape left = a.shape();
    Shape right = b.shape();
    if (left.size() == 1) left.insert(left.begin(), 1);
    if (right.size() == 1) right.push_back(1);
    const std::int64_t depth = left.back();
    Strides left_strides = RowMajorStrides(left);
    Strides right_strides = RowMajorStrides(right);
    left.back() = right[right.size() - 2] = 1;
    const Shape whole = BroadcastShapes(left, right).value();
    left_strides = BroadcastStrides(left, left_strides, whole);
    right_strides = BroadcastStrides(right, right_strides, whole);

    Shape shape = whole;
    if (a.shape().size() == 1) shape.erase(shape.end() - 2);
    if (b.shape().size() == 1) shape.pop_back();
    ASSERT_EQ(result.shape(), shape);
    ASSERT_EQ(result.dtype(), a.dtype());
    const Tensor x = Tensor::CopyOf(a).value();
    const Tensor y = Tensor::CopyOf(b).value();
    for (const std::int64_t place : PlacesToCheck(result.size(), 100, random)) {
      const Odometer at(whole, place);
      ExactSum sum(x, y);
      for (std::int64_t k = 0; k < depth; ++k) {
        sum.Add(at.Offset(left_strides) + k, at.Offset(right_strides) + k * right.back());
      }
      ASSERT_TRUE(sum.IsAt(result, place));
    }
  }

  bool IsOnGpu() const { return std::string_view(GetParam()) == "cuda"; }
};
TW_ON_EACH_BACKEND(Products);

TEST_P(Products, OfEveryShapeDTypeAndLayoutAreWithinTheirBoundAndRepeat) {
  const std::vector<std::array<Shape, 2>> shapes = {
      {{{1, 1}, {1, 1}}},
      {{{300}, {300}}},
      {{{70, 300}, {300}}},
      {{{40}, {3, 40, 9}}},
      {{{3, 4}, {4, 5}}},
      {{{150, 1}, {1, 120}}},
      {{{33, 47}, {47, 29}}},
      {{{70, 65}, {65, 67}}},
      {{{700, 3, 3}, {700, 3, 3}}},
      {{{5, 20, 17}, {17, 19}}},
      {{{20, 17}, {5, 17, 19}}},
      {{{3, 1, 14, 13}, {1, 5, 13, 11}}},
      {{{30, 1, 25}, {25, 26}}},
      {{{26, 25}, {2, 15, 25, 1}}},
      {{{2, 1, 2, 1, 2, 1, 2, 3}, {2, 1, 2, 1, 2, 3, 2}}},
      {{{0, 4}, {4, 5}}},
      {{{3, 0}, {0, 5}}},
      {{{0, 40, 40}, {40, 40}}},
  };
  // Each compiles a kernel for a GPU, so only the dtypes that BLAS takes meet every shape.
  const std::span<const DType> dtypes = AllDTypes();
  helpers_.ParallelFor(std::ssize(shapes) * std::ssize(dtypes), [&](std::int64_t seed) {
    const DType dtype = dtypes[seed % dtypes.size()];
    const std::size_t index = seed / dtypes.size();
    if (KindOf(dtype) < DTypeKind::kFloat && (seed + index) % 4 != 0) return;
    Random random(seed);
    const Strided a = RandomOperand(dtype, shapes[index][0], random);
    const Strided b = RandomOperand(dtype, shapes[index][1], random);
    ExpectProduct(a.view, b.view, random);
  });
}

TEST_P(Products, ReadOperandsThatOverlapThemselvesOrEachOther) {
  Random random(1);
  for (const DType dtype :
       {DType::kBFloat16, DType::kFloat32, DType::kFloat64, DType::kComplex64}) {
    const Tensor storage = RandomTensor(dtype, {16'000}, -1, 1, 2);
    const auto view = [&](Shape shape, Strides strides) {
      return TensorView(dtype, storage.bytes().data(), std::move(shape), std::move(strides));
    };
    ExpectProduct(view({70, 80}, {1, 1}), view({80, 70}, {3, 2}), random);
    ExpectProduct(view({70, 80}, {0, 1}), view({80, 70}, {1, 0}), random);
    ExpectProduct(view({9, 30, 30}, {7, 30, 1}), view({9, 30, 30}, {1, 1, 40}), random);
    ExpectProduct(view({9, 30, 30}, {30, 270, 1}), view({9, 30, 30}, {31, 1, 40}), random);
  }
}

// The CPU has loops of its own for these. Each length leaves them a remainder.
TEST_P(Products, OfContiguousMatricesWithVectorsAreRight) {
  Random random(2);
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const auto& [a, b] : std::vector<std::array<Shape, 2>>{{{{150'001}, {150'001}}},
                                                                {{{2, 3, 301}, {2, 1, 301, 1}}},
                                                                {{{27}, {27, 1100}}},
                                                                {{{2003}, {2003, 70}}}}) {
      ExpectProduct(RandomTensor(dtype, a, 0, 1, 1), RandomTensor(dtype, b, 0, 1, 2), random);
    }
  }
  EXPECT_EQ(Number("x @ x", {{"x", Evaluate("full(150001, 3, float32)")}}), 9 * 150'001);
}

// All sums are small integers, so they are exact. A wrong element would change the result's product
// with a vector, which folds work out.
TEST_P(Products, ThatAreCutIntoTilesAreExact) {
  const std::string operands = R"(
      i = reshape(arange(n * k), (n, k))
      r = i * i * 2654435761 >> 17 & 15
      a = int8(r == 0) - int8(r == 1)
      b = (int8(r == 2) - int8(r == 1)).T
      v = arange(n) % 1009 + 1.0
  )";
  const auto error = [&](const std::string& formula, std::int64_t depth) {
    return Number(operands + formula,
                  {{"n", IsOnGpu() ? 8300 : 1030}, {"k", IsOnGpu() ? 64 * depth : depth}});
  };
  EXPECT_EQ(error("max(abs(float32(a) @ float32(b) @ v - a @ (b @ v)))", 900), 0);
  EXPECT_EQ(error("max(abs(complex64(a) @ (complex64(b) * 1j) @ v - 1j * (a @ (b @ v))))", 230), 0);
  EXPECT_EQ(error("x = float64(a); max(abs(x @ x.T @ v - a @ (v @ a)))", 900), 0);
  EXPECT_EQ(error("max(abs(float16(a) @ float16(b) - float16(float32(a) @ float32(b))))", 1100), 0);
}

TEST_P(Products, OfAMatrixWithItsTransposeAreRight) {
  for (const DType dtype : {DType::kFloat32, DType::kComplex128}) {
    const Tensor x = RandomTensor(dtype, {2, 90, 70}, -1, 1, 3);
    for (const char* order : {"x @ t - x @ (t + 0)", "t @ x - (t + 0) @ x"}) {
      const std::string program = absl::StrFormat("t = x.transpose(0, 2, 1); max(abs(%s))", order);
      EXPECT_LE(Number(program, {{"x", x}}), 90 * 90 * UnitRoundoff(dtype)) << order;
    }
  }
}

// In 16 bits a sum of ones would stop growing, and in TF32 the last bits here would be lost.
TEST_P(Products, KeepTheirPrecisionUnlessAskedNotTo) {
  const std::vector<double> all_equal(4, 8192);
  ExpectAll({
      {"x = full((2, 8192), 1, float16); x @ x.T", {2, 2}, all_equal},
      {"x = full((2, 8192), 1, bfloat16); x @ x.T", {2, 2}, all_equal},
      {"x = full(8192, 1, bfloat16); x @ x", {}, {8192}},
      {"x = full(4, 300, float16); x @ (x * (-1)**int8(arange(4)))", {}, {0}},
  });
  const std::string operands =
      "x = full((256, 256), 1 + 2.0**-20, float32); i = arange(256); y = float32(i[:, None] == i);";
  EXPECT_EQ(Number(operands + "max(abs(x @ y - x))"), 0);
  EXPECT_LE(Number(operands + "max(abs(matmul(x, y, tf32=true) - x))"), 0x1p-10);
}

TEST_P(Products, KeepWhatIsNotFiniteToItsRowOrColumn) {
  for (const char* dtype : {"bfloat16", "float32", "float64"}) {
    for (const int n : {5, 90}) {
      const std::string program = absl::StrFormat(
          "a = full((n, n), 1, %s); b = a; a[1, 2] = inf; b[2, 3] = 0; b[0, 4] = nan; c = a @ b;"
          "stack((sum(isnan(c)), sum(c == inf), isnan(c[1, 3]), all(isnan(c[:, 4]))))",
          dtype);
      ExpectAll({{program, {4}, {n + 1.0, n - 2.0, 1, 1}}}, {{"n", n}});
    }
  }
}

TEST_P(Products, AreWrittenAsInPython) {
  const std::vector<double> a = {1, 2, 3, 4};
  const std::vector<std::int32_t> v = {1, -1};
  ExpectAll({{"a @ a", {2, 2}, {7, 10, 15, 22}},
             {"matmul(a, v)", {2}, {-1, -1}},
             {"v @ a @ v", {}, {0}},
             {"1 + a @ v * 2", {2}, {-1, -1}},
             {"a * a @ v", {2}, {-3, -7}},
             {"a @ a**2", {2, 2}, {19, 36, 39, 76}},
             {"a @= a.T; a", {2, 2}, {5, 11, 11, 25}},
             {"a[0] @= a; a", {2, 2}, {7, 10, 3, 4}},
             {"matmul = a; matmul(matmul, v)", {2}, {-1, -1}}},
            {{"a", TensorView(a.data(), {2, 2})}, {"v", TensorView(v.data(), {2})}});
  EXPECT_EQ(Evaluate("full(3, 1, int8) @ full(3, 1, uint8)").dtype(), DType::kInt16);
  EXPECT_EQ(Evaluate("full(3, 1, int32) @ full(3, 1, float32)").dtype(), DType::kFloat64);
}

TEST(ProductPlans, RefuseOperandsThatDoNotFit) {
  const Tensor a = Tensor::Allocate(DType::kFloat32, {2, 3, 4}).value();
  for (const auto& [program, message] : std::vector<std::array<std::string, 2>>{
           {"a @ a", "column 3: the operands of matmul have shapes"},
           {"a @ a[0, :, 0]", "inner extents 4 and 3 differ"},
           {"a @ 2", "each needs a dimension"},
           {"a @ a.T.transpose(1, 0, 2)", "batches do not broadcast"},
           {"a @= a[0].T; a", "cannot take in place"},
           {"matmul(a, a, tf32=1)", "tf32 must be the literal"},
           {"x = full((2**30, 2**30), 1, int8); x @ x", ""},
           {"x = full((2**40, 2), 1.0); x @ x.T", ""}}) {
    EXPECT_TRUE(IsInvalid(LowerLocal(program, {{"a", a}}), message)) << program;
  }
}

TEST(ProductPlans, ReadInPlaceAndFuse) {
  const Tensor a = Tensor::Allocate(DType::kFloat32, {4, 200, 200}).value();
  const Tensor v = Tensor::Allocate(DType::kFloat32, {200}).value();
  for (const auto& [program, steps] :
       std::vector<std::array<std::string, 2>>{{"a[0].T @ a[1]", "gemm"},
                                               {"a[0, 3:90, 1:] @ a[1, ::2, 1:].T", "gemm"},
                                               {"a[:, None] @ a.transpose(0, 2, 1)", "gemm"},
                                               {"a[:, :1] @ a[0]", "gemm"},
                                               {"a[0, :, ::2] @ a[1, :100]", "stage gemm"},
                                               {"tanh(exp(2 * a) @ a + v)", "stage gemm stage"},
                                               {"x = 2 * a[0]; x.T @ x", "stage gemm"},
                                               {"2 * (exp(a[0]) @ v) + 1", "stage"},
                                               {"sqrt(v @ v), v @ exp(v), max(v)", "stage"},
                                               {"tanh(a[0, :, :1] @ a[1, :1]) + v", "stage"},
                                               {"a[0, :8, :8] @ a[1, :8, :8]", "stage"},
                                               {"int32(a) @ int32(a)", "stage"}}) {
    EXPECT_EQ(StepsOf(program, {{"a", a}, {"v", v}}), steps) << program;
  }
}

TEST(CpuProducts, HaveTheSameBitsHoweverTheyAreCutAndWhoeverElseIsRunning) {
  OpenBlasOnTwoThreads();
  const std::unique_ptr<Backend> backend = cpu::NewBackend({.threads = 2});
  Tensor a = RandomTensor(DType::kFloat32, {1030, 901}, -1, 1, 4);
  const plan::Plan plan = LowerLocal("a[:, 1:] @ a[:, :-1].T", {{"a", a}}).value().plan;
  const plan::Step& step = plan.steps.at(0);
  const std::unique_ptr<Kernel> routine = KernelFor(*backend, step).value();
  const std::array shares = {1.0, 0.0, 0.4};
  std::vector<Tensor> results;
  results.reserve(shares.size());
  for (std::size_t i = 0; i < shares.size(); ++i) {
    results.push_back(Tensor::Allocate(DType::kFloat32, {1030, 1030}).value());
  }
  std::array<int, shares.size()> launches = {};
  ThreadPool("test", 2).ParallelFor(shares.size(), [&](std::int64_t i) {
    const auto stream = backend->NewStream(Backend::Priority::kNormal).value();
    const std::array buffers = {a.bytes().data(), results[i].bytes().data()};
    for (StageProgress progress; !progress.done(); ++launches[i]) {
      const Part part{&progress, progress.share() + shares[i]};
      ASSERT_TRUE(IsOk(LaunchStep(*stream, routine.get(), step, buffers, part)));
    }
  });
  EXPECT_EQ(launches, (std::array{1, 8, 3}));
  EXPECT_TRUE(Same(results[1], results[0]));
  EXPECT_TRUE(Same(results[2], results[0]));
}

TEST(OpenBlas, HasOurThreadsAndSoundKernels) {
  const cpu::OpenBlas& blas = OpenBlasOnTwoThreads();
  EXPECT_EQ(blas.Find<int()>("openblas_get_num_threads").value()(), 2);
  EXPECT_TRUE(Fails(blas.Find<void()>("nothing_"), absl::StatusCode::kUnimplemented, "nothing_"));
#ifdef __x86_64__
  const std::string kernels = blas.Find<const char*()>("openblas_get_corename").value()();
  EXPECT_NE(kernels, "Prescott");
  EXPECT_NE(kernels, "Cooperlake");
#endif
}

}  // namespace
}  // namespace tensorwire::testing
