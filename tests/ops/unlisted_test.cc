// The ops behind the random sources and the compensated sums.

#include <array>
#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "kernels/ops/compensated.h"
#include "kernels/ops/random.h"
#include "tests/ops/big.h"

namespace tensorwire::ops {
namespace {

using Words = std::array<U32, 4>;

Words PhiloxWords(PhiloxBlock counter, U32 key0, U32 key1) {
  return BitCast<Words>(Philox(counter, key0, key1));
}

// The known-answer vectors published with Random123.
TEST(RandomBitsTest, PhiloxGivesThePublishedAnswers) {
  EXPECT_EQ(PhiloxWords({0, 0, 0, 0}, 0, 0),
            (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(PhiloxWords({~0U, ~0U, ~0U, ~0U}, ~0U, ~0U),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(PhiloxWords({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0xa4093822, 0x299f31d0),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(RandomBitsTest, BothWidthsReadOneStream) {
  constexpr U64 kSeed = 0x1111'2222'3333'4444;
  constexpr U64 kCounter = 0x0555'6666'7777'8888;
  const Words words = PhiloxWords({0x7777'8888, 0x0555'6666, 0, 0}, 0x3333'4444, 0x1111'2222);
  for (U64 i = 0; i < 4; ++i) EXPECT_EQ(RandomBits32::Apply(kSeed, 4 * kCounter + i), words[i]);
  for (U64 i = 0; i < 2; ++i) {
    EXPECT_EQ(RandomBits64::Apply(kSeed, 2 * kCounter + i),
              U64{words[2 * i + 1]} << 32U | words[2 * i]);
  }
}

double CompensatedSum(const std::vector<double>& terms) {
  using Sum = CompensatedSumAccumulator<double>;
  std::array<Complex<double>, 2> halves = {{{-0.0, 0}, {-0.0, 0}}};
  for (std::size_t i = 0; i < terms.size(); ++i) halves[i % 2] = Sum::Add(halves[i % 2], terms[i]);
  return RoundCompensated::Apply(Sum::Merge(halves[0], halves[1]));
}

TEST(CompensatedSumTest, KeepsWhatAPlainSumLoses) {
  std::mt19937_64 random(1);
  std::vector<double> terms = {1e15};
  for (int i = 0; i < 1000; ++i) terms.push_back(std::uniform_real_distribution(0.0, 1.0)(random));
  terms.push_back(-1e15);
  testing::Big exact;
  for (const double term : terms) exact = exact + term;
  EXPECT_DOUBLE_EQ(CompensatedSum(terms), static_cast<double>(exact.Truncated()));
}

TEST(CompensatedSumTest, HasThePlainSumsSpecialValues) {
  EXPECT_EQ(CompensatedSum({1, -INFINITY, 2}), -INFINITY);
  EXPECT_EQ(CompensatedSum({1e308, 1e308}), INFINITY);
  EXPECT_TRUE(std::isnan(CompensatedSum({INFINITY, -INFINITY})));
  EXPECT_TRUE(std::signbit(CompensatedSum({-0.0, -0.0})));
}

}  // namespace
}  // namespace tensorwire::ops
