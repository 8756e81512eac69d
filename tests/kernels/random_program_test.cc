// Seeded programs, run whole and one statement at a time, with each statement checked by a model.

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "core/layout.h"
#include "tests/kernels/on_each_backend.h"
#include "tests/support/model.h"
#include "tests/support/naive.h"

namespace tensorwire::testing {
namespace {

struct Statement {
  std::string text;
  Model want;
  double ulps = 0;
  std::string before = {};  // Assignments that the text needs.
};

// Makes statements over the tensors so far. All are floats, bar the conditions within a statement.
class StatementMaker {
 public:
  explicit StatementMaker(Random& random) : random_(random) {}

  void Add(const std::string& name, const TensorView& tensor) {
    known_.push_back({name, Model::Of(tensor)});
  }

  // Each uses the last tensor, so that the whole program matters to its result.
  Statement Next() {
    const Statement& x = known_.back();
    const auto rank = std::ssize(x.want.shape);
    switch (Below(rank == 0 || x.want.values.empty() ? 5 : 12)) {
      case 0:
        return Unary(x);
      case 1:
        return Choice(x, Partner(x), Partner(x));
      case 5:
        return Slice(x, Below(rank));
      case 6:
        return Swap(x, Below(rank), Below(rank));
      case 7:
        return {"reshape(" + x.text + ", (" + absl::StrJoin(Reversed(x.want.shape), ",") + "))",
                {Reversed(x.want.shape), x.want.values}};
      case 8:
        return Gather(x, Below(rank));
      case 9:
        return Centre(x, Below(rank));
      case 10:
        return Join(x, Below(rank));
      case 11:
        return Shift(x, Below(rank));
      default:
        return Binary(x, Partner(x));
    }
  }

 private:
  std::int64_t Below(std::int64_t bound) { return static_cast<std::int64_t>(random_() % bound); }

  static Shape Reversed(const Shape& shape) { return {shape.rbegin(), shape.rend()}; }

  // A tensor that broadcasts to x, or a number that every float dtype holds exactly.
  Statement Partner(const Statement& x) {
    const Statement& other = known_[Below(std::ssize(known_))];
    if (Below(4) > 0 && BroadcastsTo(other.want.shape, x.want.shape)) return other;
    const double number = static_cast<double>(Below(15) - 7) / 4 + 0.125;
    return {absl::StrFormat("%g", number), {{}, {number}}};
  }

  static Statement Map(std::string text, const Statement& x, double ulps, auto element) {
    return {std::move(text), Model::Generate(x.want.shape, element), ulps};
  }

  Statement Unary(const Statement& x) {
    using Function = long double (*)(long double);
    const std::vector<std::tuple<const char*, double, Function>> all = {
        {"-", 0, [](long double v) { return -v; }},
        {"abs", 0, fabsl},
        {"sqrt", 0.51, sqrtl},
        {"log", 2, logl},
        {"float32", 0, [](long double v) { return v; }}};
    const auto [name, ulps, function] = all[Below(std::ssize(all))];
    const bool positive = ulps > 0;
    return Map(name + ((positive ? "(abs(" : "((") + x.text + "))"), x, ulps, [&](const Shape& i) {
      return function(positive ? fabsl(x.want.At(i)) : x.want.At(i));
    });
  }

  Statement Binary(const Statement& x, const Statement& y) {
    const char symbol = "+-*/"[Below(4)];
    return Map(absl::StrFormat("%s %c %s", x.text, symbol, y.text), x, 0.51, [&](const Shape& i) {
      const long double a = x.want.At(i);
      const long double b = y.want.At(i);
      if (symbol == '+' || symbol == '-') return symbol == '+' ? a + b : a - b;
      return symbol == '*' ? a * b : a / b;
    });
  }

  static Statement Choice(const Statement& x, const Statement& y, const Statement& z) {
    return Map(absl::StrFormat("where(%s < %s, %s, %s)", x.text, y.text, z.text, x.text), x, 0,
               [&](const Shape& i) { return (x.want.At(i) < y.want.At(i) ? z : x).want.At(i); });
  }

  // Index i along `axis` of the result is index picks[i] of x.
  static Statement Pick(std::string text, const Statement& x, std::int64_t axis,
                        const std::vector<std::int64_t>& picks) {
    Shape shape = x.want.shape;
    shape[axis] = std::ssize(picks);
    return {std::move(text), Model::Generate(shape, [&](Shape i) {
              i[axis] = picks[i[axis]];
              return x.want.At(i);
            })};
  }

  Statement Slice(const Statement& x, std::int64_t axis) {
    const std::int64_t extent = x.want.shape[axis];
    const std::int64_t step = std::array{1, 1, 2, -1, -3}[Below(5)];
    const std::int64_t skipped = Below(std::min<std::int64_t>(extent, 3));
    std::vector<std::int64_t> picks;
    for (auto i = step > 0 ? skipped : extent - 1 - skipped; i >= 0 && i < extent; i += step) {
      picks.push_back(i);
    }
    return Pick(Along(x.text, axis, absl::StrFormat("%d::%d", picks[0], step)), x, axis, picks);
  }

