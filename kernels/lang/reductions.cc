// Each reduction is made of folds. Those that need several passes compute the expression under them
// in each, and so never store it.

#include <array>

#include <absl/functional/function_ref.h>
#include <absl/strings/str_format.h>

#include "kernels/lang/functions.h"
#include "kernels/ops/squares.h"

namespace tensorwire::lang {
namespace {

// The widest dtype of the same sort. Bools count as signed.
DType Widest(DType dtype) {
  if (KindOf(dtype) == DTypeKind::kComplex) return DType::kComplex128;
  if (KindOf(dtype) == DTypeKind::kFloat) return DType::kFloat64;
  return dtype >= DType::kUInt8 ? DType::kUInt64 : DType::kInt64;
}

class Reduction {
  // What becomes of a fold's value before it is stored. It may use numbers, but no other tensor.
  using Finish = absl::FunctionRef<int(int folded)>;

 public:
  Reduction(const Arguments& arguments, ir::Builder& builder)
      : arguments_(arguments),
        b_(builder),
        x_(arguments.Value("x")),
        dtype_(builder.DTypeOf(x_)),
        axes_(arguments.AxisList("axis")) {
    x_ = b_.CastToTensor(x_, dtype_);
  }

  int Sum() {
    const DType result = TotalDType();
    return Shaped(Total(b_.Cast(x_, result), result, CastTo(result)));
  }

  int Cumsum() {
    fold_kind_ = ir::Node::Kind::kRunningFold;
    if (!arguments_.OneAxis()) {
      x_ = b_.Flatten(x_);
      axes_ = ir::Axes{{0}};
    }
    const DType result = TotalDType();
    return Total(b_.Cast(x_, result), result, CastTo(result));
  }

  int Prod() {
    const DType result = TotalDType();
    RefuseComplex(result);
    const int x = b_.Cast(b_.Cast(x_, result), Widest(result));
    const bool is_float = KindOf(result) == DTypeKind::kFloat;
    return Shaped(Fold(is_float ? "scaled_product" : "product", {x}, CastTo(result)));
  }

  int Mean() {
    const DType result = FractionDType();
    const bool complex = KindOf(result) == DTypeKind::kComplex;
    const int x = HasLongIntegers() && result == DType::kFloat64
                      ? x_
                      : b_.Cast(x_, complex ? DType::kComplex128 : DType::kFloat64);
    return Shaped(Average(x, result, Count(), CastTo(result)));
  }

  int Var() { return Spread(false); }
  int Std() { return Spread(true); }

  int Min() { return Extreme("min"); }
  int Max() { return Extreme("max"); }
  int Argmin() { return PositionOfExtreme("argmin"); }
  int Argmax() { return PositionOfExtreme("argmax"); }

  int Any() { return Shaped(Fold("max", {b_.Cast(x_, DType::kBool)}, Keep)); }
  int All() { return Shaped(Fold("min", {b_.Cast(x_, DType::kBool)}, Keep)); }

  int Logsumexp() {
    const DType result = FractionDType();
    RefuseComplex(result);
    const bool wide = result == DType::kFloat64 || dtype_ == DType::kFloat64;
    return Shaped(
        Fold("logsumexp", {b_.Cast(x_, wide ? DType::kFloat64 : DType::kFloat32)}, CastTo(result)));
  }

 private:
  static int Keep(int folded) { return folded; }

  struct Caster {
    int operator()(int node) const { return builder->Cast(node, dtype); }
    ir::Builder* builder;
    DType dtype;
  };
  Caster CastTo(DType dtype) { return {&b_, dtype}; }

  int Fold(std::string_view name, ir::NodeList operands, Finish finish,
           bool needs_elements = false) {
    if (!b_.status().ok()) return x_;
    const ir::Accumulator& accumulator = ir::AccumulatorNamed(name, b_.DTypeOf(operands[0]));
    const int folded = b_.Add({.kind = fold_kind_,
                               .dtype = accumulator.empty.dtype,
                               .operands = std::move(operands),
                               .accumulator = &accumulator,
                               .axes = axes_,
                               .needs_elements = needs_elements});
    return b_.View(ir::Node::Kind::kFinish, {finish(folded)});
  }

