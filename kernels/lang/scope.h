// What names and expressions stand for, while a program is built from its syntax.

#pragma once

#include <optional>
#include <span>
#include <string_view>

#include <absl/container/flat_hash_map.h>

#include "kernels/ir/builder.h"
#include "kernels/lang/syntax.h"

namespace tensorwire::lang {

// A name stands for what was assigned to it, so `axes = (0, 1)` can be used where a literal must.
struct Meaning {
  // A literal, a tuple, the name of a dtype and the like. Null for a value that was computed.
  const Expression* expression = nullptr;
  std::optional<ir::ValueId> value = {};  // Of a tensor or a number.
  ir::ValueList results = {};  // Of a function that gives a tuple. There is then no value.
  // Whether the value, as a whole subscript, is an index for each of its rows. What `nonzero` gives
  // is no ordinary tuple, since the number of its items is not known without shapes.
  bool is_tuple_of_rows = false;
  bool is_index_maker = false;  // Whether it is NumPy's `s_`.
  bool was_in_loop = false;     // Whether only a loop that has ended gave the name a value.
};

struct Function;

// Errors go to the builder.
class Scope {
 public:
  // `own` are functions that only this syntax can call.
  Scope(const Syntax& syntax, ir::Builder& builder, std::span<const Function> own = {})
      : builder_(builder), own_(own), meanings_(syntax.expressions.size()) {}

  void Bind(std::string_view name, const Meaning& meaning) {
    names_.insert_or_assign(name, meaning);
  }
  Meaning LookUp(const Expression& name) const;
  // What an input or a statement has given the name. Null if there is nothing.
  const Meaning* Find(std::string_view name) const;
  // Null if there is none.
  const Function* LookUpFunction(std::string_view name) const;

  Meaning& operator[](ExpressionId id) { return meanings_[id]; }
  const Meaning& operator[](ExpressionId id) const { return meanings_[id]; }

  bool Is(ExpressionId id, Expression::Kind kind) const;
  bool IsSequence(ExpressionId id) const;
  // The items of a tuple or a list, or else the expression alone.
  ExpressionList Items(ExpressionId id) const;

  ir::ValueId Value(const Meaning& meaning);
  ir::ValueId Value(ExpressionId id) { return Value(meanings_[id]); }
  // `what` names the expression in an error, as in "an extent".
  ir::ValueId IntegerNumber(ExpressionId id, std::string_view what, DType dtype = DType::kInt64);
  // As int64, with what does not fit made too large to be in range.
  ir::ValueId Indices(ExpressionId id);

 private:
  ir::Builder& builder_;
  std::span<const Function> own_;
  absl::flat_hash_map<std::string_view, Meaning> names_;
  ir::IdVector<ExpressionId, Meaning> meanings_;
};

}  // namespace tensorwire::lang
