#include "kernels/lang/grad/step.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_format.h>

namespace tensorwire::lang::grad {

void Cotangent::Add(Expr part, Gaps gaps) {
  parts_.push_back(part.id);
  gaps_ = std::max(gaps_, gaps);
}

void Cotangent::Add(Writer writer) {
  writers_.push_back(std::move(writer));
  gaps_ = Gaps::kSome;
}

Expr Cotangent::Total(Expr value) {
  if (total_) return *total_;
  ir::ValueList operands = parts_;
  operands.push_back(Like(value).id);
  total_ = value.Another(
      value.builder->Add(ir::node::Intrinsic{"fit"}, operands, ir::ValueType{value.dtype()}));
  for (const Writer& writer : writers_) total_ = writer(*total_);
  return *total_;
}

std::optional<Expr> Cotangent::TimesValue(Expr value) const {
  if (!numerator_ || parts_.size() > 1 || !writers_.empty()) return std::nullopt;
  return Fit(*numerator_, value);
}

Step::Step(ir::Builder& builder, ir::Node node, Cotangents& cotangents)
    : builder_(builder), node_(std::move(node)), cotangents_(cotangents) {
  for (std::size_t i = 0; i < node_.result_count; ++i) {
    if (IsUsed(i)) {
      gaps_ = std::max(gaps_, cotangents_.at(node_.result(i))->gaps());
    } else if (cotangents_.contains(node_.result(i))) {
      gaps_ = Gaps::kSome;
    }
  }
}

ir::ValueList Step::operands(std::size_t first) const {
  return {node_.operands.begin() + first, node_.operands.end()};
}

bool Step::IsUsed(std::size_t result) const {
  const auto found = cotangents_.find(node_.result(result));
  return found != cotangents_.end() && found->second;
}

Expr Step::g(std::size_t result) const {
  const Expr value = this->result(result);
  if (!IsUsed(result)) return Cotangent().Total(value);
  const Expr total = cotangents_.at(value.id)->Total(value);
  return Shielded(total, total);
}

std::optional<Expr> Step::GTimesResult() const {
  const std::optional<Expr> product = cotangents_.at(node_.result())->TimesValue(result());
  return product ? std::optional(Shielded(*product, *product)) : std::nullopt;
}

// To zero all that lines up with a 0 would be wrong for second derivatives, since `g` may be 0 at
// this point alone.
Expr Step::Guarded(Expr part, Expr g) const {
  if (!has_gaps() || part.id == g.id) return part;
  const Expr is_gap = Equal(g, 0.0);
  return Where(is_gap & Apply("isnan", part), 0.0, part);
}

Expr Step::Shielded(Expr x, Expr g) const { return has_gaps() ? Call({kShield}, {x, g}) : x; }

void Step::Give(std::size_t operand, Expr part, Gaps gaps) {
  if (!Wants(operand)) return;
  CotangentOf(operand).Add(Cast(part, this->operand(operand).dtype()), std::max(gaps, gaps_));
}

void Step::Give(std::size_t operand, Cotangent::Writer writer) {
  if (Wants(operand)) CotangentOf(operand).Add(std::move(writer));
}

void Step::SetLastNumerator(std::size_t operand, Expr numerator) {
  if (numerator.dtype() == this->operand(operand).dtype()) {
    CotangentOf(operand).SetLastNumerator(numerator);
  }
}

void Step::Refuse(std::string_view what) const {
  builder_.Fail(absl::StrFormat(
      "grad has no derivative for %s; to treat a value as a constant, use stop_gradient", what));
}

Cotangent& Step::CotangentOf(std::size_t operand) {
  std::optional<Cotangent>& cotangent = cotangents_.at(node_.operands[operand]);
  return cotangent ? *cotangent : cotangent.emplace();
}

}  // namespace tensorwire::lang::grad
