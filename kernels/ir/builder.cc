#include "kernels/ir/builder.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "kernels/ir/promotion.h"

namespace tensorwire::ir {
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

// Numbers are worked out in bool, a 64-bit integer or float64: the lowest that holds them and the
// op takes.
std::optional<DType> NumberDType(const Op& op, DType dtype) {
  if (dtype == DType::kBool && &op == &OpNamed("add")) return DType::kInt64;  // As in Python.
  const DType integer = dtype == DType::kUInt64 ? dtype : DType::kInt64;
  for (const DType wide : {DType::kBool, integer, DType::kFloat64}) {
    if (KindOf(wide) >= KindOf(dtype) && op.result(wide)) return wide;
  }
  return ComputeDType(op, dtype);
}

bool IsComparison(const Op& op) {
  return op.traits.arity == 2 && op.result(DType::kInt64) == DType::kBool;
}

// What a dtype of 16-bit floats computes in. Nothing for any other.
std::optional<DType> WideDTypeOf(DType dtype) {
  if (dtype == DType::kFloat16 || dtype == DType::kBFloat16) return DType::kFloat32;
  return dtype == DType::kComplex32 ? std::optional(DType::kComplex64) : std::nullopt;
}

std::uint64_t GreatestOf(DType integer) {
  return ~std::uint64_t{0} >> (64 - 8 * SizeOf(integer) + (IsSignedInteger(integer) ? 1 : 0));
}

std::int64_t LeastOf(DType integer) {
  return IsSignedInteger(integer) ? static_cast<std::int64_t>(~GreatestOf(integer)) : 0;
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
  if (IsComparison(op) && IsInteger(operands[0]) && IsInteger(operands[1])) {
    return CompareIntegers(op, operands);
  }
  const std::optional<DType> wide = WideDTypeOf(dtype);
  for (int& operand : operands) {
    if (!wide || !IsNumber(operand)) continue;
    // Arithmetic rounds to 16 bits only at its end, so float16 x / 262144 is not x / inf.
    if (MaxUlp(op, dtype) > 0) return Cast(ApplyIn(*wide, op, operands), dtype);
    // An op that compares or chooses sees the nearest 16-bit value, which may be infinite.
    operand = Cast(operand, DType::kFloat64);
  }
  return ApplyIn(dtype, op, std::move(operands));
}

int Builder::ApplyIn(DType dtype, const Op& op, NodeList operands) {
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

// One operand may lie outside the other's dtype: a number beside a tensor, or a signed integer
// beside a uint64. It then compares with any value of that dtype as it does with 0.
int Builder::CompareIntegers(const Op& op, const NodeList& operands) {
  int loose = IsNumber(operands[0]) ? 0 : 1;
  if (IsNumber(operands[0]) == IsNumber(operands[1])) {
    const DType both = Promote(DTypeOf(operands[0]), DTypeOf(operands[1]));
    if (KindOf(both) == DTypeKind::kInteger) return ApplyIn(both, op, operands);
    loose = IsSignedInteger(DTypeOf(operands[0])) ? 0 : 1;
  }
  const int value = operands[loose];
  const DType dtype = DTypeOf(operands[1 - loose]);
  NodeList inside = operands;
  inside[loose] = LowerInto(RaiseInto(value, dtype), dtype);
  const int if_inside = ApplyIn(dtype, op, inside);
  if (inside[loose] == value) return if_inside;
  NodeList outside = operands;
  outside[1 - loose] = Integer(0);
  const int if_outside = ApplyIn(DTypeOf(value), op, outside);
  return Apply("where", {Apply("equal", {inside[loose], value}), if_inside, if_outside});
}

int Builder::RaiseInto(int node, DType dtype) {
  if (LeastOf(DTypeOf(node)) >= LeastOf(dtype) || IsLiteralThatFits(node, dtype)) return node;
  return Apply("maximum", {node, Integer(LeastOf(dtype))});
}

int Builder::LowerInto(int node, DType dtype) {
  if (GreatestOf(DTypeOf(node)) <= GreatestOf(dtype) || IsLiteralThatFits(node, dtype)) return node;
  return Apply("minimum", {node, Literal(GreatestOf(dtype))});
}

bool Builder::IsLiteralThatFits(int node, DType dtype) const {
  const Node& found = program_.nodes[node];
  return found.kind == Node::Kind::kLiteral && ConvertNumber(found.literal, dtype).ok();
}

DType Builder::OperandDType(const Op& op, const NodeList& operands) {
  absl::InlinedVector<OperandType, 3> types;
  for (const int operand : std::span(operands).subspan(op.traits.conditions)) {
    types.push_back({DTypeOf(operand), IsNumber(operand)});
  }
  const DType common = CommonDType(types);
  const bool on_host = std::ranges::all_of(operands, [&](int node) { return IsNumber(node); });
  const std::optional<DType> dtype = on_host ? NumberDType(op, common) : ComputeDType(op, types);
  if (dtype) return *dtype;
  Fail(absl::StrFormat("%s takes %s operands, not %s", op.traits.name, KindsTakenBy(op),
                       NameOf(common)));
  return common;
}

int Builder::View(Node::Kind kind, NodeList operands, Axes axes) {
  const DType dtype = DTypeOf(operands[0]);
  return Add(
      {.kind = kind, .dtype = dtype, .operands = std::move(operands), .axes = std::move(axes)});
}

}  // namespace tensorwire::ir
