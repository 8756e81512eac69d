// Loops, against the same steps run one by one.

#include <array>
#include <chrono>
#include <future>
#include <random>
#include <string>
#include <variant>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "kernels/plan/memory.h"
#include "kernels/plan/printer.h"
#include "tests/kernels/on_each_backend.h"
#include "tests/support/faulty_backend.h"

namespace tensorwire::testing {
namespace {

class Loops : public OnEachBackend {
 protected:
  // The statements change `a`, `b` and the 0-d `s`. They can read `w` and the counter `i`. Each is
  // a request of its own for the reference, and one that starts with "if" is a break.
  void ExpectAsOneByOne(const std::vector<std::string>& statements, std::int64_t count) {
    std::vector<Tensor> want = Run("a, b, s", Start(), 0);
    bool has_left = false;
    for (std::int64_t i = 0; i < count && !has_left; ++i) {
      for (const std::string& statement : statements) {
        if (has_left) break;
        if (statement.starts_with("if ")) {
          has_left = ValueAt(Run("i = int64(n); " + statement.substr(3), want, i).at(0), 0) != 0;
        } else {
          want = Run("i = int64(n)\n" + statement + "\na, b, s", want, i);
        }
      }
    }
    ExpectLoopGives(statements, count, want);
  }

  void ExpectLoopGives(const std::vector<std::string>& statements, std::int64_t count,
                       const std::vector<Tensor>& want) {
    const std::vector<Tensor> found = Run(LoopOf(statements), Start(), count);
    for (std::size_t i = 0; i < found.size(); ++i) {
      EXPECT_TRUE(Same(found[i], want.at(i))) << count << " steps of " << LoopOf(statements);
    }
  }

  static std::string LoopOf(const std::vector<std::string>& statements) {
    std::string program = "for i in range(n):\n";
    for (const std::string& statement : statements) {
      absl::StrAppend(&program, "  ", absl::StrReplaceAll(statement, {{"\n", "\n  "}}),
                      statement.starts_with("if ") ? ": break\n" : "\n");
    }
    return program + "a, b, s";
  }

  // Of `y`, after the loop and with its steps written out.
  void ExpectGradientsAsWrittenOut(const std::string& body, int count) {
    const std::string start = "a = a0; b = b0; s = s0\n";
    const std::string end =
        "y = sum(a * b * w) + s; da, db, ds, dw, dk = grad(y, (a0, b0, s0, w, k))\n"
        "concat((da, db, ds, dw, dk, grad(sum(da * dw) + dk, a0)), axis=None)";
    std::string written_out = start;
    for (int i = 0; i < count; ++i) absl::StrAppend(&written_out, "i = ", i, "\n", body, "\n");
    const std::string loop = absl::StrCat(start, "for i in range(", count, "):\n  ",
                                          absl::StrReplaceAll(body, {{"\n", "\n  "}}), "\n");
    const std::vector<Tensor> at = Start();
    const std::vector<Input> inputs = {
        {"a0", at[0]}, {"b0", at[1]}, {"s0", at[2]}, {"w", weights_}, {"k", 0.3}};
    const Tensor want = Evaluate(written_out + end, inputs);
    const Tensor found = Evaluate(loop + end, inputs);
    ASSERT_EQ(found.shape(), want.shape());
    for (std::int64_t i = 0; i < want.size(); ++i) {
      ASSERT_NEAR(ValueAt(found, i), ValueAt(want, i), 1e-11 * (1 + std::abs(ValueAt(want, i))))
          << i << " of " << loop;
    }
  }

  static std::vector<Tensor> Start() {
    std::vector<Tensor> start;
    for (const Shape& shape : {Shape{4, 4}, Shape{4, 4}, Shape{}}) {
      start.push_back(RandomTensor(DType::kFloat64, shape, 0, 1, start.size()));
    }
    return start;
  }

