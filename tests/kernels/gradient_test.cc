// `grad` against central differences. The Python package's tests compare each op with mpmath.

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <string>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "kernels/lang/build_program.h"
#include "tests/kernels/on_each_backend.h"

namespace tensorwire::testing {
namespace {

class Gradients : public OnEachBackend {
 protected:
  // `statements` compute `f` from `x`. The weighted squares of `f` are differentiated twice, and
  // each result is compared with a difference of the one before, along a random direction.
  void ExpectSlopesOf(const std::string& statements) {
    constexpr double kStep = 1e-6;
    const std::string program =
        absl::StrCat("x = at + t * v\n", statements,
                     "\nf = ravel(f); y = sum(square(abs(f + 0.5j + 0.1 * cumsum(f == f))))\n"
                     "slope = sum(grad(y, x) * v); stack((y, slope, sum(grad(slope, x) * v)))");
    const auto at = [&](double t) {
      return Evaluate(program, {{"at", at_}, {"v", direction_}, {"w", weights_}, {"t", t}});
    };
    const std::array results = {at(-kStep), at(0), at(kStep)};
    if (results[1].size() != 3) return;
    for (const int order : {1, 2}) {
      const double found = ValueAt(results[1], order);
      const double before = ValueAt(results[0], order - 1);
      const double want = (ValueAt(results[2], order - 1) - before) / (2 * kStep);
      EXPECT_NEAR(found, want, 1e-6 * std::abs(want) + 1e-7 * std::abs(before))
          << "derivative " << order << " of " << statements;
      EXPECT_TRUE(std::isfinite(found)) << statements;
    }
  }

  void ExpectSlopesOfAll(const std::vector<std::string>& programs) {
    helpers_.ParallelFor(std::ssize(programs),
                         [&](std::int64_t i) { ExpectSlopesOf(programs[i]); });
  }

