// The builder, the passes and the printer, which need no backend and no shapes.

#include "kernels/ir/passes.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kernels/ir/printer.h"
#include "kernels/lang/build_program.h"

namespace tensorwire::ir {
namespace {

using ::testing::HasSubstr;

// Over a tensor x of `dtype`, and the float numbers a and b.
lang::Source SourceOf(const std::string& text, DType dtype = DType::kFloat32) {
  return {text, {{"x", dtype}, {"a", DType::kFloat64, true}, {"b", DType::kFloat64, true}}};
}

Program Written(const std::string& text) { return lang::ReadProgram(SourceOf(text)).value(); }

Program Built(const std::string& text, DType dtype = DType::kFloat32, Passes passes = {}) {
  return lang::BuildProgram(SourceOf(text, dtype), passes).value();
}

template <class Kind>
std::ptrdiff_t CountOf(const Program& program) {
  return std::ranges::count_if(
      program.nodes, [](const Node& node) { return std::holds_alternative<Kind>(node.operation); });
}

// The printed program without the lines of its three inputs.
std::string Body(const Program& program) {
  const std::string text = Print(program);
  return "\n" + text.substr(text.find('\n', text.find("input b")) + 1);
}

TEST(Printer, GivesEachNodeALineWithItsTypes) {
  EXPECT_EQ(Print(Prune(Written("sum(x * 2, axis=0) > a")).value()), R"(%0: float32 = input x
%1: float64 number = input a
%2: float64 number = input b
%3: int64 number = 2
%4: float32 number = cast(%3)
%5: float32 = multiply(%0, %4)
%6: float32 = sum{axes=0}(%5)
%7: float32 number = cast(%1)
%8: bool = greater(%6, %7)
return %8
)");
}

TEST(Printer, ShowsLiteralsExactly) {
  EXPECT_EQ(Body(Built("True, -3, 18446744073709551615, 0.1, 1e-320, inf, 2.5j, -2j")), R"(
%3: bool number = true
%4: int64 number = -3
%5: uint64 number = 18446744073709551615
%6: float64 number = 0.1
%7: float64 number = 1e-320
%8: float64 number = inf
%9: complex128 number = 0+2.5j
%10: complex128 number = -0-2j
return %3, %4, %5, %6, %7, %8, %9, %10
)");
}

TEST(Printer, ShowsViewsJoinsUpdatesAndSeveralResults) {
  EXPECT_EQ(Body(Built("u, v = x.T; u[1:] += v[..., None, ::1, 1]\n"
                       "stack((u, v), 1), concat((u, v)).reshape(1), take(x, arange(1), -1)")),
            R"(
%3: float32 = transpose(%0)
%4: float32, %5: float32 = unstack(%3)
%6: int64 number = 1
%7: float32 = %4[%6:]
%8: float32 = %5[..., None, ::%6, %6]
%9: float32 = add(%7, %8)
%10: float32 = keep_shape(%9, %7)
%11: float32 = update %4[%6:] to %10
%12: float32 = stack{axis=1}(%11, %5)
%13: float32 = concat{axis=0}(%11, %5)
%14: float32 = reshape(%13, %6)
%15: int64 number = 0
%16: int64 number = range_length(%15, %6, %6)
%17: int64 = iota(%15, %16)
%18: int64 = multiply(%17, %6)
%19: int64 = add(%18, %15)
%20: float32 = take{axis=-1}(%0, %19)
return %12, %14, %20
)");
}

TEST(Sharing, MakesOneNodeOfEqualOnes) {
  const Program program = Built("sum(exp(x[1:] * 2)), sum(exp(x[1:] * 2))");
  EXPECT_EQ(program.outputs[0], program.outputs[1]);
  EXPECT_EQ(Body(Built("t = exp(x * a); t + t")), Body(Built("exp(x * a) + exp(x * a)")));
  EXPECT_EQ(CountOf<node::Fold>(Built("sum(x), sum(x)", DType::kFloat32, {.share = false})), 2);
}

TEST(Sharing, KeepsApartWhatDiffersInAnyWay) {
  for (const char* text : {"a, b",
                           "0.0, -0.0",
                           "1, 1.0",
                           "1, True",
                           "0, 0.0",
                           "2.0, 2j",
                           "-1, 18446744073709551615",
                           "x - a, a - x",
                           "int8(x), uint8(x)",
                           "2.0, float64(2.0)",
                           "x[1:], x[:1]",
                           "x[1], x[1:]",
                           "x[None], x[...]",
                           "sum(x, 0), sum(x, 1)",
                           "sum(x), sum(x, ())",
                           "sum(x, 0), cumsum(x, 0)",
                           "sum(x), sum(x, keepdims=true)",
                           "var(x), var(x, ddof=1)",
                           "any(x), max(bool(x))",
                           "concat((x, x)), stack((x, x))",
                           "transpose(x, (0, 1)), transpose(x, (1, 0))",
                           "u, v = x; p, q, r = x; u, p"}) {
    const Program program = Built(text);
    EXPECT_NE(program.outputs[0], program.outputs[1]) << text;
  }
}

TEST(Sharing, GivesEveryResultOfAnEqualNode) {
  Builder builder({{"x", DType::kInt8}});
  const std::vector<ValueType> types(2, {DType::kInt8});
  const ValueId first = builder.Add(node::Unstack{}, {builder.Input(0)}, types);
  EXPECT_EQ(builder.Add(node::Unstack{}, {builder.Input(0)}, types), first);
  const ValueId sum = builder.Apply("add", {first, Advance(first, 1)});
  EXPECT_EQ(Print(std::move(builder).Finish({sum}).value()), R"(%0: int8 = input x
%1: int8, %2: int8 = unstack(%0)
%3: int8 = add(%1, %2)
return %3
)");
}

TEST(Sharing, KeepsThePositionOfTheFirstUseThatIsRun) {
  const Program program = Built("unused = x[7]\ny = exp(x[7])\nx[7] + y");
  const auto subscript = std::ranges::find_if(program.nodes, [](const Node& node) {
    return std::holds_alternative<node::Subscript>(node.operation);
  });
  EXPECT_EQ(subscript->position.line, 2);
  EXPECT_EQ(subscript->position.column, 10);
}

TEST(Pruning, RemovesWhatNoResultNeedsAndKeepsTheInputs) {
  const std::string text = "s = sum(x * a); t = s + 1; x[0] = t; x = b; -x";
  EXPECT_EQ(Body(Prune(Written(text)).value()), "\n%3: float64 number = negative(%2)\nreturn %3\n");
  EXPECT_EQ(CountOf<node::Fold>(Built(text, DType::kFloat32, {.prune = false})), 1);
}

TEST(Pruning, KeepsANodeIfAnyOfItsResultsIsUsed) {
  EXPECT_EQ(Body(Prune(Written("u, v = x; w = exp(u); v")).value()),
            "\n%3: float32, %4: float32 = unstack(%0)\nreturn %4\n");
}

TEST(Pruning, LeavesErrorsOfNamesAndDtypesToBeReported) {
  EXPECT_THAT(lang::BuildProgram(SourceOf("t = y; x")).status().ToString(),
              HasSubstr("no input is named 'y'"));
  EXPECT_THAT(lang::BuildProgram(SourceOf("t = x & x; x")).status().ToString(),
              HasSubstr("bitwise_and takes"));
}

TEST(Decomposing, TurnsAWholeReductionIntoFolds) {
  const Program whole = Prune(Written("mean(x, 1), logsumexp(x, keepdims=true)")).value();
  EXPECT_EQ(Body(whole), R"(
%3: float32 = mean{axes=1}(%0)
%4: float32 = logsumexp{axes=all keepdims}(%0)
return %3, %4
)");
  EXPECT_EQ(Body(Decompose(whole).value()), R"(
%3: int64 number = count{axes=1}(%0)
%4: float64 = cast(%0)
%5: float64 = fold{sum axes=1}(%4)
%6: float64 number = cast(%3)
%7: float64 = divide(%5, %6)
%8: float32 = cast(%7)
%9: float32 = squeeze{axes=1}(%8)
%10: float64 = fold{logsumexp axes=all}(%0)
%11: float32 = cast(%10)
return %9, %11
)");
}

TEST(Decomposing, GivesSumMeanVarAndStdTheSameFolds) {
  using enum DType;
  const std::string text =
      "sum(x, (0, 1)), mean(x, (1, 0), keepdims=true), var(x, (0, 1)), std(x, (0, 1), ddof=1)";
  // A sum of wider integers may wrap, where their mean may not. The spread of 64-bit ones is taken
  // from the least of them.
  for (const auto& [dtype, folds] : {std::pair{kFloat16, 2},
                                     {kBFloat16, 2},
                                     {kFloat32, 2},
                                     {kFloat64, 2},
                                     {kBool, 2},
                                     {kUInt8, 2},
                                     {kInt16, 2},
                                     {kInt32, 3},
                                     {kInt64, 5}}) {
    EXPECT_EQ(CountOf<node::Fold>(Built(text, dtype)), folds) << dtype;
  }
  EXPECT_EQ(CountOf<node::Fold>(Built("sum(x), mean(x)", kComplex64)), 1);
}

TEST(Passes, ChangeNothingTheSecondTime) {
  const Program once = Built("z = (x - x.mean(0)) / x.std(0); z[0] = argmax(z); cumsum(z), z");
  EXPECT_EQ(CountOf<node::Reduce>(once), 0);
  EXPECT_EQ(Print(RunPasses(once).value()), Print(once));
}

}  // namespace
}  // namespace tensorwire::ir
