// A program whose names and dtypes have been checked. Nothing after this sees the caller's text.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>
#include <tensorwire/dtype.h>

#include "kernels/plan/catalogue.h"
#include "kernels/plan/lexer.h"
#include "kernels/plan/scalar.h"

namespace tensorwire::plan {

// All that a Program depends on. Shapes, strides and the values of numbers are not part of it.
struct Source {
  struct Parameter {
    std::string name;
    DType dtype;  // For a number: bool, int64 or float64.
    bool is_number = false;
  };

  std::string text;
  std::vector<Parameter> parameters;
  // None, or for each result the dtype to cast it to, if any.
  std::vector<std::optional<DType>> output_dtypes = {};
};

using NodeList = absl::InlinedVector<int, 2>;

// One value. The operands of a kApply all have the dtype that its op computes in.
struct Node {
  enum class Kind { kParameter, kLiteral, kCast, kApply };

  Kind kind;
  DType dtype;
  // Made of numbers alone, and so worked out on the host.
  bool is_number = false;
  NodeList operands = {};  // Earlier nodes.
  int parameter = 0;
  Scalar literal = {};
  const Op* op = nullptr;
  Position position = {};
};

// A flat list in single-assignment form, which starts with the parameters.
struct Program {
  std::vector<Source::Parameter> parameters;
  std::vector<Node> nodes;
  std::vector<int> outputs;
};

// INVALID_ARGUMENT, with the column, for anything wrong with the text or the dtypes.
absl::StatusOr<Program> Check(const Source& source);

}  // namespace tensorwire::plan
