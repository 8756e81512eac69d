#include "kernels/lang/grad/sweep.h"

#include <algorithm>
#include <concepts>
#include <variant>

#include "kernels/lang/grad/rules.h"

namespace tensorwire::lang::grad {
namespace {

template <class T, class... Types>
concept OneOf = (std::same_as<T, Types> || ...);

// The operand's cotangent is fitted to its shape and cast to its dtype in any case.
void Differentiate(
    const OneOf<ir::node::Cast, ir::node::KeepShape, ir::node::Broadcast> auto& /*operation*/,
    Step& step) {
  step.Give(0, step.g());
}

void Differentiate(const OneOf<ir::node::Reshape, ir::node::Squeeze> auto& /*view*/, Step& step) {
  step.Give(0, ReshapeLike(step.g(), step.operand()));
}

// These read no elements, give integers, or only appear once reductions are decomposed.
void Differentiate(const OneOf<ir::node::Input, ir::node::Literal, ir::node::Count,
                               ir::node::RangeLength, ir::node::Like, ir::node::Iota,
                               ir::node::FlatIndex, ir::node::Fold> auto& /*operation*/,
                   Step& step) {
  step.Refuse("this");
}

void Differentiate(const ir::node::Intrinsic& intrinsic, Step& step) {
  for (const auto rules :
       {FormulaRules(), IndexingRules(), ScanRules(), MatrixRules(), SignalRules()}) {
    const auto rule = std::ranges::find(rules, intrinsic.name, &IntrinsicRule::name);
    if (rule != rules.end()) return rule->differentiate(intrinsic, step);
  }
  step.Refuse(intrinsic.name);
}

bool HasUsedResult(const Step& step) {
  for (std::size_t i = 0; i < step.node().result_count; ++i) {
    if (step.IsUsed(i)) return true;
  }
  return false;
}

Cotangent& Started(std::optional<Cotangent>& cotangent) {
  return cotangent ? *cotangent : cotangent.emplace();
}

}  // namespace

bool PassesVariation(const ir::Node& node, std::size_t operand) {
  const auto* intrinsic = std::get_if<ir::node::Intrinsic>(&node.operation);
  if (intrinsic != nullptr && intrinsic->name == kStopGradient) return false;
  if (intrinsic != nullptr && intrinsic->name == kShield) return operand == 0;
  return ir::ReadsElements(node.operation, operand);
}

Sweep::Sweep(ir::Builder& builder, const ir::ValueList& variables, ir::ValueId last)
    : builder_(builder) {
  for (const ir::ValueId variable : variables) cotangents_[variable];
  for (ir::NodeId id = builder.NodeOf(*std::ranges::min_element(variables));
       id <= builder.NodeOf(last) && builder.status().ok(); id = ir::Advance(id, 1)) {
    FindWhatVaries(id);
  }
}

void Sweep::FindWhatVaries(ir::NodeId id) {
  const ir::Node& node = builder_.node(id);
  builder_.ChargeForVisit(node);
  bool varies = false;
  for (std::size_t i = 0; i < node.operands.size() && !varies; ++i) {
    varies = PassesVariation(node, i) && cotangents_.contains(node.operands[i]);
  }
  if (!varies) return;
  varying_.push_back(id);
  for (std::size_t i = 0; i < node.result_count; ++i) {
    if (KindOf(builder_.DTypeOf(node.result(i))) >= DTypeKind::kFloat) cotangents_[node.result(i)];
  }
}

void Sweep::Seed(ir::ValueId value, Expr part, Gaps gaps) {
  const auto found = cotangents_.find(value);
  if (found != cotangents_.end()) Started(found->second).Add(part, gaps);
}

void Sweep::Run() {
  const ir::Position position = builder_.position();
  for (; !varying_.empty() && builder_.status().ok(); varying_.pop_back()) {
    Step step(builder_, builder_.node(varying_.back()), cotangents_);
    if (!HasUsedResult(step)) continue;
    builder_.MoveTo(step.node().position);
    std::visit([&](const auto& operation) { Differentiate(operation, step); },
               step.node().operation);
  }
  builder_.MoveTo(position);
}

Expr Sweep::GradientOf(ir::ValueId variable) {
  return Started(cotangents_.at(variable)).Total({&builder_, variable});
}

}  // namespace tensorwire::lang::grad
