// Reverse-mode differentiation, one node at a time.
//
// The cotangent of a value is the derivative of grad's `y` with respect to that value, and has its
// shape and dtype. A node's rule takes the cotangents of its results, and gives each operand a part
// of its own. Rules are made of nodes that have rules, so gradients nest.
//
// The cotangent of x + iy is d/dx - i d/dy, as in JAX. So a holomorphic function has the rule of
// its real form, and a linear one has its plain transpose.

#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "kernels/lang/grad/expr.h"

namespace tensorwire::lang::grad {

// Whether a cotangent may be 0 because `y` does not use that element, as in the branch of a `where`
// that is not taken. The element may then be NaN, and must still give its operands 0.
enum class Gaps : bool { kNone, kSome };

// The intrinsic of Step::Shielded.
inline constexpr std::string_view kShield = "shield";

// The parts of one value's cotangent.
class Cotangent {
 public:
  using Writer = std::function<Expr(Expr total)>;

  // The part is fitted to the value's shape.
  void Add(Expr part, Gaps gaps);
  // For a part that covers some elements. The writer adds it to all other parts, in place.
  void Add(Writer writer);

  // Says that the last part is this over the value itself.
  void SetLastNumerator(Expr numerator) { numerator_ = numerator; }

  Expr Total(Expr value);
  // The total times the value, if that takes no arithmetic.
  std::optional<Expr> TimesValue(Expr value) const;
  Gaps gaps() const { return gaps_; }

 private:
  ir::ValueList parts_;
  std::vector<Writer> writers_;
  std::optional<Expr> total_;
  std::optional<Expr> numerator_;
  Gaps gaps_ = Gaps::kNone;
};

// Has an entry for each value that varies with grad's `x`. It is empty unless `y` uses the value.
using Cotangents = absl::flat_hash_map<ir::ValueId, std::optional<Cotangent>>;

// A node, as its rule sees it.
class Step {
 public:
  Step(ir::Builder& builder, ir::Node node, Cotangents& cotangents);

  ir::Builder& builder() const { return builder_; }
  const ir::Node& node() const { return node_; }
  std::size_t operand_count() const { return node_.operands.size(); }
  Expr operand(std::size_t i = 0) const { return {&builder_, node_.operands[i]}; }
  // The operands from `first` on.
  ir::ValueList operands(std::size_t first) const;
  Expr result(std::size_t i = 0) const { return {&builder_, node_.result(i)}; }

  // Whether `y` uses the result.
  bool IsUsed(std::size_t result) const;
  // The cotangent of a result.
  Expr g(std::size_t result = 0) const;
  // g() * result(), if g() is one quotient by the result.
  std::optional<Expr> GTimesResult() const;

  bool has_gaps() const { return gaps_ == Gaps::kSome; }
  // `part`, but with 0 for each NaN that lines up with a gap in `g`.
  Expr Guarded(Expr part, Expr g) const;
  // `x`, broadcast with `g`. It does for the next gradient what Guarded does for this one: at a gap
  // in `g`, the cotangent that `x` then gets is 0 unless it is finite. So a rule shields whatever
  // it multiplies or divides `g` by. g() itself is shielded already.
  Expr Shielded(Expr x, Expr g) const;
  // g * factor, with both of those precautions.
  Expr Times(Expr g, Expr factor) const { return Guarded(g * Shielded(factor, g), g); }

  // Whether the operand varies with `x`. Parts for any other are dropped.
  bool Wants(std::size_t operand) const { return cotangents_.contains(node_.operands[operand]); }
  // The part is cast to the operand's dtype, and has the gaps of the results too.
  void Give(std::size_t operand, Expr part, Gaps gaps = Gaps::kNone);
  void Give(std::size_t operand, Cotangent::Writer writer);
  // Says that the operand's last part is this over the operand.
  void SetLastNumerator(std::size_t operand, Expr numerator);
  // For an operand that the rule does not cover.
  void Refuse(std::string_view what) const;

 private:
  Cotangent& CotangentOf(std::size_t operand);

  ir::Builder& builder_;
  const ir::Node node_;  // A copy, since the builder's list grows.
  Cotangents& cotangents_;
  Gaps gaps_ = Gaps::kNone;
};

}  // namespace tensorwire::lang::grad
