// Operators, indexing and rearranging, on examples small enough to check by eye.

#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

#include "tests/kernels/on_each_backend.h"

namespace tensorwire::testing {
namespace {

class Language : public OnEachBackend {
 protected:
  const std::vector<float> six_ = {0, 1, 2, 3, 4, 5};
  const TensorView x_{six_.data(), {2, 3}};
};

TW_ON_EACH_BACKEND(Language);

TEST_P(Language, OperatorsCastsAndWhere) {
  ExpectAll({{"-x[0] + 2 * x[1] / 4", {3}, {1.5, 1, 0.5}},
             {"x[1] ** 2 - x[0] ** 3", {3}, {9, 15, 17}},
             {"(x[1] + 1) ** -1 * 8 > 1.5", {3}, {1, 1, 0}},
             {"(x[:, 1] * 4) ** 0.5", {2}, {2, 4}},
             {"(int8(x[1]) - 4) // 2 + (int8(x[0]) - 2) % 3", {3}, {0, 2, 0}},
             {"(uint8(x[1]) << 6) | 1", {3}, {193, 1, 65}},
             {"(x > 1) & ~(x == 4)", {2, 3}, {0, 0, 1, 1, 0, 1}},
             {"where(x[0], x[1], -1)", {3}, {-1, 4, 5}},
             {"t = x[1]; t = t * t; t + t", {3}, {18, 32, 50}},
             {"int32(x[1] * -1e9)", {3}, {-0x1p31, -0x1p31, -0x1p31}},
             {"int64(x[0]) + 2**40 > 1099511627776.5", {3}, {0, 1, 1}},
             {"float16(2049) + x[0]", {3}, {2048, 2049, 2050}},
             {"clip(x[0], min=1) + clip(x[1], None, 4)", {3}, {4, 5, 6}}},
            {{"x", x_}});
}

TEST_P(Language, IntegersComputeInAFloatThatHoldsThem) {
  const std::vector<std::int64_t> times = {1'700'000'001, 1'700'000'003};
  ExpectAll({{"t - mean(t)", {2}, {-1, 1}},
             {"t / 1", {2}, {1'700'000'001, 1'700'000'003}},
             {"int32(t) + float32(0)", {2}, {1'700'000'001, 1'700'000'003}},
             {"abs(exp(full(1, 100)) / 2.6881171418161356e43 - 1) < 1e-15", {1}, {1}},
             {"arange(3) * 0.1", {3}, {0, 0.1, 0.2}},
             {"where(t > 1700000002, 0.1, 0.2)", {2}, {0.2, 0.1}},
             {"reciprocal(arange(-2, 3))", {5}, {0, -1, 0, 1, 0}}},
            {{"t", times}});
}

TEST_P(Language, OnlyComparingAndChoosingRoundANumberToSixteenBits) {
  ExpectAll({{"float16(3000) / 262144.0", {}, {3000 / 262144.0}},
             {"float16(3000) / 262144", {}, {3000 / 262144.0}},
             {"float16(4096) * 2.0**-30", {}, {0x1p-18}},
             {"2049 - float16(2048)", {}, {1}},
             {"bfloat16(256) - 257", {}, {-1}},
             {"real(complex32(3000) / 262144)", {}, {3000 / 262144.0}},
             {"fma(float16(0.5), 100000, -49999)", {}, {1}},
             {"float16(0.1) == 0.1", {}, {1}},
             {"float16(2048) < 2049", {}, {0}},
             {"float16(60000) < 70000", {}, {1}},
             {"minimum(float16(3), 70000)", {}, {3}},
             {"nextafter(float16(1), 2)", {}, {1 + 0x1p-10}}});
}

TEST_P(Language, IntegersCompareExactlyWhateverTheirDtypes) {
  const std::vector<std::uint64_t> u = {(std::uint64_t{1} << 53) + 1, UINT64_MAX, 0};
  const std::vector<std::int64_t> s = {std::int64_t{1} << 53, -1, 0};
  ExpectAll({{"u > s", {3}, {1, 1, 0}},
             {"s == u", {3}, {0, 0, 1}},
             {"int8(s) < u", {3}, {1, 1, 0}},
             {"u == 18446744073709551615", {3}, {0, 1, 0}},
             {"u > k", {3}, {1, 1, 1}},
             {"s < 18446744073709551615", {3}, {1, 1, 1}},
             {"k != uint8(u)", {3}, {1, 1, 1}},
             {"uint8(u) >= 256", {3}, {0, 0, 0}},
             {"uint8(u) >= 256 + k", {3}, {0, 1, 0}},
             {"k < 18446744073709551615", {}, {1}},
             {"clip(uint8(u), k, 1000)", {3}, {1, 255, 0}},
             {"uniform(1, 18446744073709551615) != uniform(1, 18446744073709551614)", {1}, {1}}},
            {{"u", u}, {"s", s}, {"k", -1}});
}

TEST_P(Language, IndexingIsNumPys) {
  ExpectAll({{"x[1, 2]", {}, {5}},
             {"x[-1]", {3}, {3, 4, 5}},
             {"x[:, k]", {2}, {1, 4}},
             {"x[..., k + 1]", {2}, {2, 5}},
             {"x[::-1, ::2]", {2, 2}, {3, 5, 0, 2}},
             {"x[0, -2:]", {2}, {1, 2}},
             {"x[0, 2:0:-1]", {2}, {2, 1}},
             {"x[0, -99:99]", {3}, {0, 1, 2}},
             {"x[0, 99:-99:-2]", {2}, {2, 0}},
             {"x[0, ::-9223372036854775808]", {1}, {2}},
             {"x[0, 1::9223372036854775807]", {1}, {1}},
             {"x[:, 2:1]", {2, 0}, {}},
             {"x[None, 0, ..., None]", {1, 3, 1}, {0, 1, 2}},
             {"x[:, 0, None] + x[0]", {2, 3}, {0, 1, 2, 3, 4, 5}},
             {"(x + x[0])[1, ::-1]", {3}, {7, 5, 3}}},
            {{"x", x_}, {"k", 1}});
}

TEST_P(Language, ReshapeAndTranspose) {
  ExpectAll({{"x.T", {3, 2}, {0, 3, 1, 4, 2, 5}},
             {"transpose(x[None], (2, 0, -2))", {3, 1, 2}, {0, 3, 1, 4, 2, 5}},
             {"reshape(x, (-1, 2))[1]", {2}, {2, 3}},
             {"reshape(x.T, 6)", {6}, {0, 3, 1, 4, 2, 5}},
             {"reshape(x[:, ::-1] + x[:, :1], (3, 2))", {3, 2}, {2, 1, 0, 8, 7, 6}},
             {"s = (1, 1); reshape(x[1, 1], s)", {1, 1}, {4}},
             {"reshape(x[:0], (5, 0))", {5, 0}, {}},
             {"broadcast_to(x[:, :1], (2, 2))", {2, 2}, {0, 0, 3, 3}}},
            {{"x", x_}});
}

TEST_P(Language, TakeAndTensorsAsIndices) {
  const std::vector<std::int16_t> indices = {2, -3, 1, -1};
  ExpectAll({{"take(x, i)", {2, 2}, {2, 3, 1, 5}},
             {"take(x, i[0], axis=1)", {2, 2}, {2, 0, 5, 3}},
             {"take(x.T * 2 + x[:, 0], i, axis=0)[1]", {2, 2}, {2, 11, 4, 13}},
             {"take(x[::-1], 0, axis=0)", {3}, {3, 4, 5}},
             {"take(x > 2, i[:0])", {0, 2}, {}},
             {"x[:, i[1]]", {2, 2}, {1, 2, 4, 5}},
             {"x[argmax(x[:, 0]), argmin(x[0] - 3 * (x[0] == 1))]", {}, {4}},
             {"take(take(x, i), uint64(abs(i[1])), axis=1)", {2, 2}, {3, 3, 5, 5}}},
            {{"x", x_}, {"i", TensorView(indices.data(), {2, 2})}});
}

TEST_P(Language, AnIndexOutOfRangeIsAnErrorThatNamesIt) {
  using Limits = std::numeric_limits<std::int64_t>;
  std::vector<std::int64_t> indices(100'000, 2);
  for (const std::int64_t bad : {std::int64_t{3}, std::int64_t{-4}, Limits::max(), Limits::min()}) {
    indices[77'777] = bad;
    EXPECT_TRUE(IsInvalid(
        EvaluateLocal(*engine_, "sum(take(x[:, ::-1], i, axis=1))", {{"x", x_}, {"i", indices}}),
        "column 5: index " + std::to_string(bad) + " is out of range for an axis of extent 3"));
  }
  const std::vector<std::uint64_t> wraps_to_minus_one = {~std::uint64_t{0}};
  EXPECT_TRUE(IsInvalid(EvaluateLocal(*engine_, "x[i]", {{"x", x_}, {"i", wraps_to_minus_one}}),
                        "out of range"));
}

TEST_P(Language, AStencilManyStepsDeepIsRight) {
  std::string program = "x = arange(40)**2;";
  for (int step = 0; step < 12; ++step) program += "x = x[1:] + x[:-1];";
  // The binomial weights add up to 2^12, with mean 6 and variance 3.
  EXPECT_EQ(Number(program + "x[10]"), 4096 * (16 * 16 + 3));
}

TEST_P(Language, ResultsThatShareAReductionEachGetIt) {
  TW_ASSERT_OK_AND_ASSIGN(
      const std::vector<Tensor> results,
      EvaluateLocal(*engine_, "m = max(x, 1); s = sum(x); m, s, x[1] - s, m, m[::-1]",
                    {{"x", x_}}));
  const std::vector<std::vector<float>> wanted = {{2, 5}, {15}, {-12, -11, -10}, {2, 5}, {5, 2}};
  ASSERT_EQ(results.size(), wanted.size());
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    EXPECT_TRUE(std::ranges::equal(results[i].values<float>(), wanted[i])) << i;
  }
}

}  // namespace
}  // namespace tensorwire::testing
