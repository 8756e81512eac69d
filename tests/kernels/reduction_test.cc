#include <cmath>
#include <complex>
#include <limits>
#include <numeric>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "kernels/cpu/cpu_backend.h"
#include "tests/kernels/on_each_backend.h"
#include "tests/support/model.h"
#include "tests/support/naive.h"

namespace tensorwire::testing {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

class Reductions : public OnEachBackend {
 protected:
  // Within an ULP. Sums that cancel, and logarithms near 0, count ULP at 1.
  void ExpectAsModel(const std::string& name, const TensorView& x, const Shape& axes) {
    const std::string program =
        absl::StrFormat("%s(x, axis=(%s)%s)", name, absl::StrJoin(axes, ","),
                        name == "cumsum" ? "" : ", keepdims=true");
    const bool cancels = name.ends_with("sum") || name == "mean" || name == "logsumexp";
    const double ulps = name == "logsumexp" || name == "var" || name == "std" ? 2 : 1;
    EXPECT_TRUE(Agrees(Evaluate(program, {{"x", x}}), ReduceModel(name, Model::Of(x), axes), ulps,
                       cancels ? 1 : 0))
        << program << " of " << Describe(x);
  }
};

TW_ON_EACH_BACKEND(Reductions);

TEST_P(Reductions, RandomAxesLayoutsAndDtypesMatchAModel) {
  const std::vector<std::string> names = {"sum", "mean",   "min",    "max", "var",    "std",
                                          "any", "argmin", "argmax", "all", "cumsum", "logsumexp"};
  const std::vector dtypes = {DType::kFloat32, DType::kFloat64, DType::kFloat32, DType::kBFloat16,
                              DType::kInt8,    DType::kUInt16,  DType::kBool};
  helpers_.ParallelFor(144, [&](std::int64_t seed) {
    Random random(seed);
    const std::string& name = names[seed % names.size()];
    Shape shape;
    while (shape.empty() || ElementCount(shape) == 0) shape = RandomShape(random);
    Shape axes;
    for (std::int64_t d = 0; d < std::ssize(shape); ++d) {
      if (random() % 2 == 0) axes.push_back(d);
    }
    if (name == "cumsum") axes = {static_cast<std::int64_t>(random() % shape.size())};
    // An unsigned tensor holds values near 2^16 where a signed one has negatives: too many for exp.
    DType dtype = dtypes[random() % dtypes.size()];
    if (name == "logsumexp" && dtype == DType::kUInt16) dtype = DType::kFloat16;
    ExpectAsModel(name, RandomView(dtype, shape, random).view, axes);
  });
}

// Long enough to be cut into segments, with and without whole vectors.
TEST_P(Reductions, LongWideAndTallFoldsMatchAModel) {
  const std::vector<Shape> shapes = {
      {1, 200'003}, {3, 70'001}, {40'000, 4}, {5000, 68}, {403, 517}};
  helpers_.ParallelFor(std::ssize(shapes) * 2, [&](std::int64_t i) {
    const Tensor x =
        RandomTensor(i % 4 < 2 ? DType::kFloat32 : DType::kFloat64, shapes[i / 2], -1, 2, i);
    for (const char* name : {"sum", "argmax", "cumsum"}) ExpectAsModel(name, x, {i % 2});
  });
}

TEST_P(Reductions, TreatNanInfinityAndEmptyInputAsNumPyDoes) {
  const std::vector<double> values = {1, kNan, 3, kNan, kInf, 1, -kInf, -kInf, 2, 5, 5, 2};
  ExpectAll({{"sum(x, 1)", {3}, {kNan, kNan, 14}},
             {"sum(x[1].T[:2]) + mean(x[1, :2])", {}, {kInf}},
             {"max(x, 1)", {3}, {kNan, kInf, 5}},
             {"min(x, -1)", {3}, {kNan, -kInf, 2}},
             {"argmax(x, 1)", {3}, {1, 0, 1}},
             {"argmin(x, 1)", {3}, {1, 2, 0}},
             {"argmax(x[1:].T)", {}, {0}},
             {"var(x, 1)", {3}, {kNan, kNan, 2.25}},
             {"var(x[2], ddof=k)", {}, {3}},
             {"std(x[2], ddof=5)", {}, {kInf}},
             {"prod(x, 1)", {3}, {kNan, kInf, 100}},
             {"cumsum(x[1])", {4}, {kInf, kInf, kNan, kNan}},
             {"logsumexp(x[:2], 1)", {2}, {kNan, kInf}},
             {"logsumexp(x[1, 2:])", {}, {-kInf}},
             {"logsumexp(x[1, 1:])", {}, {1}},
             {"all(x) & any(x[0, 1])", {}, {1}},
             {"sum(x[:0], 0)", {4}, {0, 0, 0, 0}},
             {"sum(x[:0], 1)", {0}, {}},
             {"max(x[:0], 1)", {0}, {}},
             {"cumsum(x[:0])", {0}, {}},
             {"prod(x[:0], keepdims=true)", {1, 1}, {1}},
             {"mean(x[:0])", {}, {kNan}},
             {"var(x[:0])", {}, {kNan}},
             {"logsumexp(x[:0])", {}, {-kInf}},
             {"all(x[:0]) & ~any(x[:0])", {}, {1}},
             {"sum(x[2], axis=())", {4}, {2, 5, 5, 2}},
             {"sum(k) + cumsum(k)", {1}, {2}}},
            {{"x", TensorView(values.data(), {3, 4})}, {"k", 1}});
}

TEST_P(Reductions, IntegersWidenAndThenWrap) {
  ExpectAll({{"sum(full(1000, 255, uint8))", {}, {255'000}},
             {"sum(full(1000, 255, uint8), dtype=uint8)", {}, {255'000 % 256}},
             {"sum(full(3, 2**62))", {}, {-0x1p62}},
             {"prod(arange(1, 16, dtype=int8))", {}, {1'307'674'368'000}},
             {"sum(arange(4) * 0.9, dtype=int32)", {}, {3}},
             {"mean(2**40 + arange(3), dtype=float64)", {}, {0x1p40 + 1}},
             {"max(full(3, -2**62 * 2)) == min(full(3, 0x7fffffffffffffff)) + 1", {}, {1}}});
}

TEST_P(Reductions, ComplexSumAndMean) {
  const std::vector<std::complex<float>> z = {{1, 2}, {3, -8}};
  EXPECT_EQ(Evaluate("sum(z)", {{"z", z}}).values<std::complex<float>>()[0],
            std::complex<float>(4, -6));
  EXPECT_EQ(Evaluate("mean(z)", {{"z", z}}).values<std::complex<float>>()[0],
            std::complex<float>(2, -3));
}

TEST_P(Reductions, AccumulateInAWiderType) {
  const std::vector<float> tenth = {0.1F};
  const TensorView tenths(tenth.data(), {1 << 28}, {0});
  EXPECT_EQ(Number("sum(x)", {{"x", tenths}}), 0.1F * 0x1p28F);
  EXPECT_EQ(Number("sum(full(3 * 2**22, 0.1))"), 0.1 * (3 << 22));
  EXPECT_EQ(Number("sum(full(60000, 1, float16))"), 60'000);
  EXPECT_EQ(Number("cumsum(full(2**20, 0.1, float32))[-1]"), 0.1F * 0x1p20F);
  EXPECT_FLOAT_EQ(Number("prod(float32(10.0 ** (30 - 60 * (arange(8) // 4))))"), 1);
  EXPECT_NEAR(Number("logsumexp(-50.0 * float64(arange(2)))") / std::exp(-50), 1, 1e-15);
  EXPECT_EQ(Number("logsumexp(full(1, 3e38, float32))"), 3e38F);
}

// Every value is then a new greatest one, and scales the sum so far.
TEST_P(Reductions, LogsumexpOfAscendingValuesKeepsItsDigits) {
  constexpr int kCount = 1 << 22;
  for (const double step : {0x1p-20, 0x1p-12, 0x1p-4}) {
    const auto want =
        static_cast<double>(std::log(std::expm1(-step * kCount * 1.0L) / std::expm1(-step * 1.0L)));
    const std::vector<Input> inputs = {{"n", kCount}, {"step", step}};
    EXPECT_NEAR(Number("logsumexp(arange(1 - n, 1) * step)", inputs), want, want * 0x1p-52);
    EXPECT_NEAR(Number("logsumexp(float32(arange(1 - n, 1) * step))", inputs), want,
                want * 0x1p-23);
  }
}

TEST_P(Reductions, ArgmaxTakesTheFirstOfEqualsInAnyLayout) {
  const std::vector<float> zeros = {-0.0F, 0.0F, -0.0F};
  ExpectAll({{"argmax(z) + argmin(z[1:]) + argmax(float16(z)) + argmin(float64(z[1:]))", {}, {0}},
             {"argmax(reshape(arange(60000) % 7, (200, 300)).T)", {}, {1}},
             {"argmin(full(100000, inf, float32)) + argmax(full(100000, -inf))", {}, {0}},
             {"argmin(full(9, 255, uint8)) + argmax(full(9, -128, int8))", {}, {0}},
             {"argmax(uint64(arange(-2, 2))) * 10 + argmin(int16(arange(3, -3, -1)))", {}, {15}}},
            {{"z", zeros}});
}

TEST_P(Reductions, AProductOverflowsOnlyIfItsResultDoes) {
  ExpectAll(
      {{"prod(arange(400.0))", {}, {0}},
       {"prod(arange(400, dtype=float32)[::-1])", {}, {0}},
       {"prod(arange(1.0, 400.0))", {}, {kInf}},
       {"prod(full(3, -1e-200))", {}, {-0.0}},
       {"prod(where(arange(100001) < 50000, 2.0**1000, -2.0**-1000))", {}, {-0x1p-1000}},
       {"prod(where(arange(6)[:, None] < 3, 5e-324, full(70, 2.0**1023)), 0)[69]", {}, {0x1p-153}},
       {"prod(full(2, 1.5 * 2.0**-537))", {}, {0x2p-1074}},
       {"prod(where(arange(9) < 8, 1e-300, -inf))", {}, {-kInf}},
       {"prod(where(arange(2) < 1, 0.0, inf))", {}, {kNan}}});
  const Tensor x = RandomTensor(DType::kFloat64, {40, 30}, -3, 3, 4);
  EXPECT_TRUE(Agrees(Evaluate("prod(x, 1, keepdims=true)", {{"x", x}}),
                     ReduceModel("prod", Model::Of(x), {1}), 15, 0));
}

TEST_P(Reductions, SumsAndSpreadsOverflowOnlyIfTheirResultsDo) {
  ExpectAll({{"sum(where(arange(100001) < 50000, -1, 1) * 2.0**1023)", {}, {0x1p1023}},
             {"sum(full(2, 1e308))", {}, {kInf}},
             {"cumsum(where(arange(4) < 2, 1e308, -1e308))", {4}, {1e308, kInf, 1e308, 0}},
             {"mean(full(100000, 2.0**1023))", {}, {0x1p1023}},
             {"mean(full(3, 5e-324))", {}, {0x1p-1074}},
             {"std(where(arange(4) < 2, 2.0**1023, -2.0**1023))", {}, {0x1p1023}},
             {"var(where(arange(100000) % 2, 2.0**511, -2.0**511))", {}, {0x1p1022}},
             {"var(arange(2) * 1e200)", {}, {kInf}},
             {"std(arange(2) * 2.0**-1073)", {}, {0x1p-1074}},
             {"std(full(3, 2.0**1023))", {}, {0}}});
  // Deviations on both sides of each border between the ranges of a sum of squares.
  for (const int exponent : {-1000, -480, 0, 480, 1000}) {
    const double scale = std::ldexp(2, exponent);
    const Tensor x = RandomTensor(DType::kFloat64, {3, 100}, -scale, scale, 5);
    EXPECT_TRUE(Agrees(Evaluate("std(x, 1, keepdims=true)", {{"x", x}}),
                       ReduceModel("std", Model::Of(x), {1}), 8, 0))
        << exponent;
  }
}

TEST_P(Reductions, LongIntegersKeepTheirLastDigits) {
  ExpectAll({{"mean(where(arange(2) < 1, 2**62 + 1, -2**62))", {}, {0.5}},
             {"mean(full(3, 18446744073709551615))", {}, {0x1p64}},
             {"var(2**60 + 2 * arange(2))", {}, {1}},
             {"std(18446744073709551615 - 6 * arange(2, dtype=uint64))", {}, {3}},
             {"std(where(arange(2) < 1, -2**62 * 2, 0x7fffffffffffffff))", {}, {0x1p63}},
             {"var(arange(0))", {}, {kNan}}});
}

TEST_P(Reductions, VarianceFarFromZeroKeepsItsDigits) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const Tensor x = RandomTensor(dtype, {300'000}, 1e6 - 1.7, 1e6 + 1.7, 1);
    ExpectAsModel("var", x, {0});
  }
}

TEST_P(Reductions, FeedFurtherOnes) {
  const Tensor x = RandomTensor(DType::kFloat64, {7, 300}, 900, 1000, 2);
  const Tensor ones =
      Evaluate("sum(exp(x - logsumexp(x, axis=1, keepdims=true)), axis=1)", {{"x", x}});
  ASSERT_EQ(ones.size(), 7);
  for (const double one : ones.values<double>()) EXPECT_NEAR(one, 1, 1e-12);
  EXPECT_NEAR(Number("std((x - mean(x, 0)) / std(x, 0))", {{"x", x}}), 1, 1e-12);
}

// A product's rounding errors show any change in its order.
TEST_P(Reductions, GiveTheSameBitsOnEveryRun) {
  const Tensor x = RandomTensor(DType::kFloat64, {1000, 1000}, 0.999, 1.001, 3);
  for (const char* program : {"prod(x)", "prod(x, 0)", "prod(x, 1)"}) {
    const Tensor first = Evaluate(program, {{"x", x}});
    helpers_.ParallelFor(8, [&](std::int64_t /*run*/) {
      EXPECT_TRUE(Same(Evaluate(program, {{"x", x}}), first)) << program;
    });
  }
}

TEST(CpuReductions, DoNotDependOnTheNumberOfThreads) {
  const Tensor x = RandomTensor(DType::kFloat64, {1'000'000}, 0.999, 1.001, 3);
  const auto product = [&](int threads) {
    const auto engine = engine::Engine::Create(cpu::NewBackend({.threads = threads}), {64_MiB});
    return ValueAt(EvaluateLocal(**engine, "prod(x)", {{"x", x}}).value().at(0), 0);
  };
  EXPECT_EQ(product(1), product(7));
}

TEST_P(Reductions, CountPastTwoToThe32) {
  if (std::string(GetParam()) == "cpu") GTEST_SKIP() << "the CPU backend has no 32-bit indices";
  constexpr double kCount = 0x1p32 + 17;
  EXPECT_EQ(Number("sum(arange(2**32 + 17) >= 3)"), kCount - 3);
  EXPECT_EQ(Number("argmax(arange(2**32 + 17))"), kCount - 1);
}

}  // namespace
}  // namespace tensorwire::testing
