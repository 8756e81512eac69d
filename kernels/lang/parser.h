// From a program's text to its syntax. Names and dtypes mean nothing here yet.

#pragma once

#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <tensorwire/tensor.h>

#include "kernels/lang/lexer.h"

namespace tensorwire::lang {

struct Expression {
  enum class Kind {
    kLiteral,
    kName,
    kCall,
    kOperator,    // `name` is that of its op, such as "add".
    kSubscript,   // Its first operand, indexed by the others.
    kAssignment,  // Binds `name` to its one operand, for the expressions after it.
    // The rest are parts of calls and subscripts, and have no value of their own.
    kKeyword,  // An argument given by `name`.
    kTuple,
    kSlice,  // Start, stop and step. Those left out are kNone.
    kNone,
    kEllipsis,
  };

  Kind kind;
  ir::Position position;
  std::string_view name = {};
  Number literal = {};
  std::vector<int> operands = {};  // Earlier expressions.
};

struct Syntax {
  std::vector<Expression> expressions;  // In the order of evaluation.
  std::vector<int> results;
};

//   program    = { name "=" expression ";" } list
//   list       = expression { "," expression } [ "," ]
//   expression = unary { operator unary }, with Python's precedence
//   unary      = ( "-" | "+" | "~" ) unary | postfix [ "**" unary ]
//   postfix    = primary { "[" index { "," index } "]" | ".T" }
//   primary    = literal | name | name "(" [ arguments ] ")" | "(" [ list ] ")"
//
// The result points into `text`.
absl::StatusOr<Syntax> Parse(std::string_view text);

}  // namespace tensorwire::lang
