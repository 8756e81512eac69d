#include "kernels/ops/cast.h"

#include <cmath>
#include <cstdint>
#include <limits>

#include <gtest/gtest.h>

#include "kernels/ops/math.h"
#include "tests/support/golden.h"

namespace tensorwire::ops {
namespace {

constexpr double kEndless = std::numeric_limits<double>::infinity();
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

template <class T>
class NarrowCastTest : public ::testing::Test {
 protected:
  static constexpr auto kFormat =
      kIsSame<T, Half> ? testing::kFloat16Format : testing::kBFloat16Format;
  static constexpr int kInfinityBits = (2 * kFormat.max_exponent + 1) << (kFormat.precision - 1);

  // Calls visit(bits, value, next value) for each finite value >= 0, counting up by ULPs.
  template <class Visit>
  static void ForEachValue(Visit visit) {
    double value = 0;
    for (int bits = 0; bits < kInfinityBits && !HasFailure(); ++bits) {
      const double next = value + kFormat.Ulp(value);
      visit(bits, value, next);
      value = next;
    }
  }

  // `below` and `above` are the neighbours, in From, of the midpoint after the value with `bits`.
  template <class From>
  static void ExpectNearestEven(int bits, From below, From midpoint, From above) {
    EXPECT_EQ(Cast<T>(below).bits, bits) << midpoint;
    EXPECT_EQ(Cast<T>(midpoint).bits, bits + bits % 2) << midpoint;
    EXPECT_EQ(Cast<T>(above).bits, bits + 1) << midpoint;
    if constexpr (!UnsignedInteger<From>) {
      EXPECT_EQ(Cast<T>(-below).bits, 0x8000 + bits) << midpoint;
      EXPECT_EQ(Cast<T>(-above).bits, 0x8000 + bits + 1) << midpoint;
    }
  }

  template <class From>
  static void CheckRoundingFrom() {
    ForEachValue([](int bits, double value, double next) {
      const double exact = (value + next) / 2;
      if constexpr (NativeFloat<From>) {
        const auto midpoint = static_cast<From>(exact);
        ExpectNearestEven(bits, std::nextafter(midpoint, From{0}), midpoint,
                          std::nextafter(midpoint, Infinity<From>()));
      } else if (next - value >= 2 && exact < std::ldexp(1, std::numeric_limits<From>::digits)) {
        const auto midpoint = static_cast<From>(exact);
        ExpectNearestEven(bits, midpoint - 1, midpoint, midpoint + 1);
      }
    });
  }
};
using NarrowTypes = ::testing::Types<Half, BFloat16>;
TYPED_TEST_SUITE(NarrowCastTest, NarrowTypes);

TYPED_TEST(NarrowCastTest, WidensEveryValueExactlyAndBack) {
  TestFixture::ForEachValue([](int bits, double value, double /*next*/) {
    EXPECT_EQ(Cast<double>(TypeParam{static_cast<U16>(bits)}), value);
    EXPECT_EQ(Cast<double>(TypeParam{static_cast<U16>(0x8000 + bits)}), -value);
    EXPECT_EQ(Cast<TypeParam>(-value).bits, 0x8000 + bits);
  });
}

// Rounding twice would go wrong next to the midpoints.
TYPED_TEST(NarrowCastTest, RoundsOnceAroundEveryMidpoint) {
  TestFixture::template CheckRoundingFrom<float>();
  TestFixture::template CheckRoundingFrom<double>();
  TestFixture::template CheckRoundingFrom<I32>();
  TestFixture::template CheckRoundingFrom<U32>();
  TestFixture::template CheckRoundingFrom<I64>();
  TestFixture::template CheckRoundingFrom<U64>();
}

TYPED_TEST(NarrowCastTest, HandlesTheEndsOfTheRange) {
  EXPECT_EQ(Cast<double>(Cast<TypeParam>(1e300)), kEndless);
  EXPECT_EQ(Cast<double>(Cast<TypeParam>(-kEndless)), -kEndless);
  EXPECT_EQ(Cast<TypeParam>(-1e-300).bits, 0x8000);
  EXPECT_TRUE(std::isnan(Cast<float>(Cast<TypeParam>(kNotANumber))));
  EXPECT_TRUE(std::isnan(Cast<float>(Cast<TypeParam>(BitCast<float>(0x7F800001U)))));
}

template <class T>
class IntegerCastTest : public ::testing::Test {};
using IntegerTypes = ::testing::Types<I8, I16, I32, I64, U8, U16, U32, U64>;
TYPED_TEST_SUITE(IntegerCastTest, IntegerTypes);

TYPED_TEST(IntegerCastTest, FloatsTruncateAndSaturate) {
  using Limits = std::numeric_limits<TypeParam>;
  const double past_max = std::ldexp(1, Limits::digits);
  EXPECT_EQ(Cast<TypeParam>(100.9F), TypeParam{100});
  EXPECT_EQ(Cast<TypeParam>(-100.9), static_cast<TypeParam>(Limits::is_signed ? -100 : 0));
  EXPECT_EQ(Cast<TypeParam>(past_max * 0.75), Limits::max() - Limits::max() / 4);
  EXPECT_EQ(Cast<TypeParam>(past_max), Limits::max());
  EXPECT_EQ(Cast<TypeParam>(static_cast<float>(past_max)), Limits::max());
  EXPECT_EQ(Cast<TypeParam>(-past_max), Limits::min());
  EXPECT_EQ(Cast<TypeParam>(Cast<Half>(kEndless)), Limits::max());
  EXPECT_EQ(Cast<TypeParam>(-kEndless), Limits::min());
  EXPECT_EQ(Cast<TypeParam>(kNotANumber), TypeParam{0});
}

TEST(CastTest, IntegersWrap) {
  EXPECT_EQ(Cast<I8>(I32{200}), -56);
  EXPECT_EQ(Cast<U16>(I64{-1}), 65535);
  EXPECT_EQ(Cast<I64>(U64{UINT64_MAX}), -1);
}

TEST(CastTest, BoolMeansNotZero) {
  EXPECT_TRUE(Cast<bool>(I32{256}));
  EXPECT_TRUE(Cast<bool>(kNotANumber));
  EXPECT_TRUE(Cast<bool>(Complex<float>{0, 1}));
  EXPECT_FALSE(Cast<bool>(Half{0x8000}));
  EXPECT_EQ(Cast<Half>(true).bits, 0x3C00);
}

TEST(CastTest, ComplexConvertsByParts) {
  EXPECT_EQ(Cast<I32>(Complex<double>{2.5, 7}), 2);
  const auto from_real = Cast<Complex<float>>(I8{-3});
  EXPECT_EQ(from_real.re, -3);
  EXPECT_EQ(from_real.im, 0);
  const auto narrowed = Cast<Complex<Half>>(Complex<double>{1, -2});
  EXPECT_EQ(narrowed.re.bits, 0x3C00);
  EXPECT_EQ(narrowed.im.bits, 0xC000);
}

}  // namespace
}  // namespace tensorwire::ops
