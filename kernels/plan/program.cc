#include "kernels/plan/program.h"

#include <map>
#include <string_view>
#include <utility>

#include "core/status.h"
#include "kernels/plan/limits.h"
#include "kernels/plan/parser.h"
#include "kernels/plan/promotion.h"
#include "kernels/plan/suggest.h"

namespace tensorwire::plan {
namespace {

absl::Status UnknownOp(const Expression& call) {
  std::vector<std::string_view> names;
  for (const Op& op : Catalogue()) {
    names.emplace_back(op.traits.name);
    if (*op.traits.alias != '\0') names.emplace_back(op.traits.alias);
  }
  const std::string suggestion = Suggest(call.name, names);
  return ErrorAt(call.position, "unknown op " + Quote(call.name) +
                                    (suggestion.empty() ? "; ListOps gives the ops" : suggestion));
}

class Checker {
 public:
  absl::StatusOr<Program> Check(const Source& source) && {
    TW_RETURN_IF_ERROR(AddParameters(source.parameters));
    TW_ASSIGN_OR_RETURN(const Syntax syntax, Parse(source.text));
    for (const Expression& expression : syntax.expressions) {
      TW_ASSIGN_OR_RETURN(const int node, AddExpression(expression));
      node_of_expression_.push_back(node);
    }
    TW_RETURN_IF_ERROR(AddOutputs(syntax, source.output_dtypes));
    return std::move(program_);
  }

 private:
  absl::Status AddParameters(const std::vector<Source::Parameter>& parameters) {
    if (parameters.size() > kMaxInputs) {
      return InvalidArgument("there are %d inputs; the limit is %d", parameters.size(), kMaxInputs);
    }
    for (const Source::Parameter& parameter : parameters) {
      if (!IsName(parameter.name) || parameter.name.size() > kMaxInputNameBytes ||
          IsReserved(parameter.name)) {
        return InvalidArgument(
            "%s cannot name an input: a name has up to %d letters, digits and underscores, does "
            "not start "
            "with a digit, and is not a Python keyword, true, false, inf or nan",
            Quote(parameter.name), kMaxInputNameBytes);
      }
      const int node = Add({.kind = Node::Kind::kParameter,
                            .dtype = parameter.dtype,
                            .is_number = parameter.is_number,
                            .parameter = static_cast<int>(program_.nodes.size())});
      if (!scope_.emplace(parameter.name, node).second) {
        return InvalidArgument("two inputs are named %s", Quote(parameter.name));
      }
    }
    program_.parameters = parameters;
    return absl::OkStatus();
  }

  absl::StatusOr<int> AddExpression(const Expression& expression) {
    switch (expression.kind) {
      case Expression::Kind::kLiteral: {
        const Scalar value = ScalarFrom(expression.literal);
        return Add({.kind = Node::Kind::kLiteral,
                    .dtype = value.dtype,
                    .is_number = true,
                    .literal = value});
      }
      case Expression::Kind::kName:
        return LookUp(expression);
      case Expression::Kind::kAssignment:
        if (IsReserved(expression.name)) {
          return ErrorAt(expression.position, "cannot assign to " + Quote(expression.name));
        }
        return scope_[expression.name] = node_of_expression_[expression.operands[0]];
      default:
        return AddCall(expression);
    }
  }

  absl::StatusOr<int> LookUp(const Expression& name) const {
    if (const auto found = scope_.find(name.name); found != scope_.end()) return found->second;
    if (FindOp(name.name) != nullptr) {
      return ErrorAt(name.position, absl::StrFormat("%s is an op; call it, as in %s(x)",
                                                    Quote(name.name), name.name));
    }
    std::vector<std::string_view> names;
    names.reserve(scope_.size());
    for (const auto& [known, node] : scope_) names.push_back(known);
    return ErrorAt(name.position,
                   "no input is named " + Quote(name.name) + Suggest(name.name, names));
  }

