// From text to stages: parsing, checking, promotion and lowering.

#include "kernels/plan/plan.h"

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "kernels/plan/promotion.h"
#include "tests/support/local.h"
#include "tests/support/matchers.h"

namespace tensorwire::testing {
namespace {

using enum DType;

// Planning reads no elements.
TensorView Fake(DType dtype, const Shape& shape = {3}) {
  static const std::byte somewhere{};
  return {dtype, &somewhere, shape};
}

absl::StatusOr<LocalPlan> LowerWithX(const std::string& program) {
  return LowerLocal(program, {{"x", Fake(kFloat32)}});
}

DType ResultDType(const std::string& program, const std::vector<Input>& inputs) {
  return LowerLocal(program, inputs).value().plan.outputs.at(0).type.dtype;
}

template <class T>
void ExpectNumber(const std::string& program, T want) {
  TW_ASSERT_OK_AND_ASSIGN(const LocalPlan local, LowerLocal(program, {}));
  const plan::Scalar& scalar = local.plan.stages.at(0).scalars.at(0);
  EXPECT_TRUE(Same({scalar.dtype, scalar.bytes.data(), {}}, TensorView(&want, {}))) << program;
}

std::string Repeat(const std::string& text, int count) {
  std::string repeated;
  for (int i = 0; i < count; ++i) repeated += text;
  return repeated;
}

TEST(Parser, ReadsPythonsLiterals) {
  ExpectNumber<std::int64_t>("1_000", 1000);
  ExpectNumber<std::int64_t>("-0x1e", -30);
  ExpectNumber<std::int64_t>("--0b11", 3);
  ExpectNumber("-9223372036854775808", std::numeric_limits<std::int64_t>::min());
  ExpectNumber(".5", 0.5);
  ExpectNumber("5.", 5.0);
  ExpectNumber("+1E-3", 1e-3);
  ExpectNumber("-(+0.0)", -0.0);
  ExpectNumber("-inf", -std::numeric_limits<double>::infinity());
  ExpectNumber("True", true);
  ExpectNumber("false", false);
}

TEST(Parser, ReadsStatementsLinesAndComments) {
  TW_ASSERT_OK_AND_ASSIGN(const LocalPlan local,
                          LowerWithX("\r\nt = exp2(x)  # once\r\nx = abs(\n t,\n);; t, (x),\n"));
  EXPECT_EQ(local.plan.outputs.size(), 2);
  ASSERT_EQ(local.plan.stages.size(), 1);
  EXPECT_EQ(local.plan.stages[0].body.size(), 3);
  EXPECT_EQ(LowerWithX("(logaddexp2(x, x), (x))").value().plan.outputs.size(), 2);
  EXPECT_EQ(LowerWithX("(logaddexp2(x, x)), x, x").value().plan.outputs.size(), 3);
}

TEST(Program, ErrorsGiveThePlaceAndTheCause) {
  for (const auto& [program, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "column 1: expected a result"},
           {"t = x", "expected a result"},
           {"erfnv(x)", "column 1: unknown op 'erfnv'; did you mean 'erfinv'?"},
           {"abs(X)", "column 5: no input is named 'X'; did you mean 'x'?"},
           {"t = x\nabs(t, t)", "line 2, column 1: abs takes 1 operand, not 2"},
           {"logaddexp2(x)", "takes 2 operands, not 1"},
           {"abs", "'abs' is an op"},
           {"abs(x", "column 6: expected ',' or ')', but found the end"},
           {"abs(x))", "column 7: expected the end of the program"},
           {"x + 1", "column 3: there is no operator '+'"},
           {"-x", "column 1: there is no operator '-'"},
           {"abs(1x)", "'1x' is not a number"},
           {"abs(1e)", "'1e' is not a number"},
           {"010", "'010' is not a number"},
           {"1__0", "is not a number"},
           {"1_", "is not a number"},
           {"special_i0(x)", "did you mean 'special_i0e'?"},
           {"(x, x", "expected ',' or ')'"},
           {"9223372036854775808", "does not fit in int64"},
           {"inf = x; x", "cannot assign to 'inf'"},
           {"abs(\xff)", "found '\\xff'"},
       }) {
    EXPECT_TRUE(IsInvalid(LowerWithX(program), message));
  }
  EXPECT_TRUE(IsInvalid(LowerLocal("x", {{"x", 1}, {"x", 2}}), "two inputs are named 'x'"));
  EXPECT_TRUE(IsInvalid(LowerLocal("1", {{"None", 1}}), "'None' cannot name an input"));
  EXPECT_TRUE(IsInvalid(LowerLocal("1", {{"a b", 1}}), "'a b' cannot name an input"));
  EXPECT_TRUE(
      IsInvalid(LowerLocal("exp2(x)", {{"x", Fake(kComplex64)}}), "real operands, not complex64"));
}

TEST(Program, LimitsHoldExactly) {
  EXPECT_TRUE(IsOk(LowerWithX(Repeat("abs(", 200) + "x" + Repeat(")", 200))));
  EXPECT_TRUE(IsInvalid(LowerWithX(Repeat("abs(", 201) + "x" + Repeat(")", 201)), "limit of 200"));
  EXPECT_TRUE(IsInvalid(LowerWithX(Repeat("(", 60'000)), "limit of 200"));
  EXPECT_TRUE(IsOk(LowerWithX(Repeat("x = abs(x);", 1024) + "x")));
  EXPECT_TRUE(IsInvalid(LowerWithX(Repeat("x = abs(x);", 1025) + "x"), "limit of 1024 nodes"));
  EXPECT_TRUE(IsOk(LowerWithX("x" + Repeat(" ", 65'535))));
  EXPECT_TRUE(IsInvalid(LowerWithX("x" + Repeat(" ", 65'536)), "the limit is 65536"));
  EXPECT_TRUE(IsInvalid(LowerWithX(Repeat("x,", 65)), "65 results; the limit is 64"));
  EXPECT_TRUE(IsInvalid(LowerLocal("1", std::vector<Input>(65, {"x", 1})), "65 inputs"));
}

TEST(Promotion, FollowsPyTorchAndThenNumPy) {
  for (const auto& [a, b, want] : std::vector<std::array<DType, 3>>{
           {kBool, kUInt8, kUInt8},
           {kInt8, kUInt8, kInt16},
           {kInt64, kUInt8, kInt64},
           {kInt16, kUInt16, kInt32},
           {kInt8, kUInt32, kInt64},
           {kInt8, kUInt64, kFloat64},
           {kUInt16, kUInt64, kUInt64},
           {kInt64, kFloat16, kFloat16},
           {kFloat16, kBFloat16, kFloat32},
           {kBFloat16, kFloat64, kFloat64},
           {kInt64, kComplex32, kComplex32},
           {kBFloat16, kComplex32, kComplex64},
           {kFloat64, kComplex64, kComplex128},
       }) {
    EXPECT_EQ(plan::Promote(a, b), want) << a << " with " << b;
    EXPECT_EQ(plan::Promote(b, a), want) << b << " with " << a;
  }
}

TEST(Promotion, IntegersGiveFloat32AndRankNeverMatters) {
  EXPECT_EQ(ResultDType("exp2(x)", {{"x", Fake(kInt64)}}), kFloat32);
  EXPECT_EQ(ResultDType("abs(x)", {{"x", Fake(kInt16)}}), kInt16);
  EXPECT_EQ(ResultDType("abs(x)", {{"x", Fake(kComplex32)}}), kFloat16);
  EXPECT_EQ(ResultDType("logaddexp2(x, y)", {{"x", Fake(kUInt64)}, {"y", Fake(kInt8)}}), kFloat32);
  EXPECT_EQ(ResultDType("logaddexp2(x, y)", {{"x", Fake(kFloat16)}, {"y", Fake(kFloat64, {})}}),
            kFloat64);
}

TEST(Numbers, TakeTheTensorsDtypeAndAreWorkedOutOnTheHost) {
  EXPECT_EQ(ResultDType("logaddexp2(x, 0.5)", {{"x", Fake(kFloat16)}}), kFloat16);
  EXPECT_EQ(ResultDType("logaddexp2(x, exp2(y))", {{"x", Fake(kBFloat16)}, {"y", 0.5}}), kBFloat16);
  EXPECT_EQ(ResultDType("logaddexp2(x, 0.5)", {{"x", Fake(kInt64)}}), kFloat32);
  EXPECT_EQ(ResultDType("logaddexp2(x, 1000)", {{"x", Fake(kInt8)}}), kFloat32);
  ExpectNumber("exp2(abs(-200))", 0x1p200);
  ExpectNumber<std::int64_t>("abs(-3)", 3);
  EXPECT_TRUE(IsInvalid(LowerLocal("logaddexp2(x, 70000)", {{"x", Fake(kFloat16)}}),
                        "the integer 70000 does not fit in float16"));
  EXPECT_TRUE(IsInvalid(LowerLocal("abs(-300)", {}, {kUInt8}), "300 does not fit in uint8"));
}

TEST(Lowering, FusesNestedCallsIntoOneCoalescedStage) {
  TW_ASSERT_OK_AND_ASSIGN(const LocalPlan local,
                          LowerLocal("logaddexp2(exp2(x), 3)", {{"x", Fake(kFloat32, {2, 3, 4})}}));
  ASSERT_EQ(local.plan.stages.size(), 1);
  EXPECT_EQ(local.plan.stages[0].shape, Shape{24});
  EXPECT_EQ(local.plan.buffers.size(), 2);
}

TEST(Lowering, GivesEachOutputShapeAStageAndEmptyOnesNone) {
  TW_ASSERT_OK_AND_ASSIGN(
      const LocalPlan local,
      LowerLocal("abs(x), abs(y), abs(z), exp2(x)",
                 {{"x", Fake(kFloat32)}, {"y", Fake(kInt8, {0})}, {"z", Fake(kInt8, {})}}));
  ASSERT_EQ(local.plan.stages.size(), 2);
  EXPECT_EQ(local.plan.stages[0].outputs.size(), 2);
  EXPECT_EQ(local.plan.stages[0].inputs.size(), 1);
}

TEST(Lowering, AcceptsAViewExactlyIfItStaysInItsBuffer) {
  TW_ASSERT_OK_AND_ASSIGN(const plan::Program program, plan::Check({"x", {{"x", kInt16}}}));
  const auto lower = [&](const Shape& shape, const Strides& strides, std::int64_t offset) {
    const plan::Argument x = plan::TensorArgument{shape, {0, offset, strides}};
    return plan::Lower(program, {&x, 1}, std::vector<std::size_t>{20});
  };
  constexpr std::int64_t kMin = std::numeric_limits<std::int64_t>::min();
  constexpr std::int64_t kMax = std::numeric_limits<std::int64_t>::max();
  EXPECT_TRUE(IsOk(lower({4}, {3}, 0)));
  EXPECT_TRUE(IsOk(lower({4}, {-3}, 9)));
  EXPECT_TRUE(IsOk(lower({}, {}, 9)));
  EXPECT_TRUE(IsOk(lower({1, 2}, {kMin, 1}, 0)));
  EXPECT_TRUE(IsOk(lower({0, 2}, {kMax, kMax}, kMin)));
  EXPECT_TRUE(IsInvalid(lower({4}, {3}, 1), "strides [3] and offset 1 reaches outside"));
  EXPECT_TRUE(IsInvalid(lower({4}, {-3}, 8), "reaches outside"));
  EXPECT_TRUE(IsInvalid(lower({}, {}, 10), "reaches outside"));
  EXPECT_TRUE(IsInvalid(lower({2}, {1}, kMax), "reaches outside"));
  EXPECT_TRUE(IsInvalid(lower({2}, {1}, kMin), "reaches outside"));
  EXPECT_TRUE(IsInvalid(lower({3}, {kMin}, 0), "reaches beyond"));
  EXPECT_TRUE(IsInvalid(lower({2, 2}, {kMax, kMax}, 0), "reaches beyond"));
  EXPECT_TRUE(IsInvalid(lower({2, 2}, {1}, 0), "needs 2 strides, not 1"));
  EXPECT_TRUE(Fails(lower({1 << 20, (1 << 20) + 1}, {0, 0}, 0),
                    absl::StatusCode::kResourceExhausted, "1099511627776 elements"));
}

}  // namespace
}  // namespace tensorwire::testing
