// From a program's text to its syntax. Names and dtypes mean nothing here yet.

#pragma once

#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <tensorwire/tensor.h>

#include "kernels/plan/lexer.h"

namespace tensorwire::plan {

struct Expression {
  enum class Kind {
    kLiteral,
    kName,
    kCall,
    kAssignment,  // Binds `name` to its one operand, for the expressions after it.
  };

  Kind kind;
  Position position;
  std::string_view name = {};
  Number literal = {};
  std::vector<int> operands = {};  // Earlier expressions.
};

struct Syntax {
  std::vector<Expression> expressions;  // In the order of evaluation.
  std::vector<int> results;
};

//   program    = { name "=" expression ";" } ( list | "(" list ")" )
//   list       = expression { "," expression } [ "," ]
//   expression = literal | name | name "(" [ list ] ")" | "(" expression ")"
//
// Literals are Python's and may have signs. The result points into `text`.
absl::StatusOr<Syntax> Parse(std::string_view text);

// The literals that are spelled like names: True, False, true, false, inf and nan.
// Those, and Python's keywords, cannot name a value.
bool IsReserved(std::string_view name);

}  // namespace tensorwire::plan
