#include <cmath>
#include <numbers>

#include <absl/strings/str_format.h>

#include "kernels/cpu/cpu_backend.h"
#include "tests/kernels/on_each_backend.h"

namespace tensorwire::testing {
namespace {

class Sources : public OnEachBackend {};

TW_ON_EACH_BACKEND(Sources);

TEST_P(Sources, FullArangeAndLinspaceAreNumPys) {
  ExpectAll({{"full((2, n - 1), 1.5)", {2, 2}, {1.5, 1.5, 1.5, 1.5}},
             {"full((), true)", {}, {1}},
             {"full(2, 2.7, dtype=int8)", {2}, {2, 2}},
             {"full((2, 2), arange(2))", {2, 2}, {0, 1, 0, 1}},
             {"arange(n)", {3}, {0, 1, 2}},
             {"arange(2, 9, n)", {3}, {2, 5, 8}},
             {"arange(3, -3, -3)", {2}, {3, 0}},
             {"arange(3, 1)", {0}, {}},
             {"arange(stop=1, step=0.25)", {4}, {0, 0.25, 0.5, 0.75}},
             {"arange(2**60, 2**60 + 2) - 2**60", {2}, {0, 1}},
             {"arange(2**50)[::-2**49]", {2}, {0x1p50 - 1, 0x1p49 - 1}},
             {"reshape(arange(6), (2, 3)).T[1]", {2}, {1, 4}},
             {"take(arange(5) * 2, arange(2) + 3)", {2}, {6, 8}},
             {"linspace(0, 1, 5)", {5}, {0, 0.25, 0.5, 0.75, 1}},
             {"linspace(0, 1, 4, endpoint=false)", {4}, {0, 0.25, 0.5, 0.75}},
             {"linspace(0, 1)[-1]", {}, {1}},
             {"linspace(-2, 1, n, dtype=int32)", {3}, {-2, -1, 1}},
             {"linspace(7, 9, 1)", {1}, {7}},
             {"linspace(7, 9, 0)", {0}, {}}},
            {{"n", 3}});
  EXPECT_EQ(Evaluate("arange(3)").dtype(), DType::kInt64);
  EXPECT_EQ(Evaluate("arange(3.0)").dtype(), DType::kFloat64);
}

// Philox4x32-10 of a zero counter and key starts 6627e8d5 e169c58d bc57ac4c 9b00dbd8.
TEST_P(Sources, UniformIsTheLeadingBitsOfPhilox) {
  ExpectAll({{"uniform(4, 0, float32) * 2**24", {4}, {0x6627e8, 0xe169c5, 0xbc57ac, 0x9b00db}},
             {"uniform(1, 0) * 2**53", {1}, {static_cast<double>(0xe169c58d6627e8d5U >> 11U)}},
             {"uniform(1, 0, bfloat16, 1) * 256", {1}, {0xe1}}});
}

TEST_P(Sources, AnElementDependsOnlyOnTheSeedAndItsPosition) {
  const auto cpu = engine::Engine::Create(cpu::NewBackend(), {64_MiB});
  for (const char* source : {"uniform", "normal"}) {
    helpers_.ParallelFor(4, [&](std::int64_t i) {
      const char* const dtype = std::array{"float16", "bfloat16", "float32", "float64"}[i];
      const auto call = [&](const char* shape, const char* offset) {
        return absl::StrFormat("%s(%s, 2**40 + 5, %s, offset=2**33 + %s)", source, shape, dtype,
                               offset);
      };
      const std::string whole = call("100003", "0");
      EXPECT_TRUE(Same(Evaluate(whole), EvaluateLocal(**cpu, whole, {}).value().at(0))) << whole;
      EXPECT_TRUE(
          Same(Evaluate(call("(7, 9)", "3")), Evaluate("reshape(" + whole + "[3:66], (7, 9))")));
    });
  }
  EXPECT_LT(Number("mean(uniform(1000, 1) == uniform(1000, 2))"), 0.01);
}

TEST_P(Sources, HaveTheirDistributions) {
  for (const char* dtype : {"float32", "float64"}) {
    const std::string draws =
        absl::StrFormat("u = uniform(10**6, 7, %s); z = normal(10**6, 8, %s);", dtype, dtype);
    // Each bound is five standard errors.
    EXPECT_NEAR(Number(draws + "mean(u)"), 0.5, 0.0015);
    EXPECT_NEAR(Number(draws + "mean((u[1:] - 0.5) * (u[:-1] - 0.5))"), 0, 0.00042);
    EXPECT_NEAR(Number(draws + "mean(z)"), 0, 0.005);
    EXPECT_NEAR(Number(draws + "var(z)"), 1, 0.0071);
    EXPECT_NEAR(Number(draws + "mean(z > 3)"), 0.00135, 0.00019);
  }
  EXPECT_EQ(Number("max(uniform(10**5, 1, float16))"), 1 - 0x1p-11);
}

TEST_P(Sources, NormalIsWithinItsBoundOfTheExactQuantile) {
  for (const auto& [dtype, bits, bound] : {std::tuple{"float32", 24, 3}, {"float64", 53, 5}}) {
    const Tensor cells = Evaluate(absl::StrFormat("uniform(20000, 3, %s)", dtype));
    const Tensor draws = Evaluate(absl::StrFormat("normal(20000, 3, %s)", dtype));
    for (std::int64_t i = 0; i < draws.size(); ++i) {
      // One step of Newton's method from the draw is its error, to far below an ULP.
      const long double middle = 2.0L * ValueAt(cells, i) - 1 + std::ldexp(1.0L, -bits);
      const long double z = std::abs(ValueAt(draws, i));
      const long double scaled = z / std::numbers::sqrt2_v<long double>;
      const long double miss =
          z < 1 ? std::erf(scaled) - std::abs(middle) : (1 - std::abs(middle)) - std::erfc(scaled);
      const long double error =
          miss / std::sqrt(2 / std::numbers::pi_v<long double>) * std::exp(z * z / 2);
      ASSERT_LE(std::abs(error), bound * std::ldexp(1.0L, std::ilogb(z) + 1 - bits))
          << dtype << " " << i;
      ASSERT_EQ(ValueAt(draws, i) < 0, middle < 0);
    }
  }
}

// With seed 1, these positions have the least and the greatest bits that a float32 draw can.
TEST_P(Sources, NormalIsFiniteAtBothEnds) {
  for (const auto& [position, end] : {std::pair{41841907, 0.0}, {25275781, 1 - 0x1p-24}}) {
    ASSERT_EQ(Number("uniform(1, 1, float32, k)", {{"k", position}}), end);
    EXPECT_NEAR(Number("normal(1, 1, float32, k)", {{"k", position}}), end == 0 ? -5.42 : 5.42,
                1e-3);
  }
}

}  // namespace
}  // namespace tensorwire::testing
