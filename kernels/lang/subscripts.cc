#include "kernels/lang/subscripts.h"

#include <span>
#include <utility>
#include <vector>

#include <absl/strings/str_format.h>

namespace tensorwire::lang {
namespace {

// Appends the selector's parts to `operands`.
ir::Selector ReadSelector(ExpressionId item, Scope& scope, ir::ValueList& operands) {
  using Kind = Expression::Kind;
  if (scope.Is(item, Kind::kNone)) return {ir::Selector::Kind::kNewAxis};
  if (scope.Is(item, Kind::kEllipsis)) return {ir::Selector::Kind::kEllipsis};
  if (!scope.Is(item, Kind::kSlice)) {
    operands.push_back(scope.Indices(item));
    return {ir::Selector::Kind::kIndex, {true}};
  }
  ir::Selector slice{ir::Selector::Kind::kSlice};
  for (std::size_t i = 0; i < slice.given.size(); ++i) {
    const ExpressionId part = scope[item].expression->operands[i];
    slice.given[i] = !scope.Is(part, Kind::kNone);
    if (slice.given[i]) operands.push_back(scope.IntegerNumber(part, "each part of a slice"));
  }
  return slice;
}

std::vector<ir::Selector> ReadSelectors(const Expression& subscript, Scope& scope,
                                        ir::Builder& builder, ir::ValueList& operands) {
  const auto items = std::span(subscript.operands).subspan(1);
  std::vector<ir::Selector> selectors;
  // Each dimension may be dropped and another added, beside one ellipsis.
  if (items.size() > 2 * kMaxRank + 1) {
    builder.Fail("too many indices");
    return selectors;
  }
  selectors.reserve(items.size());
  for (const ExpressionId item : items) selectors.push_back(ReadSelector(item, scope, operands));
  return selectors;
}

}  // namespace

ir::ValueId AddSubscript(const Expression& subscript, Scope& scope, ir::Builder& builder) {
  ir::ValueList operands = {scope.Value(subscript.operands[0])};
  std::vector<ir::Selector> selectors = ReadSelectors(subscript, scope, builder, operands);
  return builder.Add(ir::node::Subscript{std::move(selectors)}, std::move(operands));
}

ir::ValueId AddUpdate(const Expression& subscript, ir::ValueId values, Scope& scope,
                      ir::Builder& builder) {
  const ir::ValueId target = scope.Value(subscript.operands[0]);
  const DType dtype = builder.DTypeOf(target);
  // NumPy warns that this loses the imaginary part, and a program has no warnings.
  if (KindOf(builder.DTypeOf(values)) == DTypeKind::kComplex &&
      KindOf(dtype) != DTypeKind::kComplex && dtype != DType::kBool) {
    return builder.Fail(absl::StrFormat(
        "a tensor of %s cannot hold complex values; assign their .real, or cast the tensor first",
        NameOf(dtype)));
  }
  ir::ValueList operands = {target, builder.Cast(values, dtype)};
  std::vector<ir::Selector> selectors = ReadSelectors(subscript, scope, builder, operands);
  return builder.Add(ir::node::Update{std::move(selectors)}, std::move(operands));
}

}  // namespace tensorwire::lang
