// What comes back: accuracy, special values and shapes.

#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "core/thread_pool.h"
#include "tests/conformance/conformance.h"
#include "tests/support/golden.h"
#include "tests/support/naive.h"

namespace tensorwire::testing {
namespace {

using Floats = std::vector<float>;
constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

Tensor Column(DType dtype, const std::vector<GoldenCase>& rows, bool second) {
  Tensor tensor = Tensor::Allocate(dtype, {std::ssize(rows)}).value();
  for (std::size_t i = 0; i < rows.size(); ++i) {
    WriteElement(dtype, {second ? rows[i].y : rows[i].x, rows[i].y},
                 &tensor.bytes()[i * SizeOf(dtype)]);
  }
  return tensor;
}

TEST_P(Conformance, GoldenVectorsAreWithinTheBoundsThatListOpsGives) {
  TW_ASSERT_OK_AND_ASSIGN(const std::vector<OpInfo> ops, client_.ListOps());
  int files = 0;
  for (const std::string& directory : GoldenDirectories()) {
    for (const OpInfo& op : ops) {
      for (const OpInfo::Signature& signature : op.signatures) {
        const auto rows = ReadGoldenCases(directory, op.name, NameOf(signature.input));
        if (rows.empty()) continue;
        ++files;
        ASSERT_LE(signature.max_ulp, signature.output == DType::kFloat64 ? 2 : 1);
        const Tensor got = Evaluate(PlainProgram(*ir::FindOp(op.name)),
                                    {{"x", Column(signature.input, rows, false)},
                                     {"y", Column(signature.input, rows, true)}});
        ASSERT_EQ(got.dtype(), signature.output);
        for (std::size_t i = 0; i < rows.size(); ++i) {
          ASSERT_LE(rows[i].UlpError(ValueAt(got, static_cast<std::int64_t>(i))), signature.max_ulp)
              << op.name << " " << signature.input << " " << rows[i].text;
        }
      }
    }
  }
  EXPECT_GE(files, 12);
}

TEST_P(Conformance, SixteenBitOpsAreCorrectlyRoundedOnEveryInput) {
  std::vector<std::uint16_t> all(65'536);
  std::iota(all.begin(), all.end(), 0);
  for (const std::string op : {"abs", "exp2", "erfinv", "i0e"}) {
    for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
      const auto want = ReadGoldenTable(GoldenDirectories().front(), op, NameOf(dtype));
      ASSERT_EQ(want.size(), all.size());
      EXPECT_TRUE(Same(Evaluate(op + "(x)", {{"x", TensorView(dtype, all.data(), {65'536})}}),
                       {dtype, want.data(), {65'536}}))
          << op;
    }
  }
}

TEST_P(Conformance, SpecialValues) {
  EXPECT_TRUE(Same(client_.Abs(Floats{-0.0F, -kInf, kNan}).value(), Floats{0.0F, kInf, kNan}));
  EXPECT_TRUE(Same(client_.Abs(std::vector<std::int8_t>{-128, -127}).value(),
                   std::vector<std::int8_t>{-128, 127}));
  EXPECT_TRUE(Same(client_.Erfinv(Floats{1, -1, 2, -0.0F, 0.99999994F}).value(),
                   Floats{kInf, -kInf, kNan, -0.0F, 3.8325069F}));
  EXPECT_NEAR(ValueAt(client_.Erfinv(std::vector{1e-20}).value(), 0), 8.86226925452758e-21, 3e-36);
  EXPECT_TRUE(Same(client_.I0e(Floats{0, kInf, -kInf}).value(), Floats{1, 0, 0}));
  EXPECT_TRUE(
      Same(Evaluate("special_i0e(x)", {{"x", Floats{-3}}}), client_.I0e(Floats{3}).value()));
  EXPECT_TRUE(Same(client_.Logaddexp2(Floats{kInf, -kInf, kNan}, Floats{kInf, -kInf, kInf}).value(),
                   Floats{kInf, -kInf, kNan}));
  EXPECT_NEAR(ValueAt(client_.Logaddexp2(Floats{0}, -30).value(), 0), 1.3436145e-9, 3e-16);
  EXPECT_TRUE(std::signbit(ValueAt(Evaluate("-(+0.0)", {}), 0)));
}

TEST_P(Conformance, Exp2IsExactAtEveryInteger) {
  std::vector<double> x(2200);
  std::iota(x.begin(), x.end(), -1100);
  std::vector<double> want;
  want.reserve(x.size());
  for (const double power : x) want.push_back(std::ldexp(1.0, static_cast<int>(power)));
  EXPECT_TRUE(Same(client_.Exp2(x).value(), want));

  Floats narrow;
  narrow.reserve(x.size());
  for (const double power : x) narrow.push_back(std::ldexp(1.0F, static_cast<int>(power)));
  EXPECT_TRUE(Same(client_.Exp2(Floats(x.begin(), x.end())).value(), narrow));
  EXPECT_TRUE(Same(client_.Exp2(std::vector<std::int16_t>(x.begin(), x.end())).value(), narrow));
  EXPECT_TRUE(Same(client_.Exp2(std::vector<int>(x.begin(), x.end())).value(), want));
}

TEST_P(Conformance, ComplexAbsDoesNotOverflowAtAnyPosition) {
  const std::vector x(1031, std::complex(3e20F, 4e20F));
  const Tensor got = client_.Abs(x).value();
  EXPECT_NEAR(ValueAt(got, 0), 5e20, 4e13);  // 1 ULP.
  EXPECT_TRUE(Same(got, Floats(x.size(), got.values<float>()[0])));
  EXPECT_TRUE(Same(client_.Abs(std::vector{std::complex(kNan, -kInf)}).value(), Floats{kInf}));
}

TEST_P(Conformance, BroadcastsNumbersAndOddRanks) {
  const Floats six = {0, 1, 2, 3, 4, 5};
  const Tensor y = RandomTensor(DType::kFloat32, {2, 3, 5}, -9, 9, 1);
  const TensorView column(six.data(), {2, 3, 1});
  EXPECT_TRUE(Same(client_.Logaddexp2(column, y).value(),
                   EvaluateNaively(*ir::FindOp("logaddexp2"), {column, y}, y.shape())));

  const float three = 3;
  const float four = 4;
  EXPECT_TRUE(Same(client_.Logaddexp2(TensorView(&three, {}), 3).value(), {&four, {}}));
  EXPECT_TRUE(Same(Evaluate("logaddexp2(exp2(x), 4)", {{"x", Floats{2}}}), Floats{5}));
  const double eight = 8;
  EXPECT_TRUE(Same(client_.Exp2(3).value(), {&eight, {}}));
  EXPECT_EQ(client_.Exp2(Floats{}).value().shape(), Shape{0});
  EXPECT_EQ(client_.Logaddexp2(column, TensorView(six.data(), {0})).value().shape(),
            (Shape{2, 3, 0}));
  EXPECT_EQ(client_.Abs(TensorView(six.data(), {1, 2, 1, 1, 3, 1, 1, 1})).value().shape().size(),
            8);
}

TEST_P(Conformance, NumbersReachTheEndOfUint64) {
  const std::vector<std::uint64_t> x = {UINT64_MAX - 1};
  EXPECT_TRUE(Same(Evaluate("n - x", {{"x", x}, {"n", Number(std::uint64_t{UINT64_MAX})}}),
                   std::vector<std::uint64_t>{1}));
  EXPECT_TRUE(Same(Evaluate("full(1, n)", {{"n", Number(std::uint64_t{3})}}),
                   std::vector<std::int64_t>{3}));
}

TEST_P(Conformance, TryValuesGivesAStatusForAnotherType) {
  Tensor result = client_.Abs(Floats{-2}).value();
  EXPECT_TRUE(IsInvalid(result.TryValues<double>(), "the float64 values of a float32 tensor"));
  EXPECT_TRUE(IsInvalid(std::as_const(result).TryValues<int>(), "the int32 values"));
  result.TryValues<float>().value()[0] += 1;
  EXPECT_TRUE(Same(std::as_const(result).TryValues<float>().value(), Floats{3}));
}

TEST_P(Conformance, SeveralResultsComeInTheProgramsOrder) {
  TW_ASSERT_OK_AND_ASSIGN(
      const Result result,
      client_.Evaluate("t = abs(x); exp2(t), y, t, t", {{"y", Floats{7}}, {"x", Floats{-1, -3}}}));
  ASSERT_EQ(result.outputs.size(), 4);
  EXPECT_TRUE(Same(result.outputs[0], Floats{2, 8}));
  EXPECT_TRUE(Same(result.outputs[1], Floats{7}));
  EXPECT_TRUE(Same(result.outputs[2], Floats{1, 3}));
  EXPECT_TRUE(Same(result.outputs[3], Floats{1, 3}));
}

TEST_P(Conformance, SixtyFourCallersGetTheirOwnAnswersAmongBadRequests) {
  constexpr std::int64_t kPool = 400'000;
  const Tensor x = RandomTensor(DType::kFloat32, {kPool}, -1, 1, 1);
  std::vector<Tensor> want;
  for (const ir::Op& op : ir::CoreOps()) {
    want.push_back(EvaluateNaively(op, std::vector<TensorView>(op.traits.arity, x), x.shape()));
  }
  ThreadPool("callers", 63).ParallelFor(64, [&](std::int64_t caller) {
    Random random(caller);
    const Client own(served_->address);
    for (int i = 0; i < 40; ++i) {
      const ir::Op& op = ir::CoreOps()[random() % ir::CoreOps().size()];
      const auto count = static_cast<std::int64_t>(random() % (i % 10 == 0 ? 300'000 : 3000));
      const auto first = static_cast<std::int64_t>(random() % (kPool - count));
      const TensorView part(&x.values<float>()[first], {count});
      const Request request{i % 13 == 12 ? "nonsense(x)" : PlainProgram(op),
                            {{"x", part}, {"y", part}}};
      const Client& client = caller % 2 == 0 ? client_ : own;
      const absl::StatusOr<Result> result =
          i % 3 == 0 ? client.EvaluateAsync(request).get() : client.Evaluate(request);
      if (i % 13 == 12) {
        EXPECT_TRUE(IsInvalid(result, "unknown op 'nonsense'"));
        continue;
      }
      ASSERT_TRUE(IsOk(result));
      EXPECT_TRUE(Same(result->outputs.at(0), {&want[op.id].values<float>()[first], {count}}));
    }
  });
  EXPECT_TRUE(Eventually([&] { return served_->engine->host_pool().used() == 0; }));
}

TEST_P(Conformance, ALargeTensorNeedsNoSettings) {
  const Tensor x = RandomBits(DType::kInt32, {64_MiB / 4}, 1);
  TW_ASSERT_OK_AND_ASSIGN(const Result result, client_.Evaluate("x", {{"x", x}}));
  EXPECT_TRUE(Same(result.outputs.at(0), x));
  EXPECT_GT(result.times.kernel.count(), 0);
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(, Conformance, ::testing::Values("cpu", "cuda"),
                         [](const auto& param) { return param.param; });

}  // namespace tensorwire::testing
