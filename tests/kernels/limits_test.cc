// The limits on a program's text, which hold before any shape is known.

#include "kernels/ir/limits.h"

#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "kernels/lang/build_program.h"

namespace tensorwire::lang {
namespace {

std::string Times(std::size_t count, const std::string& text) {
  std::string repeated;
  for (std::size_t i = 0; i < count; ++i) repeated += text;
  return repeated;
}

absl::StatusOr<ir::Program> BuildOverX(const std::string& text) {
  return BuildProgram({text, {{"x", DType::kFloat64}}});
}

void ExpectTooLarge(const absl::StatusOr<ir::Program>& program, const std::string& message) {
  EXPECT_EQ(ReasonOf(program.status()), Reason::kProgramTooLarge) << program.status();
  EXPECT_THAT(program.status().ToString(), ::testing::HasSubstr(message));
}

TEST(Limits, ALongChainIsBuiltWhateverItsForm) {
  for (const std::string& text : {Times(32'768, "x+") + "x", Times(32'768, "x = abs(x)\n") + "x",
                                  "x" + Times(32'768, ".T")}) {
    EXPECT_EQ(BuildOverX(text).value().nodes.size(), 1 + 32'768);
    ExpectTooLarge(BuildOverX(text + ".T"), "limit of 32768 nodes");
  }
}

TEST(Limits, ATargetMayHaveThousandsOfSubscripts) {
  EXPECT_EQ(BuildOverX("x" + Times(10'000, "[:]") + " = x; x").value().nodes.size(), 20'000);
}

TEST(Limits, EveryKindOfBracketCountsAsNesting) {
  for (const char* opening : {"(", "[", "x.sum(", "x["}) {
    ExpectTooLarge(BuildOverX(Times(100'000, opening)), "limit of 200");
  }
  const auto nested = [](const std::string& name) {
    return Times(200, "(") + name + Times(200, ",)");
  };
  EXPECT_EQ(BuildOverX(nested("y") + " = " + nested("x") + "; y").value().nodes.size(), 1);
}

TEST(Limits, TextIsRefusedPastOneMebibyte) {
  const std::string text = "x" + std::string((1 << 20) - 1, ' ');
  EXPECT_TRUE(BuildOverX(text).ok());
  ExpectTooLarge(BuildOverX(text + " "), "the limit is 1048576");
}

TEST(Limits, ThereMayBe1024InputsAndResults) {
  Source source;
  for (int i = 0; i < 1024; ++i) {
    source.parameters.push_back({absl::StrCat("x", i), DType::kFloat32});
    absl::StrAppend(&source.text, "-x", i, ",");
  }
  EXPECT_EQ(BuildProgram(source).value().outputs.size(), 1024);
  source.text += "x0";
  ExpectTooLarge(BuildProgram(source), "1025 results; the limit is 1024");
  source.parameters.push_back({"y", DType::kFloat32});
  ExpectTooLarge(BuildProgram(source), "1025 inputs; the limit is 1024");
}

TEST(Limits, WhatExpandsIsCountedAfterwards) {
  ExpectTooLarge(BuildOverX(Times(20'000, "x = std(x);") + "x"), "are written out");
  ExpectTooLarge(BuildOverX("t = " + Times(20'000, "x,") + Times(20'000, "; y = concat(t)") + ";x"),
                 "are written out");
  ExpectTooLarge(BuildOverX(Times(300'000, "x,")), "once its names, tuples and slices are counted");
}

}  // namespace
}  // namespace tensorwire::lang
