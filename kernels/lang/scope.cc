#include "kernels/lang/scope.h"

#include <algorithm>
#include <string>
#include <vector>

#include "core/status.h"
#include "kernels/lang/functions.h"
#include "kernels/lang/literal.h"
#include "kernels/lang/suggest.h"

namespace tensorwire::lang {

const Meaning* Scope::Find(std::string_view name) const {
  const auto found = names_.find(name);
  return found != names_.end() && !found->second.was_in_loop ? &found->second : nullptr;
}

Meaning Scope::LookUp(const Expression& name) const {
  if (const Meaning* found = Find(name.name)) return *found;
  if (names_.contains(name.name)) {
    return {.value = builder_.Fail(absl::StrFormat(
                "%s ended with its loop; to keep a value, assign it to a name that has one before "
                "the loop",
                Quote(name.name)))};
  }
  if (const std::optional<double> constant = FindMathConstant(name.name))
    return {.value = builder_.Real(*constant)};
  if (DTypeNamed(name.name)) return {&name};
  if (name.name == "s_") return {.is_index_maker = true};
  if (ir::FindOp(name.name) != nullptr || FindFunction(name.name) != nullptr) {
    return {.value = builder_.Fail(
                absl::StrFormat("%s is an op; call it, as in %s(x)", Quote(name.name), name.name))};
  }
  const std::string problem = "no input is named " + Quote(name.name);
  if (name.name == "np" || name.name == "numpy") {
    return {.value = builder_.Fail(problem + "; call functions by name alone, as in sum(x)")};
  }
  std::vector<std::string_view> known;
  known.reserve(names_.size());
  for (const auto& entry : names_) known.push_back(entry.first);
  std::ranges::sort(known);  // So that every server suggests the same one of two that are as near.
  return {.value = builder_.Fail(problem + Suggest(name.name, known))};
}

const Function* Scope::LookUpFunction(std::string_view name) const {
  for (const Function& function : own_) {
    if (function.name == name) return &function;
  }
  return FindFunction(name);
}

bool Scope::Is(ExpressionId id, Expression::Kind kind) const {
  const Expression* meant = meanings_[id].expression;
  return meant != nullptr && meant->kind == kind;
}

bool Scope::IsSequence(ExpressionId id) const {
  const Expression* meant = meanings_[id].expression;
  return meant != nullptr && meant->IsSequence();
}

ExpressionList Scope::Items(ExpressionId id) const {
  return IsSequence(id) ? meanings_[id].expression->operands : ExpressionList{id};
}

ir::ValueId Scope::Value(const Meaning& meaning) {
  if (meaning.value) return *meaning.value;
  if (meaning.is_index_maker) return builder_.Fail("s_ takes a subscript, as in s_[:, i]");
  if (meaning.expression == nullptr) {
    return builder_.Fail(absl::StrFormat(
        "expected a tensor or a number, but found a tuple of %d results; unpack it, or pick one "
        "with [0]",
        meaning.results.size()));
  }
  const Expression& meant = *meaning.expression;
  std::string found = "None";
  if (meant.kind == Expression::Kind::kTuple) found = "a tuple";
  if (meant.kind == Expression::Kind::kSubscript) found = "an index, s_[...]";
  if (meant.kind == Expression::Kind::kString) found = "the string " + Quote(meant.name);
  if (meant.kind == Expression::Kind::kName) found = "the dtype " + Quote(meant.name);
  if (meant.kind == Expression::Kind::kList) {
    found = "a list; a list must be an input, or be joined by stack or concat";
  }
  return builder_.Fail("expected a tensor or a number, but found " + found);
}

ir::ValueId Scope::IntegerNumber(ExpressionId id, std::string_view what, DType dtype) {
  const ir::ValueId value = Value(id);
  const bool is_number = builder_.IsNumber(value);
  if (is_number && builder_.IsInteger(value)) return builder_.Cast(value, dtype);
  return builder_.Fail(absl::StrFormat("%s must be an integer number, not a %s of %s", what,
                                       is_number ? "number" : "tensor",
                                       NameOf(builder_.DTypeOf(value))));
}

ir::ValueId Scope::Indices(ExpressionId id) {
  const ir::ValueId value = Value(id);
  const DType dtype = builder_.DTypeOf(value);
  if (KindOf(dtype) != DTypeKind::kInteger) {
    return builder_.Fail(absl::StrFormat("an index must be an integer, not %s", NameOf(dtype)));
  }
  return builder_.Cast(builder_.LowerInto(value, DType::kInt64), DType::kInt64);
}

}  // namespace tensorwire::lang