  // Adds in a type wider than `result`. For float64 that is a pair: the sum and its error.
  int Total(int x, DType result, Finish finish) {
    if (result != DType::kFloat64) return Fold("sum", {b_.Cast(x, Widest(b_.DTypeOf(x)))}, finish);
    return Fold("compensated_sum", {x},
                [&](int sum) { return finish(b_.Apply("round_compensated", {sum})); });
  }

  int Average(int x, DType result, int count, Finish finish) {
    if (result != DType::kFloat64) {
      return Total(x, result, [&](int sum) { return finish(b_.Apply("divide", {sum, count})); });
    }
    return Fold("compensated_sum", {x},
                [&](int sum) { return finish(b_.Apply("divide_compensated", {sum, count})); });
  }

  int Spread(bool root) {
    const DType result = FractionDType();
    RefuseComplex(result);
    int freedom = Count();
    if (arguments_.Has("ddof")) {
      freedom = b_.Apply("subtract", {freedom, arguments_.RealNumber("ddof")});
      freedom = b_.Apply("maximum", {freedom, b_.Integer(0)});
    }
    if (dtype_ == DType::kFloat64) return Shaped(SpreadOfFloat64(freedom, root, result));
    const int x = b_.Cast(HasLongIntegers() ? AboveLeast() : x_, DType::kFloat64);
    const int deviation = b_.Apply("subtract", {x, Average(x, result, Count(), Keep)});
    const int square = b_.Apply("multiply", {deviation, deviation});
    return Shaped(Average(square, result, freedom, [&](int variance) {
      return b_.Cast(root ? b_.Apply("sqrt", {variance}) : variance, result);
    }));
  }

  // The square of a float64 may be out of range, so the sum of squares comes with its unit.
  int SpreadOfFloat64(int freedom, bool root, DType result) {
    const int mean = Average(x_, DType::kFloat64, Count(), Keep);
    return Fold("squares", {x_, mean}, [&](int sum) {
      constexpr double kUnit = ops::SquaresAccumulator<double>::kUnit;
      const int low = b_.Apply("imag", {sum});
      const int is_large = b_.Apply("greater", {low, b_.Integer(0)});
      const int outer = b_.Apply("where", {is_large, b_.Real(kUnit), b_.Real(1 / kUnit)});
      const int unit = b_.Apply("where", {b_.Apply("isinf", {low}), outer, b_.Real(1)});
      const int total = b_.Apply("add", {b_.Apply("real", {sum}), FiniteOrZero(low)});
      const int variance = b_.Apply("divide", {total, freedom});
      const int factor =
          root ? b_.Apply("sqrt", {variance}) : b_.Apply("multiply", {variance, unit});
      return b_.Cast(b_.Apply("multiply", {factor, unit}), result);
    });
  }

  // Whether float64 may round the elements.
  bool HasLongIntegers() const { return dtype_ == DType::kInt64 || dtype_ == DType::kUInt64; }

  // How far each integer is above the least. float64 holds that exactly if they are close together.
  int AboveLeast() {
    return b_.Cast(b_.Apply("subtract", {x_, Fold("min", {x_}, Keep)}), DType::kUInt64);
  }

  int Extreme(std::string_view name) {
    const DType dtype = arguments_.GivenDType().value_or(dtype_);
    RefuseComplex(dtype);
    return Shaped(Fold(name, {b_.Cast(x_, dtype)}, Keep, /*needs_elements=*/true));
  }

  int PositionOfExtreme(std::string_view name) {
    RefuseComplex(dtype_);
    const int position = b_.Add({.kind = ir::Node::Kind::kPosition,
                                 .dtype = DType::kInt64,
                                 .operands = {x_},
                                 .axes = axes_});
    return Shaped(Fold(name, {x_, position}, Keep, /*needs_elements=*/true));
  }