  const Tensor at_ = RandomTensor(DType::kFloat64, {2, 3, 4}, -1, 1, 1);
  const Tensor direction_ = RandomTensor(DType::kFloat64, {2, 3, 4}, -1, 1, 2);
  const Tensor weights_ = RandomTensor(DType::kFloat64, {2, 3, 4}, -1, 1, 3);
};
TW_ON_EACH_BACKEND(Gradients);

TEST_P(Gradients, OfBroadcastsAndViews) {
  ExpectSlopesOfAll({
      "f = x * x[0] + x[:, :1] * x[1, 2] - x[0, 0, 0] / (2 + x[..., :1])",
      "f = broadcast_to(x[0, 0], (5, 1, 4)) * full((3, 1), x[1, 1, 1])",
      "f = transpose(x, (2, -3, 1)).reshape(8, -1)[::-3, None] * x.T[1, :, 0]",
      "a, b = x; p, q, _ = b; f = a * p - q",
      "f = as_strided(x, (4, 2, 3), (1, -12, 4), 12) * w.reshape(4, 2, 3)",
      "f = as_strided(x, (5, 3, 2), (4, 0, -1), 2) + as_strided(sin(x), (), (), 7)",
      "f = as_strided(x, (10, 3), (2, 1))",
      "f = put_strided(x * x, x[0, 0, :2], (3, 2), (-7, 2), 20)",
      "f = put_strided(w, x.T, (4, 3, 2), (1, 4, 12)) * x",
      "f = concat((x, w, x[:, :0], x[:, 1:] * x[:, :2]), axis=-2)",
      "f = stack((x[0], w[1], exp(x[1])), axis=-1)",
      "f = x[:0] * x[0]; f = sum(f) + x[0, 0, 0]",
  });
}

// Sums are merged, or replaced by products, where their shapes allow it.
TEST_P(Gradients, OfValuesThatAreBroadcastInSeveralWays) {
  std::vector<std::string> programs;
  for (const char* s : {"x[0, 0, 0]", "x[0, 0]", "x[:, :1]", "x[:, :, :1]", "x[:1, :1, :1]"}) {
    for (const char* f :
         {"w * s + exp(w * (-2 * s**2))", "w * s + w[0] * (3 * s) + w[:, :1] * -s",
          "w * s + sin(w * (s * x[1, 1, 1])) + w * (s * sum(x))", "w * s + w * (s * x[1, 1])",
          "w * s + sum(w + s) + sum(log((2 + w) / (3 + s)))", "w * s + sum(w[None][:0] + s)",
          "w * s + s * sum(w * x, axis=0) + s * sum(x, axis=(1, 2), keepdims=true)"}) {
      programs.push_back(absl::StrFormat("s = %s; f = %s", s, f));
    }
  }
  ExpectSlopesOfAll(programs);
}

TEST_P(Gradients, OfReductionsAndScans) {
  std::vector<std::string> programs = {
      "f = var(x, axis=1, ddof=1) + std(x, axis=(0, 1), ddof=0.5)",
      "z = x - stop_gradient(x - t * v) * (w > 0.2); f = prod(z, axis=(0, 2)) + cumprod(z, 2)[0].T",
      "f = cumprod(concat((1 + ravel(x) / 4, 1 + x[0, 0] / 4)))",
      "f = prod(complex(x, w), axis=1) + cumprod(x * 1j, axis=-1)[:, 0]",
      "f = sum(x[:, :0], axis=1) + prod(x[:, :0], axis=1) * x[:, 0]",
  };
  for (const char* name : {"sum", "prod", "mean", "var", "std", "logsumexp", "min", "max"}) {
    programs.push_back(absl::StrFormat(
        "f = %1$s(x) + %1$s(x, axis=(-1, 0)) * %1$s(x, axis=2, keepdims=true)", name));
  }
  for (const char* name : {"cumsum", "cumprod", "cummin", "cummax"}) {
    programs.push_back(absl::StrFormat("f = %1$s(x).reshape(2, 3, 4) + %1$s(x, axis=-2)", name));
  }
  ExpectSlopesOfAll(programs);
}

TEST_P(Gradients, OfIndexingAndWrites) {
  ExpectSlopesOfAll({
      "f = x[[1, 0, 1], :, [3, 3, 3]] * x[:, argmax(w[0, :, 0]), :3][0]",
      "f = take(x, stack((2, -1, 0)), axis=-2) + take(x, 5) + take(x, 1, axis=0)",
      "f = x; f[0, 1:] = f[1, :2] ** 2; f[:, 0] *= f[:, 1]; f[1, 2, 3] = 5",
      "f = x; f[:, [2, 0, 2]] = sin(x)",
      "f = w; f[argmax(w[:, 0, 0]), 1] = x[None, 0, 0] * x[1, 1]",
      "f = x * x; f[w > 0] = x[0, 0, 0]",
      "f = exp(x); f[arange(2) > 0, :, 1] = x[0, :, 0]; f[:, arange(3) != 1] = x[:, :2]",
      "f = add_at(x, s_[:, [1, 1, 0]], x * x) + add_at(w, w > 0, x[1, 1, 1])",
      "f = maximum_at(x, s_[:, [1, 1, 0]], 2 * x) + minimum_at(w, s_[0], x[1])",
      "f = take_along_axis(x, argsort(w, axis=1)[:, [0, 0]], axis=1)",
      "f = put_along_axis(x, argsort(w)[..., [0, 0]], exp(x[..., 2:]), axis=-1)",
      "f = put_along_axis(x, stack((3, 3, 20)), x[1, 0, :3], axis=None)",
      "f = bincount(int64(abs(ravel(w)) * 4), ravel(x), size=4)",
      "f = compress(arange(3) != 1, x, axis=1, size=2)",
      "f = extract(w > 0, x, size=30, fill_value=x[0, 0, 0])",
      "f = extract(w > 0, x, size=1, fill_value=0)",
      "f = sort(x, axis=1) + top_k(x, 1)[0] * partition(x, 0, axis=0)[0]",
      "f = unique(x, size=24) * searchsorted(sort(ravel(x)), 0)",
  });
}

TEST_P(Gradients, OfProductsAndLinearSystems) {
  const std::string a = "a = x[..., :3] + 3 * (arange(3)[:, None] == arange(3)); ";
  const std::string c = a + "c = complex(a, x[..., 1:] / 2); ";
  ExpectSlopesOfAll({
      "f = x @ x[0].T",
      "f = x[0].T @ x",
      "f = x[:, None] @ transpose(x, (0, 2, 1))",
      "f = x @ x[0, 0] + (x[0, :, 0] @ x)[:, :3] + x[0, 0] @ x[1, 1]",
      "f = complex(x, w) @ complex(w[0], x[1]).T",
      "f = (linspace(0, 1, 160)[:, None] * ravel(x)) @ sin(ravel(x)[:, None] * arange(9))",
      a + "f = solve(a, x) + solve(a[0], x) + solve(a, x[0, :, 0])[..., None]",
      c + "f = solve(c, x[0]) + inv(c) @ x",
      a + "f = solve_triangular(a, x) * solve_triangular(a[1], x, 'T', lower=true)",
      c + "f = solve_triangular(c, x[0, 0, :3], 'C', unit_diagonal=true)",
      a + "f = cholesky(a) + cholesky(a[0], upper=true)",
      c + "f = cholesky(c) * cholesky(c, upper=true)",
      a + "s, l = slogdet(-a[:, ::-1]); f = s * l + det(a) / 20",
      c + "s, l = slogdet(c); f = s * l + det(c) / 20",
  });
}

TEST_P(Gradients, OfTransformsAndConvolutions) {
  std::vector<std::string> programs = {
      "f = fft(x, 6, norm='ortho') + ifft(complex(w, x), 2, axis=1)[:, :1, :1]",
      "f = rfft(x, 5) + rfft(x) + rfft(x, 3, axis=1)[:, :1, :1] + ihfft(x)",
      "f = irfft(complex(x, x * w), 7) + irfft(complex(w, x))[..., :1] + hfft(complex(x, w), 7)",
      "f = irfftn(rfftn(x, (4, 5), (2, 1)) * (1 + 2j), (3, 4), (2, 1))",
      "f = fftn(x) + ifft2(x, norm='forward') + irfft(x, 1)",
      "f = convolve(x[0, 0, 0], x[1, 1])",
  };
  for (const char* name : {"convolve", "correlate"}) {
    for (const char* mode : {"full", "same", "valid"}) {
      programs.push_back(absl::StrFormat(
          "z = complex(x, x * w); f = concat((%1$s(z[0, 0], ravel(z)[:7], '%2$s'), "
          "%1$s(x[0], x[1, :2, :2], '%2$s'), %1$s(x[0, :1, :2], x[1], '%2$s', 'fft')), axis=None)",
          name, mode));
    }
  }
  ExpectSlopesOfAll(programs);
}

TEST_P(Gradients, OfRandomPrograms) {
  // Each keeps the shape of its operands, and their size within reason.
  constexpr auto kSteps = std::to_array<std::string_view>(
      {"u = A * B", "u = A / (2 + sin(B))", "u = where(A > B, log(A - B + 0.01), B)",
       "u = logaddexp2(A, B[0])", "u = i0e(30 * A) + erfinv(tanh(B) / 2)",
       "u = A - mean(B, axis=1, keepdims=true)", "u = cumsum(A, axis=2) / 4 - max(B)",
       "u = exp(A - logsumexp(B, axis=0))", "u = A[::-1] + B.reshape(4, 3, 2).T",
       "u = A; u[:, 1:] -= B[:, :-1]", "u = A; u[B > 0.3] = B[1, 0, 2]",
       "u = A[:, [2, 2, 0]] * sort(B)", "u = A @ (B[0].T @ B[1]) / 4",
       "u = irfft(rfft(A) * rfft(B)) / 4",
       "u = concat((A[..., 1:], hypot(B[..., :1], 1)), axis=2)"});
  std::mt19937 random(7);
  std::vector<std::string> programs(40, "u0 = x; u1 = x * w");
  for (std::string& program : programs) {
    constexpr unsigned kLength = 8;
    for (unsigned i = 2; i < kLength; ++i) {
      const unsigned other = random() % i;
      absl::StrAppendFormat(&program, "\nA = u%d; B = u%d + w / 7; %s; u%d = u", i - 1, other,
                            kSteps[random() % kSteps.size()], i);
    }
    absl::StrAppend(&program, "\nf = u", kLength - 1);
  }
  ExpectSlopesOfAll(programs);
}

TEST_P(Gradients, TakeNoNanFromWhatIsNotUsed) {
  const std::vector<double> x = {-1, 4};
  const std::vector<double> data = {1, 2, NAN, 3, 4, 5, 6, 8};
  const std::string rows = "m = d.reshape(4, 2); y = ";
  const std::string known = "; grad(sum(where(isnan(y), 0, y)), x)";
  ExpectAll({{"grad(sum(where(x > 0, sqrt(x), 0)), x)", {2}, {0, 0.25}},
             {"grad(sum(where(x > 0, 2 * exp(log(x)), x)), x)", {2}, {1, 2}},
             {"grad(sum(grad(sum(where(x > 0, sqrt(x), 0)), x)), x)", {2}, {0, -0.03125}},
             {"grad(sqrt(x)[1], x)", {2}, {0, 0.25}},
             {"y = sqrt(x); y[0] = 0; grad(sum(y), x)", {2}, {0, 0.25}},
             {rows + "sum(m * x, axis=1)" + known, {2}, {11, 15}},
             {rows + "m @ x" + known, {2}, {11, 15}},
             {rows + "x @ m.T" + known, {2}, {11, 15}},
             {rows + "prod(m[:2] * x, axis=1)" + known, {2}, {8, -2}},
             {rows + "var(m[:2] * x, axis=1)" + known, {2}, {-4.5, 9}},
             {"y = cumprod(d[:3] * x[1])" + known, {2}, {0, 17}},
             {"y = correlate(d, x)" + known, {2}, {19, 25}},
             {"y = solve((d[:3] * x[1])[:, None, None], full(1, 32))" + known, {2}, {0, -3}}},
            {{"x", x}, {"d", data}});
}

TEST_P(Gradients, ShareACotangentAmongTies) {
  const std::vector<double> x = {3, 1, 3, 0};
  ExpectAll({{"grad(max(x), x)", {4}, {0.5, 0, 0.5, 0}},
             {"grad(prod(x), x)", {4}, {0, 0, 0, 9}},
             {"grad(std(x - x), x)", {4}, {0, 0, 0, 0}},
             {"z = float32(x * 1e9); grad(logsumexp(z), z)", {4}, {0.5, 0, 0.5, 0}},
             {"z = x / 0; grad(logsumexp(z[:2]), z)", {4}, {0.5, 0.5, 0, 0}}},
            {{"x", x}});
}

TEST_P(Gradients, AreWithRespectToValuesAndHaveTheirDTypes) {
  const std::vector<float> x = {1, 2};
  ExpectAll({{"grad(sum(x * a), a)", {}, {3}},
             {"da, dx = grad(sum(x * a * a), (a, x)); da + dx", {2}, {27, 27}},
             {"grad(sum(x), a) + grad(a, x)", {2}, {0, 0}},
             {"grad(a, a)", {}, {1}},
             {"grad(sum(x * a + x * x * a + x * (2 * a) + (x - a)), a)", {}, {12}},
             {"z = copy(x); grad(sum(x * z * z), z)", {2}, {2, 8}},
             {"z = float32(x); grad(sum(x * z * z), z)", {2}, {2, 8}},
             {"z = x; grad(sum(x * z * z), z)", {2}, {3, 12}},
             {"grad(sum(x * stop_gradient(x * a)), x)", {2}, {3, 6}},
             {"grad(sum(x * int32(x) + floor(x)), x)", {2}, {1, 2}},
             {"grad(sum(linspace(0, a, 3)), a)", {}, {1.5}},
             {"h = float16(x); grad(sum(h * h / 4096), h)", {2}, {0x1p-11, 0x1p-10}}},
            {{"x", x}, {"a", 3.0}});
  EXPECT_EQ(Evaluate("grad(sum(float64(x) * 2), x)", {{"x", x}}).dtype(), DType::kFloat32);
  EXPECT_EQ(Evaluate("grad(sum(x * a), a)", {{"x", x}, {"a", 3.0}}).dtype(), DType::kFloat64);
}

TEST(Grad, RefusesByName) {
  const Tensor x = RandomTensor(DType::kFloat64, {2, 2}, 1, 2, 1);
  for (const auto& [program, message] : std::to_array<std::array<const char*, 2>>({
           {"grad(x, x)", "a y with no dimensions, not of shape [2, 2]"},
           {"grad(sum(x * 1j), x)", "a y of real floats, not of complex128"},
           {"grad(sum(x * n), n)", "a float or complex x, not int64"},
           {"p = 2.0; grad(sum(x**p), p)", "no literal"},
           {"grad(sum(eigh(x)[0]), x)", "column 10: grad has no derivative for eigh"},
           {"grad(sum(gammainc(x, 1)), x)", "no derivative for operand 1 of gammainc"},
           {"d = n * 0.5; grad(var(x, ddof=d), d)", "no derivative for ddof"},
           {"grad(sum(abs(fftn(x, axes=(0, -2)))), x)", "repeats an axis"},
           {"grad(sum(maximum_at(x, x > 1, 0)), x)", "with a mask"},
           {"grad(sum(cumprod(x, axis=-9223372036854775807)), x)", "out of range"},
           {"grad(sum(transpose(x, (7, 7))), x)", "out of range"},
           {"put_strided(x, 0, (2, 2), (1, 1))", "may name an element twice"},
           {"put_strided(x, 0, (2,), (4,))", "reaches outside"},
           {"series(x, (1,), (1,), 0.5)", "unknown op"},
       })) {
    EXPECT_TRUE(IsInvalid(LowerLocal(program, {{"x", x}, {"n", 2}}), message)) << program;
  }
  EXPECT_TRUE(IsOk(LowerLocal("grad(sum(x * eigh(stop_gradient(x))[0]), x)", {{"x", x}})));
}

TEST(Grad, OfEachOpIsAFormulaOrARefusal) {
  for (const ir::Op& op : ir::Catalogue()) {
    if (op.result(DType::kFloat32) != DType::kFloat32) continue;
    for (int i = 0; i < op.traits.arity; ++i) {
      const char* const formula = op.traits.derivatives[i];
      ASSERT_NE(formula, nullptr) << op.traits.name;
      const lang::Source source = {
          absl::StrFormat("grad(%s(%.*s), %c)", op.traits.name, 3 * op.traits.arity, "x, y, z,",
                          "xyz"[i]),
          {{"x", DType::kFloat32}, {"y", DType::kFloat32}, {"z", DType::kFloat32}}};
      EXPECT_EQ(lang::BuildProgram(source).ok(), formula != std::string_view(ops::kRefused))
          << source.text;
    }
  }
}

TEST(Grad, OfALikelihoodSharesItsOnePassAndStaysInSinglePrecision) {
  const Tensor m = RandomTensor(DType::kFloat32, {100'000}, 1, 2, 1);
  TW_ASSERT_OK_AND_ASSIGN(
      const LocalPlan local,
      LowerLocal("y = sum(log(m / s) - (m - a)**2 / (2 * s) + log(i0e(m * a / s)))\n"
                 "da, ds = grad(y, (a, s)); y, da, ds",
                 {{"m", m}, {"a", 1.5}, {"s", 0.5}}));
  int passes = 0;
  for (const plan::Step& step : local.plan.steps) {
    const auto& stage = std::get<plan::Stage>(step);
    if (ElementCount(stage.shape) < m.size()) continue;
    ++passes;
    for (const plan::Instruction& instruction : stage.body) {
      EXPECT_TRUE(instruction.op == nullptr || instruction.dtype != DType::kFloat64);
    }
  }
  EXPECT_EQ(passes, 1);
}

TEST(Grad, OfALikelihoodTakesOneSumForEachParameterAndOneBesselFunctionMore) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    TW_ASSERT_OK_AND_ASSIGN(
        const LocalPlan local,
        LowerLocal("a, s = t; y = sum(log(m / s) - (m - a)**2 / (2 * s**2) + log(i0e(m * a / s)))\n"
                   "y, grad(y, t)",
                   {{"m", RandomTensor(dtype, {100'000}, 1, 2, 1)},
                    {"t", RandomTensor(dtype, {2}, 1, 2, 2)}}));
    const plan::Stage& stage = *local.plan.Stages().at(0);
    const auto count = [&](std::string_view op) {
      return std::ranges::count(stage.body, &ir::OpNamed(op), &plan::Instruction::op);
    };
    ASSERT_TRUE(stage.fold);
    EXPECT_EQ(stage.fold->accumulations.size(), 3);
    EXPECT_EQ(count("i0e") + count("i0e_log_slope") + count("i1e"), 2);
    EXPECT_LE(count("divide"), 6);
    EXPECT_EQ(count("where"), 0);
  }
}

TEST(Grad, RefusesProgramsThatWouldTakeTooLongToDifferentiate) {
  std::string nested = "y = sin(x) * exp(x)\n";
  for (int i = 0; i < 100; ++i) nested += "y = grad(y, x)\n";
  std::string repeated = "y = n\n";
  for (int i = 0; i < 10'000; ++i) repeated += "y = sin(y); grad_of = grad(y, x)\n";
  for (const std::string& text : {nested, repeated}) {
    const auto program =
        lang::BuildProgram({text + "y", {{"x", DType::kFloat64}, {"n", DType::kFloat64}}});
    EXPECT_EQ(ReasonOf(program.status()), Reason::kProgramTooLarge) << program.status();
  }
}

}  // namespace
}  // namespace tensorwire::testing