  static std::string Along(const std::string& name, std::int64_t axis, const std::string& index) {
    std::string text = name + "[";
    for (std::int64_t d = 0; d < axis; ++d) text += ":, ";
    return text + index + "]";
  }

  // The end of x, and then its start.
  Statement Join(const Statement& x, std::int64_t axis) {
    const std::int64_t cut = Below(x.want.shape[axis]);
    std::vector<std::int64_t> picks(x.want.shape[axis]);
    std::iota(picks.begin(), picks.end(), 0);
    std::ranges::rotate(picks, picks.begin() + cut);
    return Pick(absl::StrFormat("concat([%s, %s], axis=%d)",
                                Along(x.text, axis, absl::StrFormat("%d:", cut)),
                                Along(x.text, axis, absl::StrFormat(":%d", cut)), axis),
                x, axis, picks);
  }

  // Two updates, each of which reads what it overwrites.
  static Statement Shift(const Statement& x, std::int64_t axis) {
    std::vector<std::int64_t> picks(x.want.shape[axis]);
    for (std::int64_t i = 2; i < std::ssize(picks); ++i) picks[i] = i - 2;
    Statement statement = Pick("u", x, axis, picks);
    const std::string once = Along("u", axis, "1:") + " = " + Along("u", axis, ":-1") + "; ";
    statement.before = "u = " + x.text + "; " + once + once;
    return statement;
  }

  static Statement Gather(const Statement& x, std::int64_t axis) {
    const std::int64_t extent = x.want.shape[axis];
    std::vector<std::int64_t> picks(extent);
    for (std::int64_t i = 0; i < extent; ++i) picks[i] = i * i % extent;
    return Pick(
        absl::StrFormat("take(%s, arange(%d)**2 %% %d, axis=%d)", x.text, extent, extent, axis), x,
        axis, picks);
  }

  static Statement Swap(const Statement& x, std::int64_t a, std::int64_t b) {
    const auto swapped = [=](Shape values) {
      std::swap(values[a], values[b]);
      return values;
    };
    Shape axes(x.want.shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    return {absl::StrFormat("transpose(%s, (%s))", x.text, absl::StrJoin(swapped(axes), ",")),
            Model::Generate(swapped(x.want.shape),
                            [&](const Shape& i) { return x.want.At(swapped(i)); })};
  }

  static Statement Centre(const Statement& x, std::int64_t axis) {
    const Model most = ReduceModel("max", x.want, {axis});
    return Map(absl::StrFormat("%s - max(%s, %d, keepdims=true)", x.text, x.text, axis), x, 0.51,
               [&](const Shape& i) { return x.want.At(i) - most.At(i); });
  }

  Random& random_;
  std::deque<Statement> known_;  // Each by its name.
};

class RandomPrograms : public OnEachBackend {};

TW_ON_EACH_BACKEND(RandomPrograms);

TEST_P(RandomPrograms, GiveTheSameBitsFusedAndStepByStepAndAgreeWithAModel) {
  helpers_.ParallelFor(60, [&](std::int64_t seed) {
    Random random(seed);
    StatementMaker maker(random);
    Shape shape = RandomShape(random);
    while (ElementCount(shape) > 10'000) shape = RandomShape(random);
    std::deque<Strided> operands;
    std::vector<Input> inputs;
    for (const char* name : {"a", "b", "c"}) {
      const DType dtype =
          std::array{DType::kFloat16, DType::kFloat32, DType::kFloat64}[random() % 3];
      const Shape own = *name == 'c' ? shape : RandomlyBroadcastFrom(shape, random);
      inputs.push_back({name, operands.emplace_back(RandomView(dtype, own, random)).view});
      maker.Add(name, operands.back().view);
    }

    std::string program;
    std::deque<Tensor> steps;
    std::vector<Input> known = inputs;
    for (int i = 0; i < 9; ++i) {
      const Statement statement = maker.Next();
      const std::string name = absl::StrFormat("t%d", i);
      program += statement.before + name + " = " + statement.text + "; ";
      const Tensor& step = steps.emplace_back(Evaluate(statement.before + statement.text, known));
      ASSERT_TRUE(Agrees(step, statement.want, statement.ulps)) << seed << ": " << program;
      known.push_back({name, step});
      maker.Add(name, step);
    }
    TW_ASSERT_OK_AND_ASSIGN(const auto fused, EvaluateLocal(*engine_, program + "t8, t4", inputs));
    EXPECT_TRUE(Same(fused[0], steps[8])) << seed << ": " << program;
    EXPECT_TRUE(Same(fused[1], steps[4])) << seed << ": " << program;
  });
}

}  // namespace
}  // namespace tensorwire::testing
