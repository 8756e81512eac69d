#pragma once

#include <cstdint>
#include <string_view>

#include <absl/status/status.h>
#include <tensorwire/tensor.h>

#include "kernels/ir/program.h"

namespace tensorwire::ir {

// Appends typed nodes to a program, with the casts that promotion calls for.
//
//   const int centred = builder.Apply("subtract", {x, mean});
//   const int squared = builder.Apply("multiply", {centred, centred});
//   TW_RETURN_IF_ERROR(builder.status());
//
// It keeps its first error and goes on giving harmless nodes, so a formula needs one check.
class Builder {
 public:
  explicit Builder(Program& program) : program_(program) {}

  // Where the nodes and errors that follow come from.
  void MoveTo(Position position) { position_ = position; }

  const absl::Status& status() const { return status_; }
  int Fail(std::string_view message);

  DType DTypeOf(int node) const { return program_.nodes[node].dtype; }
  bool IsNumber(int node) const { return program_.nodes[node].is_number; }
  bool IsInteger(int node) const { return KindOf(DTypeOf(node)) == DTypeKind::kInteger; }

  int Add(Node node);
  int Integer(std::int64_t value) { return Literal(value); }
  int Real(double value) { return Literal(value); }
  int Literal(const Number& value);

  // A number stays one, and is refused when it is lowered if it does not fit.
  int Cast(int node, DType dtype);
  // The same, but a number becomes a 0-d tensor.
  int CastToTensor(int node, DType dtype);

  int Apply(const Op& op, NodeList operands);
  int Apply(std::string_view op, NodeList operands);
  // The dtype in which the op meets its operands, conditions aside.
  DType OperandDType(const Op& op, const NodeList& operands);

  // An integer, raised to the least value of an integer dtype or lowered to its greatest. It keeps
  // its own dtype. The same node if it cannot lie beyond.
  int RaiseInto(int node, DType dtype);
  int LowerInto(int node, DType dtype);

  // A kind of node that has the dtype of its first operand, which may be a number.
  int View(Node::Kind kind, NodeList operands, Axes axes = {});
  int Flatten(int node) { return View(Node::Kind::kReshape, {node, Integer(-1)}); }

 private:
  int ApplyIn(DType dtype, const Op& op, NodeList operands);
  int CompareIntegers(const Op& op, const NodeList& operands);
  bool IsLiteralThatFits(int node, DType dtype) const;

  Program& program_;
  Position position_;
  absl::Status status_;
};

}  // namespace tensorwire::ir
