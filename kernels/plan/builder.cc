#include "kernels/plan/builder.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "kernels/plan/promotion.h"

namespace tensorwire::plan {
namespace {

// "integer or float".
std::string KindsTakenBy(const Op& op) {
  if (ComputeDType(op, DType::kBool) && ComputeDType(op, DType::kFloat32)) return "real";
  std::vector<std::string> kinds;
  for (const auto& [dtype, kind] : {std::pair{DType::kBool, "bool"},
                                    {DType::kInt64, "integer"},
                                    {DType::kFloat32, "float"},
                                    {DType::kComplex64, "complex"}}) {
    if (ComputeDType(op, dtype)) kinds.emplace_back(kind);
  }
  return absl::StrJoin(kinds, " or ");
}

// Numbers are worked out in bool, int64 or float64: the lowest that holds them and the op takes.
std::optional<DType> NumberDType(const Op& op, DType dtype) {
  if (dtype == DType::kBool && &op == &OpNamed("add")) return DType::kInt64;  // As in Python.
  for (const DType wide : {DType::kBool, DType::kInt64, DType::kFloat64}) {
    if (KindOf(wide) >= KindOf(dtype) && op.result(wide)) return wide;
  }
  return ComputeDType(op, dtype);
}

}  // namespace

int Builder::Fail(std::string_view message) {
  if (status_.ok()) status_ = ErrorAt(position_, message);
  return Integer(1);
}

int Builder::Add(Node node) {
  node.position = position_;
  program_.nodes.push_back(std::move(node));
  return static_cast<int>(program_.nodes.size()) - 1;
}

int Builder::Literal(const Number& value) {
  const Scalar scalar = ScalarFrom(value);
  return Add(
      {.kind = Node::Kind::kLiteral, .dtype = scalar.dtype, .is_number = true, .literal = scalar});
}

int Builder::Cast(int node, DType dtype) {
  if (DTypeOf(node) == dtype) return node;
  return Add(
      {.kind = Node::Kind::kCast, .dtype = dtype, .is_number = IsNumber(node), .operands = {node}});
}

int Builder::CastToTensor(int node, DType dtype) {
  const int cast = Cast(node, dtype);
  if (!IsNumber(cast)) return cast;
  return Add({.kind = Node::Kind::kCast, .dtype = dtype, .operands = {cast}});
}

int Builder::Apply(std::string_view op, NodeList operands) {
  return Apply(OpNamed(op), std::move(operands));
}

int Builder::Apply(const Op& op, NodeList operands) {
  const DType dtype = OperandDType(op, operands);
  if (!status_.ok()) return operands.back();
  const bool is_number = std::ranges::all_of(operands, [&](int node) { return IsNumber(node); });
  for (int i = 0; i < op.traits.arity; ++i) {
    operands[i] = Cast(operands[i], i < op.traits.conditions ? DType::kBool : dtype);
  }
  return Add({.kind = Node::Kind::kApply,
              .dtype = op.result(dtype).value(),
              .is_number = is_number,
              .operands = std::move(operands),
              .op = &op});
}

DType Builder::OperandDType(const Op& op, const NodeList& operands) {
  DType tensors = DType::kBool;
  DType numbers = DType::kBool;
  bool has_tensors = false;
  bool has_fractions = false;
  for (int i = 0; i < op.traits.arity; ++i) {
    has_tensors |= !IsNumber(operands[i]);
    if (i < op.traits.conditions) continue;
    DType& dtype = IsNumber(operands[i]) ? numbers : tensors;
    dtype = Promote(dtype, DTypeOf(operands[i]));
    has_fractions |= KindOf(DTypeOf(operands[i])) >= DTypeKind::kFloat;
  }
  DType promoted = has_tensors ? PromoteWithNumber(tensors, numbers) : numbers;
  // Promotion makes float64 of uint64 and a signed integer, but they are still integers.
  if (!has_fractions && promoted == DType::kFloat64 && !op.result(DType::kInt64))
    promoted = DType::kInt64;
  // A comparison has no dtype to keep narrow, and float32 cannot tell large integers apart.
  if (KindOf(tensors) == DTypeKind::kInteger && numbers == DType::kFloat64 &&
      op.result(DType::kFloat64) == DType::kBool) {
    promoted = DType::kFloat64;
  }
  const std::optional<DType> dtype = (has_tensors ? ComputeDType : NumberDType)(op, promoted);
  if (dtype) return *dtype;
  Fail(absl::StrFormat("%s takes %s operands, not %s", op.traits.name, KindsTakenBy(op),
                       NameOf(promoted)));
  return promoted;
}

int Builder::View(Node::Kind kind, NodeList operands, Axes axes) {
  const DType dtype = DTypeOf(operands[0]);
  return Add(
      {.kind = kind, .dtype = dtype, .operands = std::move(operands), .axes = std::move(axes)});
}

}  // namespace tensorwire::plan
