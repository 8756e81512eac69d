// How long planning takes for a program whose text has been checked, by the shape and the size of
// the program. A node is a call, an operator, a subscript or a literal. Prints one JSON object a
// line. The one argument, if given, is the name of the only shape to measure.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "bench/support.h"
#include "kernels/lang/build_program.h"
#include "kernels/plan/plan.h"

namespace tensorwire::bench {
namespace {

constexpr std::int64_t kLength = 1 << 20;

// A program is `start`, then as many steps as make up the nodes, and then `end`. It reads `x`, and
// `y0` and so on if `has_many_inputs`.
struct Family {
  std::string_view name;
  int nodes_per_step;
  std::function<std::string(int)> step;
  std::string_view start = "s = x;";
  std::string_view end = "s";
  bool has_many_inputs = false;
  bool has_many_results = false;  // Then each step ends by naming one `r<step>`.
};

constexpr int kMany = 1000;

std::vector<Family> Families() {
  const auto same = [](std::string_view text) { return [text](int) { return std::string(text); }; };
  return {
      {"chain", 4, same("s = sin(s) * 0.5 + x;")},
      {.name = "wide_sum",
       .nodes_per_step = 3,
       .step = [](int i) { return absl::StrFormat("s = s + y%d * %d;", i % kMany, i); },
       .has_many_inputs = true},
      {"sibling_reductions", 4, [](int i) { return absl::StrFormat("s = s + sum(x * %d);", i); },
       "s = 0;"},
      {"chained_reductions", 4, same("s = s * 0.5 - mean(s);")},
      {.name = "many_results",
       .nodes_per_step = 20,
       .step =
           [](int i) {
             std::string text;
             for (int k = 0; k < 5; ++k) text += "s = sin(s) * 0.5 + x;";
             return absl::StrCat(text, "r", i, " = s;");
           },
       .end = "",
       .has_many_results = true},
      {"stencil", 13, same("s = (s[2:] + s[:-2]) * 0.25 + s[1:-1] * 0.5;")},
      {"views", 4, same("s = sin(s)[::-1] + x;")},
      {"gathers", 3, same("s = sin(take(s, i)) + x;"), "s = x; i = int64(x);"},
      {"updates", 8, [](int i) { return absl::StrFormat("s[%d] = s[%d] * 0.5 + 1;", i + 1, i); }},
      {"concat", 5, [](int i) { return absl::StrFormat("x[%d:%d] * 2,", 64 * i, 64 * i + 64); },
       "concat([", "])"},
  };
}

// Gives the least time of several, since others' load only adds to it.
void Measure(std::string_view name, const std::string& text, int nodes, int more_inputs) {
  lang::Source source{text, {{"x", DType::kFloat32}}};
  for (int i = 0; i < more_inputs; ++i)
    source.parameters.push_back({absl::StrCat("y", i), DType::kFloat32});
  std::vector<plan::Argument> arguments;
  arguments.reserve(source.parameters.size());
  for (int i = 0; i <= more_inputs; ++i)
    arguments.emplace_back(plan::TensorArgument{{kLength}, {i}});
  const std::vector<std::size_t> bytes(arguments.size(), kLength * sizeof(float));
  const ir::Program program = Must(lang::BuildProgram(source));

  const int repeats = std::max(5000 / nodes, 1);
  std::size_t steps = 0;
  std::vector<double> samples(15);
  for (double& seconds : samples) {
    seconds = SecondsOf([&] {
      for (int i = 0; i < repeats; ++i)
        steps = Must(plan::Lower(program, arguments, bytes)).steps.size();
    });
  }
  const double micros = 1e6 * Quantile(samples, 0) / repeats;
  std::cout
      << absl::StrFormat(
             R"({"program": "%s", "nodes": %d, "steps": %d, "us": %.2f, "us_per_node": %.3f})",
             name, nodes, steps, micros, micros / nodes)
      << '\n';
}

void Measure(const Family& family, int nodes) {
  const int steps = nodes / family.nodes_per_step;
  std::string text(family.start);
  for (int i = 0; i < steps; ++i) text += family.step(i);
  text += family.end;
  for (int i = 0; family.has_many_results && i < steps; ++i) absl::StrAppend(&text, "r", i, ",");
  Measure(family.name, text, steps * family.nodes_per_step,
          family.has_many_inputs ? std::min(steps, kMany) : 0);
}

}  // namespace
}  // namespace tensorwire::bench

int main(int argc, char** argv) {
  namespace bench = tensorwire::bench;
  const auto is_wanted = [&](std::string_view name) { return argc < 2 || name == argv[1]; };
  if (is_wanted("erfinv")) bench::Measure("erfinv", "erfinv(x)", 1, 0);
  for (const bench::Family& family : bench::Families()) {
    if (!is_wanted(family.name)) continue;
    for (const int nodes : {100, 1000, 20'000}) bench::Measure(family, nodes);
  }
}
