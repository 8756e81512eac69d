// Reading what a call or a subscript was given.

#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "kernels/ir/builder.h"
#include "kernels/lang/parser.h"

namespace tensorwire::lang {

// What an expression stands for, with names looked up.
struct Meaning {
  // A name that is not bound, a literal, a tuple and the like. Null for an input.
  const Expression* expression = nullptr;
  std::optional<int> node = {};  // If it has a value.
};

// The meanings of the expressions checked so far. Errors go to the builder.
class Scope {
 public:
  explicit Scope(ir::Builder& builder) : builder_(builder) {}

  // False if the name was bound already.
  bool Bind(std::string_view name, Meaning meaning);
  Meaning LookUp(const Expression& name) const;

  // For the next expression of the syntax.
  void Append(Meaning meaning) { meanings_.push_back(meaning); }
  const Meaning& operator[](int expression) const { return meanings_[expression]; }

  bool Is(int expression, Expression::Kind kind) const;
  // The items of a tuple, or else the expression alone.
  std::vector<int> Items(int expression) const;

  // These give nodes. `what` names the expression in an error, as in "an extent".
  int Value(int expression);
  int IntegerNumber(int expression, std::string_view what, DType dtype = DType::kInt64);
  // As int64, with what does not fit made too large to be in range.
  int Indices(int expression);

 private:
  ir::Builder& builder_;
  std::map<std::string_view, Meaning> names_;
  std::vector<Meaning> meanings_;
};

// The arguments of one call, by the names of its parameters. An argument of None counts as absent.
class Arguments {
 public:
  // `parameters` reads like "x, axis?, *, keepdims?": those with a ? may be left out, and those
  // after the * are given by keyword only.
  Arguments(const Expression& call, std::string_view parameters, Scope& scope,
            ir::Builder& builder);

  std::string_view function() const { return function_; }
  bool Has(std::string_view name) const { return given_.contains(name); }

  // These give nodes, for an argument that is there.
  int Value(std::string_view name) const { return scope_.Value(given_.at(name)); }
  int Indices(std::string_view name) const { return scope_.Indices(given_.at(name)); }
  int RealNumber(std::string_view name) const;
  int IntegerNumber(std::string_view name, DType dtype = DType::kInt64) const;
  // `first`, and then the extents in a tuple or the one extent given alone.
  ir::NodeList WithExtents(int first, std::string_view name) const;

  // These are part of the program, so they must be literals.
  ir::Axes AxisList(std::string_view name) const;
  ir::Axes OneAxis() const;
  bool Flag(std::string_view name, bool otherwise = false) const;
  std::optional<DType> GivenDType() const;

 private:
  template <class T>
  const T* LiteralOf(int expression) const;

  std::string_view function_;
  Scope& scope_;
  ir::Builder& builder_;
  std::map<std::string_view, int> given_;
};

}  // namespace tensorwire::lang
