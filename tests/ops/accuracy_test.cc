// The five core ops against the golden vectors, the oracle and their promised special values.

#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <string_view>
#include <utility>

#include <gtest/gtest.h>

#include "kernels/ops/abs.h"
#include "kernels/ops/erfinv.h"
#include "kernels/ops/exp2.h"
#include "kernels/ops/i0e.h"
#include "kernels/ops/logaddexp2.h"
#include "tests/support/golden.h"
#include "tests/support/oracle.h"

namespace tensorwire::ops {
namespace {

using testing::FloatFormat;
using testing::Oracle;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int kSamples = 100'000;

struct Dtype {
  std::string_view name;
  FloatFormat format;
  double ErrorBounds::* bound;
};

template <class T>
constexpr Dtype kDtype = {"float64", testing::kFloat64Format, &ErrorBounds::float64};
template <>
constexpr Dtype kDtype<float> = {"float32", testing::kFloat32Format, &ErrorBounds::float32};
template <>
constexpr Dtype kDtype<Half> = {"float16", testing::kFloat16Format, &ErrorBounds::float16};
template <>
constexpr Dtype kDtype<BFloat16> = {"bfloat16", testing::kBFloat16Format, &ErrorBounds::bfloat16};

// abs of Complex<T>, presented as an op on its two parts.
struct ComplexAbs {
  static constexpr Traits kTraits = [] {
    Traits traits = Abs::kTraits;
    traits.arity = 2;
    traits.max_ulp = {.float16 = 1, .bfloat16 = 1, .float32 = 1, .float64 = 1};
    return traits;
  }();

  template <class T>
  static T Apply(T re, T im) {
    return Abs::Apply(Complex<T>{re, im});
  }
};

template <class T>
double RoundTo(double x) {
  return Cast<double>(Cast<T>(x));
}

// Runs Op in T, with doubles standing for its operands and result.
template <class Op, class T>
double Evaluate(double x, double y = 0) {
  if constexpr (Op::kTraits.arity == 1) {
    return Cast<double>(Op::Apply(Cast<T>(x)));
  } else {
    return Cast<double>(Op::Apply(Cast<T>(x), Cast<T>(y)));
  }
}

class Random {
 public:
  double Uniform(double low, double high) {
    return std::uniform_real_distribution(low, high)(engine_);
  }

  // Of either sign, with a uniform exponent.
  double Magnitude(double low_exponent, double high_exponent) {
    return std::copysign(std::exp2(Uniform(low_exponent, high_exponent)), Uniform(-1, 1));
  }

  template <class T>
  double AnyValueOf() {
    const FloatFormat format = kDtype<T>.format;
    return Magnitude(-format.max_exponent - format.precision, format.max_exponent + 1);
  }

