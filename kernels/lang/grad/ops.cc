// The rule of an elementwise op is the formula among its traits.

#include <array>
#include <optional>
#include <utility>

#include <absl/strings/str_format.h>

#include "kernels/lang/expressions.h"
#include "kernels/lang/grad/formula_functions.h"
#include "kernels/lang/grad/rules.h"
#include "kernels/lang/parser.h"
#include "kernels/lang/statements.h"

namespace tensorwire::lang::grad {
namespace {

constexpr std::array<std::string_view, 3> kOperandNames = {"x", "y", "z"};

// A tensor has at least 32 bits. A number is as it was before it was cast to meet the tensors, so
// the host can compute with it.
ir::ValueId ForFormula(Expr value) {
  ir::Builder& b = *value.builder;
  ir::ValueId id = value.id;
  if (!b.IsNumber(id)) return Widened(value).id;
  const DTypeKind kind = KindOf(value.dtype());
  if (kind == DTypeKind::kBool) return id;
  const DType wide = kind == DTypeKind::kComplex ? DType::kComplex128 : DType::kFloat64;
  if (value.dtype() != wide) id = b.node(b.NodeOf(id)).operands[0];
  return b.Cast(id, wide);
}

bool IsName(const Expression& expression, std::string_view name) {
  return expression.kind == Expression::Kind::kName && expression.name == name;
}

bool IsOperator(const Expression& expression, std::string_view name) {
  return expression.kind == Expression::Kind::kOperator && expression.name == name;
}

// The operands of a node that applies that op, or else nothing.
ir::ValueList OperandsIf(std::string_view op, Expr value) {
  const ir::Node& node = value.builder->node(value.builder->NodeOf(value.id));
  const auto* apply = std::get_if<ir::node::Apply>(&node.operation);
  return apply != nullptr && apply->op == &ir::OpNamed(op) ? node.operands : ir::ValueList{};
}

// Adds the nodes of one formula, and gives the operand its part.
class Formula {
 public:
  Formula(std::string_view text, Step& step)
      : step_(step),
        b_(step.builder()),
        syntax_(Parse(text).value()),
        scope_(syntax_, b_, FormulaFunctions()),
        g_(ChooseG()) {
    for (ExpressionId id{}; id < syntax_.expressions.next_id(); id = ir::Advance(id, 1)) {
      syntax_.expressions[id].position = step.node().position;
    }
    for (std::size_t i = 0; i < step.operand_count(); ++i) {
      scope_.Bind(kOperandNames[i], {.value = ForFormula(step.operand(i))});
    }
    scope_.Bind("r", {.value = ForFormula(step.result())});
    scope_.Bind("g", {.value = g_.id});
  }

  void GiveTo(std::size_t operand) && {
    if (!AddStatements(syntax_, scope_, b_).ok()) return;
    const Expr part = Linear(syntax_.result);
    if (!b_.status().ok()) return;
    step_.Give(operand, needs_guard_ ? step_.Guarded(part, g_) : part,
               OperandsIf("where", part).empty() ? Gaps::kNone : Gaps::kSome);
    if (divisor_ == step_.operand(operand).id) {
      step_.SetLastNumerator(operand, part.Another(OperandsIf("divide", part)[0]));
    }
  }

 private:
  // If the cotangent is a quotient by the result, as that of log's operand is, and the formula has
  // the result as a factor, the two cancel.
  Expr ChooseG() {
    const std::optional<ExpressionId> r = FactorNamed("r", syntax_.result);
    const std::optional<Expr> numerator = r ? step_.GTimesResult() : std::nullopt;
    if (!numerator) return Widened(step_.g());
    syntax_.expressions[*r] = {
        .kind = Expression::Kind::kLiteral, .literal = ir::ScalarFrom(1.0), .first = *r};
    return *numerator;
  }

  std::optional<ExpressionId> FactorNamed(std::string_view name, ExpressionId id) const {
    const Expression& whole = syntax_.expressions[id];
    if (IsName(whole, name)) return id;
    if (IsOperator(whole, "multiply")) {
      if (const auto found = FactorNamed(name, whole.operands[1])) return found;
    } else if (!IsOperator(whole, "divide") && !IsOperator(whole, "negative")) {
      return std::nullopt;
    }
    return FactorNamed(name, whole.operands[0]);
  }

  bool NamesG(ExpressionId whole) const {
    bool found = false;
    syntax_.ForEachPart(whole,
                        [&](ExpressionId id) { found |= IsName(syntax_.expressions[id], "g"); });
    return found;
  }

  ir::ValueId Plain(ExpressionId id) {
    AddExpression(syntax_, id, scope_, b_);
    return b_.status().ok() ? scope_.Value(id) : g_.id;
  }

  // Of an expression that names g. Only a factor that is no literal can turn a gap into a NaN.
  Expr Linear(ExpressionId id) {
    const Expression& whole = syntax_.expressions[id];
    const ir::Op* const op = whole.operands.empty() ? nullptr : ir::FindOp(whole.name);
    if (op == nullptr) return g_.Another(Plain(id));
    ir::ValueList operands;
    for (const ExpressionId each : whole.operands) {
      operands.push_back(NamesG(each) ? Linear(each).id : Plain(each));
    }
    if (id == syntax_.result && IsOperator(whole, "divide")) divisor_ = operands[1];
    if (step_.has_gaps() && (IsOperator(whole, "multiply") || IsOperator(whole, "divide"))) {
      const std::size_t factor = NamesG(whole.operands[0]) ? 1 : 0;
      if (syntax_.expressions[whole.operands[factor]].kind != Expression::Kind::kLiteral) {
        const Expr tensor = Cast(g_.Another(operands[factor]), b_.OperandDType(*op, operands));
        operands[factor] = step_.Shielded(tensor, g_).id;
        needs_guard_ = true;
      }
    }
    return g_.Another(b_.Apply(*op, std::move(operands)));
  }

  Step& step_;
  ir::Builder& b_;
  Syntax syntax_;
  Scope scope_;
  const Expr g_;
  bool needs_guard_ = false;
  std::optional<ir::ValueId> divisor_;  // If the whole formula is a quotient.
};

}  // namespace

void Differentiate(const ir::node::Apply& apply, Step& step) {
  const ops::Traits& traits = apply.op->traits;
  for (std::size_t i = 0; i < step.operand_count(); ++i) {
    if (!step.Wants(i)) continue;
    const bool is_complex = KindOf(step.operand(i).dtype()) == DTypeKind::kComplex;
    const char* const own = is_complex ? traits.complex_derivatives[i] : nullptr;
    const char* const text = own != nullptr ? own : traits.derivatives[i];
    const std::string_view formula = text != nullptr ? text : ops::kRefused;
    if (formula == ops::kRefused) {
      return step.Refuse(traits.arity == 1
                             ? traits.name
                             : absl::StrFormat("operand %d of %s", i + 1, traits.name));
    }
    if (formula != "0") Formula(formula, step).GiveTo(i);
  }
}

}  // namespace tensorwire::lang::grad
