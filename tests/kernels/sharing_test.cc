// What sharing and pruning must leave alone: a program's results, and the kernels that it needs.

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "kernels/lang/build_program.h"
#include "tests/kernels/on_each_backend.h"

namespace tensorwire::testing {
namespace {

// Few forms over few names, so that many statements repeat another and many are never used.
std::string RepetitiveProgram(std::mt19937& random) {
  const std::vector<std::string> forms = {
      "$a = $b * $n + $n",          "$a = exp($b * $n) - $c",
      "$a, $b = $b, $a - $c",       "$a = $b.T / $n",
      "$a[$i] = $b[:, $i] * $n",    "$a[1:] += $b[:-1]",
      "$a = $b - $c.max(axis=0)",   "$a = concat(($b[2:], $c[:2] * $n))",
      "$a = where($b > $n, $c, $n)"};
  const auto pick = [&](const std::vector<std::string>& items) {
    return items[random() % items.size()];
  };
  const std::vector<std::string> names = {"p", "q", "r"};
  std::string text = "p = q = r = x\n";
  for (int i = 0; i < 10; ++i) {
    const std::string form = pick(forms);
    for (int copies = 0; copies < 2; ++copies) {
      absl::StrAppend(&text,
                      absl::StrReplaceAll(form, {{"$a", pick(names)},
                                                 {"$b", pick(names)},
                                                 {"$c", pick(names)},
                                                 {"$i", pick({"0", "-1"})},
                                                 {"$n", pick({"0.5", "0.5", "-0.0", "0.0", "2"})}}),
                      "\n");
    }
  }
  return text + "p, q";
}

class Passes : public OnEachBackend {
 protected:
  std::vector<Tensor> EvaluateWith(ir::Passes passes, const std::string& text) {
    const plan::Argument x = plan::TensorArgument{{3, 3}};
    const auto bytes = std::as_bytes(std::span(nine_));
    const ir::Program program =
        lang::BuildProgram({text, {{"x", DType::kFloat32}}}, passes).value();
    LocalPlan local = {plan::Lower(program, {&x, 1}, std::vector{bytes.size()}).value(), {bytes}};
    return StartFuture(RunLocal(*engine_, std::move(local))).get().value();
  }

  const std::vector<float> nine_ = {0.1F, -0.7F, 1.3F, 0, 2.1F, -1.9F, 0.4F, 0.9F, -0.2F};
};

TW_ON_EACH_BACKEND(Passes);

TEST_P(Passes, ChangeNoBitOfAResult) {
  std::mt19937 random(5);
  // A GPU compiles each of the programs' kernels, and takes much longer.
  const int count = std::string(GetParam()) == "cpu" ? 40 : 3;
  for (int i = 0; i < count; ++i) {
    const std::string text = RepetitiveProgram(random);
    const std::vector<Tensor> plain = EvaluateWith({.prune = false, .share = false}, text);
    for (const ir::Passes passes : {ir::Passes{}, {.prune = false}, {.share = false}}) {
      const std::vector<Tensor> results = EvaluateWith(passes, text);
      EXPECT_TRUE(Same(results[0], plain[0])) << text;
      EXPECT_TRUE(Same(results[1], plain[1])) << text;
    }
  }
}

std::vector<std::string> KernelKeys(const std::string& program, double a = 0, double b = 0) {
  static constexpr float kElements[4] = {};
  const LocalPlan local =
      LowerLocal(program, {{"x", TensorView(kElements, {4})}, {"a", a}, {"b", b}}).value();
  std::vector<std::string> keys;
  keys.reserve(local.plan.steps.size());
  for (const plan::Step& step : local.plan.steps) {
    keys.push_back(plan::BodyKey(std::get<plan::Stage>(step)));
  }
  return keys;
}

TEST(Sharing, NumbersThatHappenToBeEqualNeedNoOtherKernel) {
  EXPECT_EQ(KernelKeys("exp(x * a) + sin(x * b)", 2, 2),
            KernelKeys("exp(x * a) + sin(x * b)", 2, 3));
  for (const char* form : {"x * 2 + N", "N + x * 2", "fma(x, 2, N)", "x * float32(2) + float32(N)",
                           "clip(x, 2, N)", "sum(x * 2) / N", "(x * 2 + N) * 3 + 3"}) {
    const auto with = [&](const char* number) {
      return KernelKeys(absl::StrReplaceAll(form, {{"N", number}}));
    };
    EXPECT_EQ(with("2"), with("7")) << form;
  }
}

}  // namespace
}  // namespace tensorwire::testing