  std::vector<Tensor> Run(const std::string& program, const std::vector<Tensor>& at,
                          std::int64_t n) {
    absl::StatusOr<std::vector<Tensor>> results = EvaluateLocal(
        *engine_, program, {{"a", at[0]}, {"b", at[1]}, {"s", at[2]}, {"w", weights_}, {"n", n}});
    EXPECT_TRUE(IsOk(results)) << program;
    return results.ok() ? *std::move(results) : Start();
  }

  const Tensor weights_ = RandomTensor(DType::kFloat64, {4, 4}, -1, 1, 9);
};
TW_ON_EACH_BACKEND(Loops);

class LoopsOnADevice : public Loops {
 protected:
  void SetUp() override {
    TW_ASSERT_OK_AND_ASSIGN(
        engine_, engine::Engine::Create(NewFaultyBackend(faults_), {.host_memory_limit = 64_MiB}));
  }
  void TearDown() override { engine_.reset(); }

  Faults faults_;
};

// With no break, with one at the start, the middle or the end, with three, and inside another loop.
const std::vector<std::vector<std::string>>& LongLoops() {
  static const std::vector<std::vector<std::string>> loops = {
      {"a[1:-1] = (a[2:] + a[:-2]) / 2 + sin(i)", "s += sum(a)"},
      {"if s > 333", "b[i % 4] = cos(a[(i + 1) % 4] * s)", "s += 1"},
      {"a = tanh(a.T + w)", "if i == 301", "s += max(a)"},
      {"s += 1 + mean(a)**2", "a, b = b, sin(a + s)", "if s > 1000"},
      {"s += 1", "if s < 0", "a = sin(a.T + s)", "if i == 350", "b += a", "if any(b > 1e9)"},
      {"if i == 5", "for j in range(150):\n  a[j % 4] = sin(a[(j + 1) % 4] + s)\n  s += 0.1"},
  };
  return loops;
}

TEST_P(Loops, GiveTheBitsOfElementwiseStepsHoweverManyShareAPass) {
  for (const std::int64_t count : {0, 1, 7, 64, 131}) {
    ExpectAsOneByOne({"a = 3.7 * a * (1 - a)"}, count);
    ExpectAsOneByOne({"a, b = b, a / 2 + w * i", "s += 2"}, count);
  }
}

TEST_P(Loops, GiveTheBitsOfRandomSteps) {
  constexpr auto kStatements = std::to_array<std::string_view>({
      "a, b = b, a",
      "a = a.T",
      "b = a",
      "a = tanh(a + b * w)",
      "a[1:-1] = (a[2:] + a[:-2]) / 2",
      "b[i % 4] = a[(i + 1) % 4] * s",
      "a[0, 0] = b[1, 1]; b[1, 1] = s; a[:, 3] += a[0]",
      "s = max(abs(a - b)) + s / 2",
      "t = cumsum(b, axis=1); s = t[3, 3] / 4; b = t / (1 + abs(t[:, -1:]))",
      "a = sort(a, axis=0) - mean(b) / 2",
      "b = solve(w + 9 * (arange(4)[:, None] == arange(4)), a)",
      "a[argsort(b[0])[[0, 0, 1]], 2] = b[1, :3]",
      "for j in range(3):\n  a[j] = a[j + 1] - s\n  if a[j, 0] < 0.2: break\n  s = s / 2",
      "for j in range(5, 0, -2): b = b * 0.9 + j",
      "if s > 0.9 + 1 / (i + 1)",
      "if sum(a) < 0",
      "if (i == 3) & any(b > w)",
  });
  helpers_.ParallelFor(60, [&](std::int64_t seed) {
    std::mt19937 random(seed);
    std::vector<std::string> statements(1 + random() % 5);
    for (std::string& statement : statements)
      statement = kStatements[random() % kStatements.size()];
    ExpectAsOneByOne(statements, seed % 7);
  });
}

TEST_P(Loops, GiveTheSameBitsWhenLongEnoughForADeviceToTakeOver) {
  helpers_.ParallelFor(std::ssize(LongLoops()), [&](std::int64_t i) {
    for (const std::int64_t count : {70, 400}) ExpectAsOneByOne(LongLoops()[i], count);
  });
}

TEST_F(LoopsOnADevice, AreReplayedAndGiveTheBitsThatTheHostDoes) {
  for (const std::vector<std::string>& statements : LongLoops()) {
    for (const std::int64_t count : {97, 98, 99, 400}) {
      faults_.recordings = 100;
      faults_.rounds_replayed = 0;
      const std::vector<Tensor> by_host = Run(LoopOf(statements), Start(), count);
      ASSERT_EQ(faults_.rounds_replayed, 0);
      faults_.recordings = 0;
      ExpectLoopGives(statements, count, by_host);
      EXPECT_GT(faults_.rounds_replayed, count / 2) << statements.front();
    }
  }
}

TEST_F(LoopsOnADevice, StayWithTheHostIfShortOrWithARoutineOrNotRecorded) {
  ExpectAsOneByOne({"a[1:-1] = (a[2:] + a[:-2]) / 2"}, 9);
  ExpectAsOneByOne({"a = sort(a, axis=0).T"}, 100);
  faults_.recordings = 1;
  ExpectAsOneByOne(LongLoops().front(), 100);
  EXPECT_EQ(faults_.recordings, 0);
  EXPECT_EQ(faults_.rounds_replayed, 0);
}

TEST_F(LoopsOnADevice, TestTheirBreaksThere) {
  EXPECT_EQ(Number("t = 0\nfor i in range(10**18):\n  t += 1\n  if t == 5000: break\nt"), 5000);
  EXPECT_GT(faults_.rounds_replayed, 4500);
}

TEST_P(Loops, ReadAsPythonDoes) {
  const std::vector<double> x = {3, 1, 2};
  ExpectAll(
      {{"t = 0\nfor i in range(2, 11, 3): t += i; t *= 2\nt", {}, {52}},
       {"t = 7\nfor i in range(-1):\n\tt = 0\nt", {}, {7}},
       {"  t = 0.0\r\n  for i in range(3):  # Sums.\r\n\r\n    # Not x[0].\r\n    if i > 1:\r\n"
        "      break\r\n    t += x[i + 1]\r\n  t\r\n",
        {},
        {3}},
       {"t = 0\nfor i in range(3):\n  for j in range(4):\n    if j > i: break\n    t += 1\n  t *= "
        "10\nt",
        {},
        {1230}},
       {"z = 0\nfor i in range(100):\n  a = 0\n  for j in range(2): a, z = a + 1, z + 1\nz",
        {},
        {200}},
       {"for _ in range(2): x[0] += x[2]\nfor _ in range(2): x = x * 2\nx", {3}, {28, 4, 8}},
       {"old = x; m = max(x)\nfor i in range(2): x = x + m\nx - old + m", {3}, {9, 9, 9}},
       {"shape = (1, 3); p = 2\nfor i in range(2): x = sum(x.reshape(shape)**p, axis=0)\nx",
        {3},
        {81, 1, 16}},
       {"for i in range(2): x = x[:0].sum() + x\nx[:0]", {0}, {}},
       {"for i in range(20): x -= 0.5 * grad(sum((x - 1)**2), x)\nx", {3}, {1, 1, 1}},
       {"t = 0.0\nfor i in range(10**18): t += x[i]\nx", {3}, {3, 1, 2}}},
      {{"x", x}});
}

TEST_P(Loops, ReportTheFirstCheckThatFails) {
  const std::vector<double> x = {3, 1, 2};
  for (const auto& [program, message] : std::to_array<std::array<const char*, 2>>({
           {"t = 0.0\nfor i in range(9):\n  t += x[i - 1] + x[2 * i]\nt",
            "line 3, column 20: index 4 is out of range"},
           {"k = 0\nfor i in range(10**18):\n  if x[k] > 5: break\n  k += 1\nk", "index 3 is out"},
           {"t = 0.0\nfor i in range(10**18):\n  for j in range(2): t += x[i + j]\n"
            "  if t < 0: break\nt",
            "index 3 is out"},
           {"for i in range(4): x = solve((x - i)[:, None, None], x[:, None, None])[:, 0, 0]\nx",
            "is singular"},
       })) {
    EXPECT_TRUE(IsInvalid(EvaluateLocal(*engine_, program, {{"x", x}}), message)) << program;
  }
  EXPECT_EQ(Number("t = 0.0\nfor i in range(9):\n  if i == 3: break\n  t += x[i]\nt", {{"x", x}}),
            6);
}

TEST_P(Loops, HaveTheGradientsOfTheirStepsWrittenOut) {
  const std::vector<std::string> bodies = {
      "a = sin(a * k + w)",
      "a, b = b, tanh(a @ w) + s",
      "a[1:] += k * (a[:-1] - a[1:])**2; s = s * mean(a)",
      "b[i] = a[i] * b[i - 1]; s += w[i, i] * k",
      "a = where(a > 0.5, sqrt(a - 0.5), a + k); b = w",
      "for j in range(2):\n  a[j] = a[j + 1] * b[i]\n  b = b * k + s",
      "s = logsumexp(a * s); a = exp(a - s) * 9",
  };
  helpers_.ParallelFor(std::ssize(bodies), [&](std::int64_t i) {
    for (const int count : {0, 1, 4}) ExpectGradientsAsWrittenOut(bodies[i], count);
  });
}

TEST_P(Loops, StopAtACancelAndLetOthersRunMeanwhile) {
  for (const char* body : {"t += 1", "t += 1; if t < 0: break", "t = t"}) {
    TW_ASSERT_OK_AND_ASSIGN(
        LocalPlan endless,
        LowerLocal(absl::StrCat("t = 0\nfor i in range(10**18): ", body, "\nt"), {}));
    const std::stop_source stop;
    auto running = StartFuture(RunLocal(*engine_, std::move(endless), {.stop = stop.get_token()}));
    EXPECT_EQ(Number("sum(arange(10**6))"), 499'999'500'000);
    EXPECT_EQ(running.wait_for(std::chrono::milliseconds(20)), std::future_status::timeout);
    stop.request_stop();
    EXPECT_EQ(running.get().status().code(), absl::StatusCode::kCancelled);
  }
}

TEST(Loop, SaysWhatIsWrong) {
  const std::vector<float> x = {3, 1, 2};
  for (const auto& [program, message] : std::to_array<std::array<const char*, 2>>({
           {"for i in range(2): x = x * i\nx", "'x' is float32 before the loop and float64 in it"},
           {"for i in range(2): x = x[1:]\nx", "'x' has shape [3] before the loop and [2] in it"},
           {"for i in range(2): y = x\ny", "'y' ended with its loop"},
           {"i = 1\nfor i in range(2): x = x\ni", "'i' ended with its loop"},
           {"p = x, x\nfor i in range(2): p = x, x\nx", "'p', which must then be a tensor"},
           {"for i in range(2): x = x[i:]\nx", "must be an integer number, not a tensor"},
           {"for i in range(x[0]): x = x\nx", "each argument of range must be an integer number"},
           {"for i in range(0, 1, 0): x = -x\nx", "the step of the range is 0"},
           {"for i in range(): x = x\nx", "range takes a stop"},
           {"for i in x: x = x\nx", "expected 'in range('"},
           {"for i in range(2):\nx = x\nx", "expected the body of the loop, indented"},
           {"for i in range(2):\n  x = x\n   x = x\nx", "line 3, column 4: this line is indented"},
           {"for i in range(2): x = x; x", "put the results on a later line"},
           {"x = x; for i in range(2): x = x\nx", "a loop must start its line"},
           {"for i in range(2):\n  if i > 0: x = x\nx", "'break', which is all that `if` takes"},
           {"for i in range(2):\n  break\nx", "write `if condition: break`"},
           {"for i in range(2):\n  if x > 0: break\n  x = -x\nx", "has shape [3]; use any or all"},
           {"while true: x = x\nx", "write `for i in range(n):`"},
           {"y = x\nfor i in range(2):\n  if i: break\n  y = -y\ngrad(sum(y), x)",
            "loop with a break"},
       })) {
    EXPECT_TRUE(IsInvalid(LowerLocal(program, {{"x", x}}), message)) << program;
  }
}

TEST(Loop, IsRefusedQuicklyIfItsPlanWouldBeHuge) {
  const auto nested = [](int depth, int breaks) {
    std::string program = "t = 0\n";
    for (int d = 0; d < depth; ++d)
      absl::StrAppend(&program, std::string(d, ' '), "for i", d + 1, " in range(2):\n");
    absl::StrAppend(&program, std::string(depth, ' '), "t += 1\n");
    for (int d = depth; d > 0; --d) {
      for (int k = 0; k < breaks; ++k)
        absl::StrAppend(&program, std::string(d, ' '), "if i", d, ": break\n");
      absl::StrAppend(&program, std::string(d, ' '), "t += 1\n");
    }
    return LowerLocal(program + "t", {}).status();
  };
  EXPECT_TRUE(IsOk(nested(8, 1)));
  for (const absl::Status& status : {nested(9, 0), nested(1, 17), nested(8, 16)}) {
    EXPECT_EQ(ReasonOf(status), Reason::kProgramTooLarge) << status;
  }
}

std::string Explained(const std::string& program, const std::vector<Input>& inputs) {
  const absl::StatusOr<LocalPlan> local = LowerLocal(program, inputs);
  return local.ok() ? plan::Explain(local->plan, {}) : local.status().ToString();
}

TEST(Loop, HasTheSameKernelsForAnyCount) {
  const Tensor x = RandomTensor(DType::kFloat32, {1000}, 0, 1, 1);
  const auto keys = [&](std::int64_t count) {
    const LocalPlan local =
        LowerLocal("for i in range(n): x = 3.7 * x * (1 - x)\nx", {{"x", x}, {"n", count}}).value();
    std::vector<std::string> found;
    for (const plan::Stage* stage : local.plan.Stages()) found.push_back(plan::BodyKey(*stage));
    return found;
  };
  EXPECT_EQ(keys(0), keys(1'000'003));
}

TEST(Loop, MovesAndKeepsOnlyWhatItMust) {
  const Tensor x = RandomTensor(DType::kFloat64, {1 << 17}, 0, 1, 1);
  const auto plan_of = [&](const std::string& program) {
    return LowerLocal(program, {{"x", x}}).value().plan;
  };
  const auto large_passes_in_loops = [&](const plan::Plan& plan) {
    std::int64_t passes = 0;
    std::int64_t rounds = 0;
    for (const plan::Step& step : plan.steps) {
      if (const auto* jump = std::get_if<plan::Jump>(&step)) {
        if (jump->kind == plan::Jump::Kind::kEnter) rounds = jump->count;
        if (jump->kind == plan::Jump::Kind::kRepeat) rounds = 0;
      } else if (const auto* stage = std::get_if<plan::Stage>(&step)) {
        if (ElementCount(stage->shape) >= x.size()) passes += rounds;
      }
    }
    return passes;
  };
  EXPECT_LE(large_passes_in_loops(plan_of("for i in range(1000): x = 3.7 * x * (1 - x)\nx")), 64);
  const std::string fills =
      "y = x * 0; t = 0.0\nfor i in range(1000):\n  t = sin(t + x[i]); y[i] = t\n";
  EXPECT_EQ(large_passes_in_loops(plan_of(fills + "y")), 0);
  const plan::Plan gradient = plan_of(fills + "grad(sum(y * y), x)");
  EXPECT_EQ(large_passes_in_loops(gradient), 0);
  EXPECT_LT(plan::PlanMemory(gradient, plan::TemporariesOf(gradient)).bytes, 5 * x.bytes().size());
}

TEST(Loop, IsExplained) {
  const std::vector<double> x(128);
  EXPECT_THAT(
      Explained("for i in range(10):\n  if max(x) > 9: break\n  x = cumsum(x)\nx", {{"x", x}}),
      ::testing::AllOf(::testing::StartsWith("At most "),
                       ::testing::HasSubstr("Loop 10 times over the steps up to"),
                       ::testing::HasSubstr("unless the loop breaks")));
}

}  // namespace
}  // namespace tensorwire::testing