  int Count() {
    return b_.Add({.kind = ir::Node::Kind::kCount,
                   .dtype = DType::kInt64,
                   .is_number = true,
                   .operands = {x_},
                   .axes = axes_});
  }

  int FiniteOrZero(int x) {
    return b_.Apply("where", {b_.Apply("isfinite", {x}), x, b_.Integer(0)});
  }

  int Shaped(int kept) {
    return arguments_.Flag("keepdims") ? kept : b_.View(ir::Node::Kind::kSqueeze, {kept}, axes_);
  }

  DType TotalDType() const {
    const bool whole = KindOf(dtype_) < DTypeKind::kFloat;
    return arguments_.GivenDType().value_or(whole ? Widest(dtype_) : dtype_);
  }

  DType FractionDType() {
    const DType natural = KindOf(dtype_) < DTypeKind::kFloat ? DType::kFloat64 : dtype_;
    const DType dtype = arguments_.GivenDType().value_or(natural);
    if (KindOf(dtype) < KindOf(natural)) {
      b_.Fail(absl::StrFormat("%s of %s cannot have dtype %s", arguments_.function(),
                              NameOf(dtype_), NameOf(dtype)));
    }
    return dtype;
  }

  void RefuseComplex(DType dtype) {
    if (KindOf(dtype) != DTypeKind::kComplex) return;
    b_.Fail(
        absl::StrFormat("%s takes real operands, not %s", arguments_.function(), NameOf(dtype)));
  }

  const Arguments& arguments_;
  ir::Builder& b_;
  int x_;
  const DType dtype_;
  ir::Axes axes_;
  ir::Node::Kind fold_kind_ = ir::Node::Kind::kFold;
};

template <int (Reduction::*kMethod)()>
int Reduce(const Arguments& arguments, ir::Builder& builder) {
  Reduction reduction(arguments, builder);
  return (reduction.*kMethod)();
}

}  // namespace

std::span<const Function> Reductions() {
  constexpr std::string_view kPlain = "x, axis?, *, keepdims?";
  constexpr std::string_view kTyped = "x, axis?, *, keepdims?, dtype?";
  constexpr std::string_view kSpread = "x, axis?, *, keepdims?, dtype?, ddof?";
  static constexpr auto kFunctions = std::to_array<Function>({
      {"sum", kTyped, &Reduce<&Reduction::Sum>, "The total, added in a wider type"},
      {"prod", kTyped, &Reduce<&Reduction::Prod>,
       "The product; a float overflows only if the result does"},
      {"mean", kTyped, &Reduce<&Reduction::Mean>, "The average"},
      {"var", kSpread, &Reduce<&Reduction::Var>, "The variance, about the mean of an earlier pass"},
      {"std", kSpread, &Reduce<&Reduction::Std>, "The standard deviation"},
      {"logsumexp", kTyped, &Reduce<&Reduction::Logsumexp>, "log(sum(exp(x))), without overflow"},
      {"min", kTyped, &Reduce<&Reduction::Min>, "The least element; NaN if there is one"},
      {"max", kTyped, &Reduce<&Reduction::Max>, "The greatest element; NaN if there is one"},
      {"argmin", kPlain, &Reduce<&Reduction::Argmin>, "Where the least element first is"},
      {"argmax", kPlain, &Reduce<&Reduction::Argmax>, "Where the greatest element first is"},
      {"any", kPlain, &Reduce<&Reduction::Any>, "Whether some element is not 0"},
      {"all", kPlain, &Reduce<&Reduction::All>, "Whether no element is 0"},
      {"cumsum", "x, axis?, *, dtype?", &Reduce<&Reduction::Cumsum>, "Running totals"},
  });
  return kFunctions;
}

}  // namespace tensorwire::lang