 private:
  std::mt19937_64 engine_{1};
};

template <class Op, class T>
void CheckGoldenCases(std::string_view dtype = kDtype<T>.name) {
  int count = 0;
  for (const auto& directory : testing::GoldenDirectories()) {
    for (const auto& row : testing::ReadGoldenCases(directory, Op::kTraits.name, dtype)) {
      const double got = Evaluate<Op, T>(row.x, row.y);
      EXPECT_LE(row.UlpError(got), Op::kTraits.max_ulp.*kDtype<T>.bound)
          << dtype << ": got " << got << " for " << row.text;
      ++count;
    }
  }
  EXPECT_GT(count, 1000) << dtype;
}

template <class Op, class T>
void CheckGoldenTable() {
  const auto table = testing::ReadGoldenTable(testing::GoldenDirectories().front(),
                                              Op::kTraits.name, kDtype<T>.name);
  ASSERT_EQ(table.size(), 65'536U);
  for (U32 bits = 0; bits < table.size(); ++bits) {
    const T got = Op::Apply(T{static_cast<U16>(bits)});
    ASSERT_TRUE(testing::SameBitsOrBothNan(kDtype<T>.format, got.bits, table[bits]))
        << kDtype<T>.name << std::hex << " input " << bits << " gave " << got.bits << ", not "
        << table[bits];
  }
}

// `draw` gives the pair of operands; a unary op uses the first.
template <class Op, class T, class Draw>
void CheckSamples(Draw draw) {
  const Oracle oracle(Op::kTraits.name, kDtype<T>.format);
  Random random;
  for (int i = 0; i < kSamples; ++i) {
    const auto [first, second] = draw(random);
    const double x = RoundTo<T>(first);
    const double y = Op::kTraits.arity == 2 ? RoundTo<T>(second) : 0;
    ASSERT_LE(oracle.UlpError(Evaluate<Op, T>(x, y), x, y), Op::kTraits.max_ulp.*kDtype<T>.bound)
        << kDtype<T>.name << std::hexfloat << " at " << x << ", " << y;
  }
}

template <class Op, class T>
void CheckUsefulAndWholeRange() {
  CheckSamples<Op, T>([](Random& random) {
    const auto [low, high] = Op::kTraits.useful_range;
    return std::pair{random.Uniform(low, high), random.Uniform(low, high)};
  });
  CheckSamples<Op, T>(
      [](Random& random) { return std::pair{random.AnyValueOf<T>(), random.AnyValueOf<T>()}; });
  CheckSamples<Op, T>([](Random& random) {
    return std::pair{random.Magnitude(-10, 11), random.Magnitude(-10, 11)};
  });
}

template <class Op>
class UnaryOpTest : public ::testing::Test {};
using UnaryOps = ::testing::Types<Abs, Exp2, Erfinv, I0e>;
TYPED_TEST_SUITE(UnaryOpTest, UnaryOps);

TYPED_TEST(UnaryOpTest, RoundsEvery16BitInputCorrectly) {
  CheckGoldenTable<TypeParam, Half>();
  CheckGoldenTable<TypeParam, BFloat16>();
}

TYPED_TEST(UnaryOpTest, MeetsItsBoundOnGoldenCases) {
  CheckGoldenCases<TypeParam, float>();
  CheckGoldenCases<TypeParam, double>();
}

TYPED_TEST(UnaryOpTest, MeetsItsBoundOnRandomInputs) {
  CheckUsefulAndWholeRange<TypeParam, float>();
  CheckUsefulAndWholeRange<TypeParam, double>();
}

TEST(BinaryOpTest, MeetsItsBoundOnGoldenCases) {
  CheckGoldenCases<Logaddexp2, float>();
  CheckGoldenCases<Logaddexp2, double>();
  CheckGoldenCases<ComplexAbs, float>("complex64");
  CheckGoldenCases<ComplexAbs, double>("complex128");
}

TEST(ComplexAbsTest, MeetsItsBoundOnRandomInputs) {
  CheckUsefulAndWholeRange<ComplexAbs, Half>();
  CheckUsefulAndWholeRange<ComplexAbs, float>();
  CheckUsefulAndWholeRange<ComplexAbs, double>();
}

TEST(ComplexAbsTest, SurvivesSquaresThatOverflowOrUnderflow) {
  EXPECT_EQ(Abs::Apply(Complex<float>{0x3p100F, 0x4p100F}), 0x5p100F);
  EXPECT_EQ(Abs::Apply(Complex<float>{0x3p-149F, -0x4p-149F}), 0x5p-149F);
  EXPECT_EQ(Abs::Apply(Complex<double>{-0x3p1021, 0x4p1021}), 0x5p1021);
  EXPECT_EQ(Abs::Apply(Complex<double>{0x3p-1074, 0x4p-1074}), 0x5p-1074);
}

TEST(ComplexAbsTest, Complex32OverflowsExactlyWhenTheModulusDoes) {
  EXPECT_EQ((Evaluate<ComplexAbs, Half>(65504, 1447)), 65504);  // 65519.98
  EXPECT_EQ((Evaluate<ComplexAbs, Half>(65504, 1448)), kInf);   // 65520.002
  EXPECT_EQ((Evaluate<ComplexAbs, Half>(kNan, -kInf)), kInf);
}

TEST(IntegerAbsTest, LeastIntegerWrapsToItself) {
  EXPECT_EQ(Abs::Apply(I8{-128}), -128);
  EXPECT_EQ(Abs::Apply(I16{-32767}), 32767);
  EXPECT_EQ(Abs::Apply(I32{INT32_MIN}), INT32_MIN);
  EXPECT_EQ(Abs::Apply(I64{INT64_MIN}), INT64_MIN);
  EXPECT_EQ(Abs::Apply(I64{INT64_MIN + 1}), INT64_MAX);
  EXPECT_EQ(Abs::Apply(U64{UINT64_MAX}), UINT64_MAX);
  EXPECT_TRUE(Abs::Apply(true));
}

template <class T>
class FloatTypeTest : public ::testing::Test {};
using FloatTypes = ::testing::Types<Half, BFloat16, float, double>;
TYPED_TEST_SUITE(FloatTypeTest, FloatTypes);

TYPED_TEST(FloatTypeTest, Exp2IsExactAtIntegers) {
  for (int n = -1100; n <= 1100; ++n) {
    const double x = RoundTo<TypeParam>(n);
    ASSERT_EQ((Evaluate<Exp2, TypeParam>(x)), RoundTo<TypeParam>(std::exp2(x))) << x;
  }
}

TYPED_TEST(FloatTypeTest, ErfinvSpecialValues) {
  const auto erfinv = [](double x) { return Evaluate<Erfinv, TypeParam>(x); };
  EXPECT_EQ(erfinv(1), kInf);
  EXPECT_EQ(erfinv(-1), -kInf);
  EXPECT_TRUE(erfinv(0.0) == 0 && !std::signbit(erfinv(0.0)));
  EXPECT_TRUE(erfinv(-0.0) == 0 && std::signbit(erfinv(-0.0)));
  for (const double x : {2.0, -3.0, kInf, kNan}) EXPECT_TRUE(std::isnan(erfinv(x))) << x;
}

TYPED_TEST(FloatTypeTest, ErfinvIsAccurateNextToOne) {
  CheckSamples<Erfinv, TypeParam>([](Random& random) {
    const double distance = std::abs(random.Magnitude(-kDtype<TypeParam>.format.precision, -1));
    return std::pair{1 - distance, 0.0};
  });
}

TYPED_TEST(FloatTypeTest, I0eSpecialValues) {
  const auto i0e = [](double x) { return Evaluate<I0e, TypeParam>(x); };
  EXPECT_EQ(i0e(0), 1);
  EXPECT_EQ(i0e(kInf), 0);
  EXPECT_EQ(i0e(-kInf), 0);
  EXPECT_EQ(i0e(-2.5), i0e(2.5));
  EXPECT_TRUE(std::isnan(i0e(kNan)));
}

TYPED_TEST(FloatTypeTest, Logaddexp2SpecialValues) {
  const auto logaddexp2 = [](double x, double y) { return Evaluate<Logaddexp2, TypeParam>(x, y); };
  for (const double x : {-kInf, -3.0, -1.0, 0.0, 7.0, kInf}) {
    EXPECT_EQ(logaddexp2(x, x), x + 1);
    EXPECT_EQ(logaddexp2(x, -kInf), x);
    EXPECT_EQ(logaddexp2(kInf, x), kInf);
    EXPECT_TRUE(std::isnan(logaddexp2(x, kNan))) << x;
    EXPECT_TRUE(std::isnan(logaddexp2(kNan, x))) << x;
  }
  EXPECT_NEAR(logaddexp2(0, -30), RoundTo<TypeParam>(1.3436e-9), 1e-13);
}

TYPED_TEST(FloatTypeTest, Logaddexp2MeetsItsBoundOnRandomInputs) {
  CheckUsefulAndWholeRange<Logaddexp2, TypeParam>();
}

// The larger operand is about as large as the logarithm added to it, so the sum cancels, and it has
// bits that the difference of the operands cannot hold.
TYPED_TEST(FloatTypeTest, Logaddexp2MeetsItsBoundWhereTheSumCancels) {
  CheckSamples<Logaddexp2, TypeParam>([](Random& random) {
    const double gap = std::abs(random.Magnitude(-6, 10.1));
    const double high = std::log1p(std::exp2(-gap)) * random.Uniform(-2, 1);
    return std::pair{high, high - gap};
  });
}

}  // namespace
}  // namespace tensorwire::ops
