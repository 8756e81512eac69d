#include "kernels/lang/arguments.h"

#include <algorithm>
#include <set>
#include <string>

#include "core/status.h"
#include "kernels/lang/functions.h"
#include "kernels/lang/literal.h"
#include "kernels/lang/suggest.h"

namespace tensorwire::lang {
namespace {

struct Signature {
  std::vector<std::string_view> names;
  std::size_t required = 0;
  std::size_t positional = 0;
};

Signature ReadSignature(std::string_view parameters) {
  Signature signature;
  bool by_keyword = false;
  for (const Token& token : Tokenize(parameters)) {
    by_keyword |= token.text == "*";
    if (token.text == "?") --signature.required;
    if (token.kind != Token::Kind::kName) continue;
    signature.names.push_back(token.text);
    ++signature.required;
    if (!by_keyword) ++signature.positional;
  }
  return signature;
}

}  // namespace

bool Scope::Bind(std::string_view name, Meaning meaning) {
  return names_.insert_or_assign(name, meaning).second;
}

Meaning Scope::LookUp(const Expression& name) const {
  if (const auto found = names_.find(name.name); found != names_.end()) return found->second;
  if (const std::optional<double> constant = FindMathConstant(name.name))
    return {.node = builder_.Real(*constant)};
  if (DTypeNamed(name.name)) return {&name};
  if (ir::FindOp(name.name) != nullptr || FindFunction(name.name) != nullptr) {
    builder_.Fail(
        absl::StrFormat("%s is an op; call it, as in %s(x)", Quote(name.name), name.name));
    return {};
  }
  std::vector<std::string_view> known;
  known.reserve(names_.size());
  for (const auto& entry : names_) known.push_back(entry.first);
  builder_.Fail("no input is named " + Quote(name.name) + Suggest(name.name, known));
  return {};
}

bool Scope::Is(int expression, Expression::Kind kind) const {
  const Expression* meant = meanings_[expression].expression;
  return meant != nullptr && meant->kind == kind;
}

std::vector<int> Scope::Items(int expression) const {
  if (!Is(expression, Expression::Kind::kTuple)) return {expression};
  return meanings_[expression].expression->operands;
}

int Scope::Value(int expression) {
  const Meaning& meaning = meanings_[expression];
  if (meaning.node) return *meaning.node;
  std::string found = "None";
  if (Is(expression, Expression::Kind::kTuple)) found = "a tuple";
  if (Is(expression, Expression::Kind::kName)) {
    found = "the dtype " + Quote(meaning.expression->name);
  }
  return builder_.Fail("expected a tensor or a number, but found " + found);
}

int Scope::IntegerNumber(int expression, std::string_view what, DType dtype) {
  const int node = Value(expression);
  const bool is_number = builder_.IsNumber(node);
  if (is_number && KindOf(builder_.DTypeOf(node)) == DTypeKind::kInteger) {
    return builder_.Cast(node, dtype);
  }
  return builder_.Fail(absl::StrFormat("%s must be an integer number, not a %s of %s", what,
                                       is_number ? "number" : "tensor",
                                       NameOf(builder_.DTypeOf(node))));
}

int Scope::Indices(int expression) {
  const int node = Value(expression);
  const DType dtype = builder_.DTypeOf(node);
  if (KindOf(dtype) != DTypeKind::kInteger) {
    return builder_.Fail(absl::StrFormat("an index must be an integer, not %s%s", NameOf(dtype),
                                         dtype == DType::kBool ? "; for a mask, use where" : ""));
  }
  return builder_.Cast(builder_.LowerInto(node, DType::kInt64), DType::kInt64);
}

Arguments::Arguments(const Expression& call, std::string_view parameters, Scope& scope,
                     ir::Builder& builder)
    : function_(call.name), scope_(scope), builder_(builder) {
  const auto fail = [&](const std::string& problem) {
    builder.Fail(absl::StrFormat("%s(%s) %s", function_, parameters, problem));
  };
  const Signature signature = ReadSignature(parameters);
  std::set<std::string_view> seen;
  bool after_keyword = false;
  for (int argument : call.operands) {
    std::string_view name;
    if (scope.Is(argument, Expression::Kind::kKeyword)) {
      after_keyword = true;
      name = scope[argument].expression->name;
      argument = scope[argument].expression->operands[0];
    } else if (after_keyword) {
      fail("has an argument without a keyword after one with");
    } else if (seen.size() < signature.positional) {
      name = signature.names[seen.size()];
    } else {
      fail(absl::StrFormat("takes at most %d without a keyword", signature.positional));
    }
    if (std::ranges::find(signature.names, name) == signature.names.end()) {
      fail("has no parameter " + Quote(name) + Suggest(name, signature.names));
    }
    if (!seen.insert(name).second) fail("is given " + Quote(name) + " twice");
    if (!builder.status().ok()) return;
    if (!scope.Is(argument, Expression::Kind::kNone)) given_[name] = argument;
  }
  for (std::size_t i = 0; i < signature.required; ++i) {
    if (!Has(signature.names[i])) fail("needs " + Quote(signature.names[i]));
  }
}

int Arguments::RealNumber(std::string_view name) const {
  const int node = Value(name);
  if (builder_.IsNumber(node)) return node;
  return builder_.Fail(absl::StrFormat("%s must be a number, not a tensor", name));
}

int Arguments::IntegerNumber(std::string_view name, DType dtype) const {
  return scope_.IntegerNumber(given_.at(name), name, dtype);
}

ir::NodeList Arguments::WithExtents(int first, std::string_view name) const {
  const std::vector<int> extents = scope_.Items(given_.at(name));
  if (extents.size() > kMaxRank) {
    return {builder_.Fail(
        absl::StrFormat("the shape has %d dimensions; the limit is %d", extents.size(), kMaxRank))};
  }
  ir::NodeList nodes = {first};
  for (const int extent : extents) nodes.push_back(scope_.IntegerNumber(extent, "an extent"));
  return nodes;
}

template <class T>
const T* Arguments::LiteralOf(int expression) const {
  if (!scope_.Is(expression, Expression::Kind::kLiteral)) return nullptr;
  return std::get_if<T>(&scope_[expression].expression->literal);
}

ir::Axes Arguments::AxisList(std::string_view name) const {
  if (!Has(name)) return std::nullopt;
  ir::Axes axes(std::in_place);
  for (const int item : scope_.Items(given_.at(name))) {
    const auto* axis = LiteralOf<std::int64_t>(item);
    if (axis == nullptr || axes->size() == kMaxRank) {
      const bool has_namesake = function_ == "min" || function_ == "max";
      builder_.Fail(absl::StrFormat(
          "%s must be an integer literal, or a tuple of up to %d%s", name, kMaxRank,
          has_namesake ? absl::StrFormat("; to compare two values, use %simum", function_) : ""));
      break;
    }
    axes->push_back(*axis);
  }
  return axes;
}

ir::Axes Arguments::OneAxis() const {
  ir::Axes axes = AxisList("axis");
  if (axes && axes->size() != 1) builder_.Fail(absl::StrFormat("%s takes one axis", function_));
  return axes;
}

bool Arguments::Flag(std::string_view name, bool otherwise) const {
  if (!Has(name)) return otherwise;
  if (const auto* flag = LiteralOf<bool>(given_.at(name))) return *flag;
  builder_.Fail(absl::StrFormat("%s must be the literal true or false", name));
  return otherwise;
}

std::optional<DType> Arguments::GivenDType() const {
  if (!Has("dtype")) return std::nullopt;
  const int argument = given_.at("dtype");
  if (scope_.Is(argument, Expression::Kind::kName)) {
    return DTypeNamed(scope_[argument].expression->name);
  }
  builder_.Fail("dtype must name a dtype, such as float32");
  return std::nullopt;
}

}  // namespace tensorwire::lang