  absl::StatusOr<int> AddCall(const Expression& call) {
    const Op* op = FindOp(call.name);
    if (op == nullptr) return UnknownOp(call);
    if (std::ssize(call.operands) != op->traits.arity) {
      return ErrorAt(call.position,
                     absl::StrFormat("%s takes %d operand%s, not %d", call.name, op->traits.arity,
                                     op->traits.arity == 1 ? "" : "s", call.operands.size()));
    }
    Node node{.kind = Node::Kind::kApply, .is_number = true, .op = op, .position = call.position};
    for (const int operand : call.operands) {
      node.operands.push_back(node_of_expression_[operand]);
      node.is_number &= program_.nodes[node.operands.back()].is_number;
    }
    TW_ASSIGN_OR_RETURN(const DType dtype, OperandDType(node));
    for (int& operand : node.operands) operand = Cast(operand, dtype, call.position);
    node.dtype = op->result(dtype).value();
    return Add(std::move(node));
  }

  // The dtype that the operands of a call are all cast to.
  absl::StatusOr<DType> OperandDType(const Node& call) const {
    DType tensors = DType::kBool;
    DType numbers = DType::kBool;
    bool has_fractions = false;
    for (const int index : call.operands) {
      const Node& operand = program_.nodes[index];
      DType& dtype = operand.is_number ? numbers : tensors;
      dtype = Promote(dtype, operand.dtype);
      has_fractions |= KindOf(operand.dtype) >= DTypeKind::kFloat;
    }
    if (call.is_number) return call.op->result(numbers) ? numbers : DType::kFloat64;
    // Decided before promotion, which makes float64 of uint64 and a signed integer.
    if (!has_fractions && call.op->traits.accepts == ops::Accepts::kFloats) return DType::kFloat32;

    const DType promoted = PromoteWithNumber(tensors, numbers);
    if (const std::optional<DType> dtype = ComputeDType(*call.op, promoted)) return *dtype;
    return ErrorAt(call.position, absl::StrFormat("%s takes real operands, not %s",
                                                  call.op->traits.name, NameOf(promoted)));
  }

  absl::Status AddOutputs(const Syntax& syntax, const std::vector<std::optional<DType>>& dtypes) {
    const std::size_t count = syntax.results.size();
    if (count > kMaxOutputs) {
      return InvalidArgument("the program has %d results; the limit is %d", count, kMaxOutputs);
    }
    if (!dtypes.empty() && dtypes.size() != count) {
      return InvalidArgument("the program has %d result%s, but the request has %d output%s", count,
                             count == 1 ? "" : "s", dtypes.size(), dtypes.size() == 1 ? "" : "s");
    }
    for (std::size_t i = 0; i < count; ++i) {
      const int node = node_of_expression_[syntax.results[i]];
      const DType own = program_.nodes[node].dtype;
      const DType wanted = dtypes.empty() ? own : dtypes[i].value_or(own);
      if (KindOf(wanted) < KindOf(own)) {
        return InvalidArgument(
            "output %d is %s and cannot be cast to %s: the destination must be of the same kind or "
            "a higher one (bool, integer, float, complex)",
            i, NameOf(own), NameOf(wanted));
      }
      program_.outputs.push_back(
          Cast(node, wanted, syntax.expressions[syntax.results[i]].position));
    }
    return absl::OkStatus();
  }

  int Cast(int operand, DType dtype, Position position) {
    if (program_.nodes[operand].dtype == dtype) return operand;
    return Add({.kind = Node::Kind::kCast,
                .dtype = dtype,
                .is_number = program_.nodes[operand].is_number,
                .operands = {operand},
                .position = position});
  }

  int Add(Node node) {
    program_.nodes.push_back(std::move(node));
    return static_cast<int>(program_.nodes.size()) - 1;
  }

  Program program_;
  std::map<std::string_view, int> scope_;
  std::vector<int> node_of_expression_;
};

}  // namespace

absl::StatusOr<Program> Check(const Source& source) { return Checker().Check(source); }

}  // namespace tensorwire::plan
