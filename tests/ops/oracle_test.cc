// The oracle and the golden files check each other, and both must reject wrong results.

#include "tests/support/oracle.h"

#include <cmath>
#include <limits>
#include <stdexcept>
#include <string_view>

#include <gtest/gtest.h>

#include "tests/support/golden.h"

namespace tensorwire::testing {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

void ExpectAgreement(std::string_view op, std::string_view dtype, FloatFormat format,
                     double tolerance) {
  const Oracle oracle(op, format);
  const auto cases = ReadGoldenCases(GoldenDirectories().front(), op, dtype);
  ASSERT_GT(cases.size(), 1000U) << op << ' ' << dtype;
  for (const GoldenCase& row : cases) {
    // The files count in ULP of the rounded result and the oracle in ULP of the exact one. Those
    // differ where the result was rounded up to a power of two.
    const bool rounded_up = row.residual * row.want < 0;
    if (rounded_up && format.Ulp(std::nextafter(row.want, 0)) < row.want_ulp) continue;
    EXPECT_NEAR(oracle.UlpError(row.want, row.x, row.y), row.UlpError(row.want), tolerance)
        << op << ' ' << dtype << ' ' << row.text;
  }
}

TEST(OracleTest, AgreesWithTheGoldenResiduals) {
  for (const char* op : {"abs", "exp2", "erfinv", "i0e", "logaddexp2"}) {
    ExpectAgreement(op, "float32", kFloat32Format, 1e-5);
    ExpectAgreement(op, "float64", kFloat64Format, 0.01);
  }
  ExpectAgreement("abs", "complex64", kFloat32Format, 1e-5);
  ExpectAgreement("abs", "complex128", kFloat64Format, 0.01);
}

TEST(OracleTest, CountsUlpsInTheResultsFormat) {
  EXPECT_EQ(Oracle("exp2", kFloat16Format).UlpError(8 + 0x3p-7, 3), 3);
  EXPECT_EQ(Oracle("exp2", kBFloat16Format).UlpError(8 + 0x3p-4, 3), 3);
  EXPECT_EQ(Oracle("exp2", kFloat32Format).UlpError(0, -148), 2);
  EXPECT_EQ(Oracle("exp2", kFloat64Format).UlpError(0, -1072), 4);
  EXPECT_EQ(Oracle("logaddexp2", kFloat32Format).UlpError(0x1p-22, -1, -1), 2);
}

TEST(OracleTest, WrongSpecialValuesAreInfinitelyWrong) {
  const Oracle erfinv("erfinv", kFloat32Format);
  EXPECT_EQ(erfinv.UlpError(0.0, -0.0), kInf);
  EXPECT_EQ(erfinv.UlpError(kInf, 2), kInf);
  EXPECT_EQ(erfinv.UlpError(kInf, -1), kInf);
  EXPECT_EQ(erfinv.UlpError(kNan, 0.5), kInf);
  const Oracle exp2("exp2", kFloat32Format);
  EXPECT_EQ(exp2.UlpError(kInf, 127.5), kInf);
  EXPECT_EQ(exp2.UlpError(std::numeric_limits<float>::max(), 128), kInf);
}

TEST(OracleTest, RefusesAnUnknownOp) {
  EXPECT_THROW(Oracle("exp3", kFloat32Format), std::invalid_argument);
}

TEST(GoldenCaseTest, MeasuresFromTheExactResult) {
  GoldenCase row;
  row.want_ulp = row.error_unit = 2;
  row.residual = 0.25;
  EXPECT_EQ(row.UlpError(2), 0.75);
  EXPECT_EQ(row.UlpError(-2), 1.25);
  EXPECT_EQ(row.UlpError(-0.0), kInf);
  EXPECT_EQ(row.UlpError(kNan), kInf);
}

}  // namespace
}  // namespace tensorwire::testing
