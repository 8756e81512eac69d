#include "kernels/lang/build_program.h"

#include <string_view>
#include <utility>

#include "core/status.h"
#include "kernels/ir/builder.h"
#include "kernels/ir/limits.h"
#include "kernels/lang/arguments.h"
#include "kernels/lang/functions.h"
#include "kernels/lang/literal.h"
#include "kernels/lang/parser.h"
#include "kernels/lang/suggest.h"

namespace tensorwire::lang {
namespace {

std::string UnknownOp(std::string_view name) {
  std::vector<std::string_view> names;
  for (const ir::Op& op : ir::Catalogue()) {
    names.emplace_back(op.traits.name);
    if (*op.traits.alias != '\0') names.emplace_back(op.traits.alias);
  }
  for (const Function& function : AllFunctions()) names.push_back(function.name);
  for (const DType dtype : AllDTypes()) names.push_back(NameOf(dtype));
  const std::string suggestion = Suggest(name, names);
  return "unknown op " + Quote(name) +
         (suggestion.empty() ? "; ListOps gives the ops" : suggestion);
}

class Checker {
  using Kind = Expression::Kind;

 public:
  absl::StatusOr<ir::Program> Check(const Source& source) && {
    TW_RETURN_IF_ERROR(AddParameters(source.parameters));
    TW_ASSIGN_OR_RETURN(const Syntax syntax, Parse(source.text));
    for (const Expression& expression : syntax.expressions) {
      builder_.MoveTo(expression.position);
      scope_.Append(MeaningOf(expression));
      TW_RETURN_IF_ERROR(builder_.status());
    }
    TW_RETURN_IF_ERROR(AddOutputs(syntax, source.output_dtypes));
    return std::move(program_);
  }

 private:
  absl::Status AddParameters(const std::vector<ir::Parameter>& parameters) {
    if (parameters.size() > ir::kMaxInputs) {
      return ir::ProgramTooLarge("there are %d inputs; the limit is %d", parameters.size(),
                                 ir::kMaxInputs);
    }
    for (const ir::Parameter& parameter : parameters) {
      if (!IsName(parameter.name) || parameter.name.size() > ir::kMaxInputNameBytes ||
          IsReserved(parameter.name)) {
        return InvalidArgument(
            "%s cannot name an input: a name has up to %d letters, digits and underscores, does "
            "not start with a digit, and is not a Python keyword, true, false, inf or nan",
            Quote(parameter.name), ir::kMaxInputNameBytes);
      }
      const int node = builder_.Add({.kind = ir::Node::Kind::kParameter,
                                     .dtype = parameter.dtype,
                                     .is_number = parameter.is_number,
                                     .parameter = static_cast<int>(program_.nodes.size())});
      if (!scope_.Bind(parameter.name, {.node = node})) {
        return InvalidArgument("two inputs are named %s", Quote(parameter.name));
      }
    }
    program_.parameters = parameters;
    return absl::OkStatus();
  }

  Meaning MeaningOf(const Expression& expression) {
    switch (expression.kind) {
      case Kind::kLiteral:
        return {&expression, builder_.Literal(expression.literal)};
      case Kind::kName:
        return scope_.LookUp(expression);
      case Kind::kCall:
        return {&expression, AddCall(expression)};
      case Kind::kOperator:
        return {&expression, expression.name == "pow"
                                 ? AddPower(expression)
                                 : AddOp(ir::OpNamed(expression.name), expression)};
      case Kind::kSubscript:
        return {&expression, AddSubscript(expression)};
      case Kind::kAssignment:
        if (IsReserved(expression.name))
          builder_.Fail("cannot assign to " + Quote(expression.name));
        scope_.Bind(expression.name, scope_[expression.operands[0]]);
        return {&expression};
      default:
        return {&expression};
    }
  }

  int AddCall(const Expression& call) {
    if (const Function* function = FindFunction(call.name)) {
      const Arguments arguments(call, function->parameters, scope_, builder_);
      return builder_.status().ok() ? function->expand(arguments, builder_) : 0;
    }
    if (const std::optional<DType> dtype = DTypeNamed(call.name)) {
      const Arguments arguments(call, "x", scope_, builder_);
      return builder_.status().ok() ? builder_.CastToTensor(arguments.Value("x"), *dtype) : 0;
    }
    const ir::Op* op = ir::FindOp(call.name);
    return op != nullptr ? AddOp(*op, call) : builder_.Fail(UnknownOp(call.name));
  }

  int AddOp(const ir::Op& op, const Expression& call) {
    if (std::ssize(call.operands) != op.traits.arity) {
      return builder_.Fail(absl::StrFormat("%s takes %d operand%s, not %d", call.name,
                                           op.traits.arity, op.traits.arity == 1 ? "" : "s",
                                           call.operands.size()));
    }
    ir::NodeList operands;
    for (const int operand : call.operands) {
      if (scope_.Is(operand, Kind::kKeyword)) {
        return builder_.Fail(absl::StrFormat("%s takes no keywords", call.name));
      }
      operands.push_back(scope_.Value(operand));
    }
    return builder_.Apply(op, std::move(operands));
  }

  // Some literal exponents have a faster op that is as accurate.
  int AddPower(const Expression& power) {
    const ir::Op& pow = ir::OpNamed("pow");
    if (!scope_.Is(power.operands[1], Kind::kLiteral)) return AddOp(pow, power);
    const double exponent = std::visit([](auto value) { return static_cast<double>(value); },
                                       scope_[power.operands[1]].expression->literal);
    ir::NodeList operands = {scope_.Value(power.operands[0]), scope_.Value(power.operands[1])};
    if (builder_.IsNumber(operands[0])) {
      if (exponent < 0) operands[1] = builder_.Cast(operands[1], DType::kFloat64);
      return builder_.Apply(pow, operands);
    }
    const DType dtype = builder_.OperandDType(pow, operands);
    if (exponent < 0 && KindOf(dtype) < DTypeKind::kFloat) {
      return builder_.Fail(
          "an integer tensor has no negative powers; write the exponent as a float");
    }
    const int base = builder_.Cast(operands[0], dtype);
    if (exponent == 2) return builder_.Apply("multiply", {base, base});
    if (exponent == 0.5) return builder_.Apply("sqrt", {base});
    if (exponent == -1) return builder_.Apply("reciprocal", {base});
    return builder_.Apply(pow, operands);
  }

  int AddSubscript(const Expression& subscript) {
    const int target = scope_.Value(subscript.operands[0]);
    ir::Node node{.kind = ir::Node::Kind::kSubscript,
                  .dtype = builder_.DTypeOf(target),
                  .operands = {target}};
    // Each dimension may be dropped and another added, beside one ellipsis.
    if (subscript.operands.size() > 2 * kMaxRank + 2) return builder_.Fail("too many indices");
    for (const int item : std::span(subscript.operands).subspan(1)) {
      node.selectors.push_back(SelectorOf(item));
    }
    return builder_.Add(std::move(node));
  }

  ir::Selector SelectorOf(int item) {
    if (scope_.Is(item, Kind::kNone)) return {ir::Selector::Kind::kNewAxis};
    if (scope_.Is(item, Kind::kEllipsis)) return {ir::Selector::Kind::kEllipsis};
    if (!scope_.Is(item, Kind::kSlice)) return {ir::Selector::Kind::kIndex, {scope_.Indices(item)}};
    ir::Selector slice{ir::Selector::Kind::kSlice};
    for (std::size_t i = 0; i < slice.parts.size(); ++i) {
      const int part = scope_[item].expression->operands[i];
      if (scope_.Is(part, Kind::kNone)) continue;
      slice.parts[i] = scope_.IntegerNumber(part, "each part of a slice");
    }
    return slice;
  }

  absl::Status AddOutputs(const Syntax& syntax, const std::vector<std::optional<DType>>& dtypes) {
    const std::vector<int> results =
        syntax.results.size() == 1 ? scope_.Items(syntax.results[0]) : syntax.results;
    const std::size_t count = results.size();
    if (count == 0) builder_.Fail("expected a result, such as erfinv(x), but found ()");
    if (count > ir::kMaxOutputs) {
      return ir::ProgramTooLarge("the program has %d results; the limit is %d", count,
                                 ir::kMaxOutputs);
    }
    if (!dtypes.empty() && dtypes.size() != count) {
      return InvalidArgument("the program has %d result%s, but the request has %d output%s", count,
                             count == 1 ? "" : "s", dtypes.size(), dtypes.size() == 1 ? "" : "s");
    }
    for (std::size_t i = 0; i < count; ++i) {
      builder_.MoveTo(syntax.expressions[results[i]].position);
      const int node = scope_.Value(results[i]);
      TW_RETURN_IF_ERROR(builder_.status());
      const DType own = builder_.DTypeOf(node);
      const DType wanted = dtypes.empty() ? own : dtypes[i].value_or(own);
      if (KindOf(wanted) < KindOf(own)) {
        return InvalidArgument(
            "output %d is %s and cannot be cast to %s: the destination must be of the same kind or "
            "a higher one (bool, integer, float, complex)",
            i, NameOf(own), NameOf(wanted));
      }
      program_.outputs.push_back(builder_.Cast(node, wanted));
    }
    return builder_.status();
  }

  ir::Program program_;
  ir::Builder builder_{program_};
  Scope scope_{builder_};
};

}  // namespace

absl::StatusOr<ir::Program> BuildProgram(const Source& source) { return Checker().Check(source); }

}  // namespace tensorwire::lang
