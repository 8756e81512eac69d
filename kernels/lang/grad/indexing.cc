// The rules of what moves elements and computes nothing: views, joins, indexing and sorting. A read
// becomes a write that adds, and a write becomes a read.

#include <algorithm>
#include <array>
#include <utility>

#include <absl/functional/function_ref.h>

#include "kernels/lang/grad/rules.h"

namespace tensorwire::lang::grad {
namespace {

using ir::Combine;

void GiveAt(Step& step, std::size_t operand, Index index, Expr part) {
  step.Give(operand, [index = std::move(index), part](Expr total) {
    return Write(total, index, part, Combine::kAdd);
  });
}

Expr IntegerBeside(Expr x, std::size_t value) {
  return x.Another(x.builder->Integer(static_cast<std::int64_t>(value)));
}

Expr ZeroLike(Expr x) { return Cast(IntegerBeside(x, 0), x.dtype()); }

Expr TakeAlongAxis(Expr x, Expr indices, std::int64_t axis) {
  return Call({"take_along_axis", {axis}}, {x, indices});
}

// The part of values that were assigned at indices. Where those repeat, only the last was kept.
Expr PartOfSurvivors(Expr g, const ir::ValueList& indices, absl::FunctionRef<Expr(Expr)> read,
                     absl::FunctionRef<Expr(Expr, Expr)> assign) {
  const Expr parts = read(g);
  const Expr own = FlatIndex(parts);
  const Expr survivors = read(assign(Filled(g, 0, DType::kInt64), own));
  std::vector operands = {Equal(survivors, own)};
  for (const ir::ValueId index : indices) operands.push_back(Like(g.Another(index)));
  return Where(Call({"true_if_0d"}, std::move(operands)), parts, 0.0);
}

// What a mask selects cannot be read, since its shape depends on the data. So the same write marks
// each element with the place of its value, or else with a place past the last.
Expr PartThroughMask(Expr g, const Index& index, Expr values) {
  ir::Builder& b = *g.builder;
  const Expr count = Count(values);
  const Expr unmarked = Fit(Cast(count, DType::kInt64), g);
  const Expr places = Write(unmarked, index, FlatIndex(values), Combine::kAssign);
  const Expr length = count + IntegerBeside(g, 1);
  const Expr zeros = g.Another(b.Add(ir::node::Broadcast{}, {ZeroLike(g).id, length.id}));
  const Expr sums = Write(zeros, At(0, places), g, Combine::kAdd);
  return ReshapeLike(Read(sums, Slice(b, 0, {}, -1)), values);
}

// All that equal an element's new extreme share its cotangent.
void DifferentiateExtremeAt(const Index& index, Step& step) {
  const Expr stayed = Equal(step.operand(0), step.result());
  const Expr won = Equal(Read(step.result(), index), step.operand(1));
  const Expr g = Widened(step.g());
  const Expr share = g / Write(Cast(stayed, g.dtype()), index, won, Combine::kAdd);
  step.Give(0, Where(stayed, share, 0.0), Gaps::kSome);
  step.Give(1, Where(won, Read(share, index), 0.0), Gaps::kSome);
}

Expr PutStrided(Expr x, Expr values, const ir::ValueList& layout, Combine combine) {
  std::vector operands = {x, values};
  for (const ir::ValueId number : layout) operands.push_back(x.Another(number));
  return Call({"put_strided", {static_cast<std::int64_t>(combine)}}, std::move(operands));
}

void DifferentiatePutStrided(const ir::node::Intrinsic& put, Step& step) {
  const Expr g = step.g();
  ir::ValueList operands = step.operands(1);
  operands[0] = g.id;
  step.Give(1, g.Another(step.builder().Add(ir::node::AsStrided{}, operands)));
  if (static_cast<Combine>(put.attributes[0]) == Combine::kAdd) return step.Give(0, g);
  step.Give(0, PutStrided(g, ZeroLike(g), step.operands(2), Combine::kAssign), Gaps::kSome);
}

void DifferentiateFit(const ir::node::Intrinsic& /*fit*/, Step& step) {
  for (std::size_t i = 0; i < step.operand_count(); ++i) step.Give(i, step.g());
}

void DifferentiateShield(const ir::node::Intrinsic& /*shield*/, Step& step) {
  const Expr g = step.g();
  step.Give(0, Where(Apply("isfinite", g) | Cast(step.operand(1), DType::kBool), g, 0.0),
            Gaps::kSome);
}

void DifferentiateReshape(const ir::node::Intrinsic& /*reshape*/, Step& step) {
  step.Give(0, ReshapeLike(step.g(), step.operand()));
}

void DifferentiateSplit(const ir::node::Intrinsic& split, Step& step) {
  ir::ValueList parts;
  for (std::size_t i = 0; i < step.node().result_count; ++i) parts.push_back(step.g(i).id);
  step.Give(0, {&step.builder(), step.builder().Add(ir::node::Concat{split.attributes[0]}, parts)});
}

// Also for the orderings, whose indices are their second result.
void DifferentiateTakeAlongAxis(const ir::node::Intrinsic& take, Step& step) {
  const Expr indices = step.node().result_count > 1 ? step.result(1) : step.operand(1);
  step.Give(0, [indices, g = step.g(), axis = take.attributes[0]](Expr total) {
    return AddAlongAxis(total, indices, g, axis);
  });
}

void DifferentiatePutAlongAxis(const ir::node::Intrinsic& put, Step& step) {
  const bool is_flat = put.attributes.empty();
  const Expr g = step.g();
  const Expr indices = step.operand(1);
  const auto read = [&](Expr x) {
    return TakeAlongAxis(is_flat ? Flatten(x) : x, indices, is_flat ? 0 : put.attributes[0]);
  };
  const auto assign = [&](Expr x, Expr values) { return Call(put, {x, indices, values}); };
  step.Give(0, assign(g, ZeroLike(g)), Gaps::kSome);
  step.Give(2, PartOfSurvivors(g, {indices.id}, read, assign), Gaps::kSome);
}

void DifferentiateAddAlongAxis(const ir::node::Intrinsic& add, Step& step) {
  step.Give(0, step.g());
  step.Give(2, TakeAlongAxis(step.g(), step.operand(1), add.attributes[0]));
}

void DifferentiateBincount(const ir::node::Intrinsic& /*bincount*/, Step& step) {
  step.Give(2, Read(step.g(), At(0, step.operand(0))));
}

// The operands are a mask, x, a size and perhaps a fill value.
void DifferentiateCompress(const ir::node::Intrinsic& compress, Step& step) {
  const Expr mask = step.operand(0);
  const Expr size = step.operand(2);
  Expr g = step.g();
  if (step.operand_count() > 3) {
    const Expr ones = Filled(step.operand(1), 1, DType::kUInt8);
    const Expr is_kept = g.Another(step.builder().AddIntrinsic(
        compress, {mask.id, ones.id, size.id, ZeroLike(ones).id}, {DType::kUInt8})[0]);
    step.Give(3, Where(is_kept, 0.0, g), Gaps::kSome);
    g = Where(is_kept, g, 0.0);
  }
  const ir::ValueList places = step.builder().AddIntrinsic(
      {"nonzero"}, {mask.id, size.id, IntegerBeside(g, 0).id}, {DType::kInt64});
  GiveAt(step, 1, At(compress.attributes[0], Flatten(g.Another(places[0]))), g);
}

}  // namespace

void Differentiate(const ir::node::Subscript& subscript, Step& step) {
  GiveAt(step, 0, {subscript.selectors, step.operands(1)}, step.g());
}

void Differentiate(const ir::node::AsStrided& /*view*/, Step& step) {
  step.Give(0, [g = step.g(), layout = step.operands(1)](Expr total) {
    return PutStrided(total, g, layout, Combine::kAdd);
  });
}

void Differentiate(const ir::node::Transpose& transpose, Step& step) {
  ir::Axes back = transpose.order;
  const std::int64_t rank = back ? std::ssize(*back) : 0;
  for (std::int64_t d = 0; d < rank; ++d) {
    (*back)[((*transpose.order)[d] % rank + rank) % rank] = d;
  }
  step.Give(0, {&step.builder(), step.builder().Add(ir::node::Transpose{back}, {step.g().id})});
}

void Differentiate(const ir::node::Take& take, Step& step) {
  GiveAt(step, 0, At(take.axis, step.operand(1)), step.g());
}

void Differentiate(const ir::node::Unstack& /*unstack*/, Step& step) {
  ir::ValueList rows;
  for (std::size_t i = 0; i < step.node().result_count; ++i) rows.push_back(step.g(i).id);
  step.Give(0, {&step.builder(), step.builder().Add(ir::node::Stack{0}, rows)});
}

void Differentiate(const ir::node::Concat& concat, Step& step) {
  const Expr g = step.g();
  ir::ValueList operands = {g.id};
  for (std::size_t i = 0; i < step.operand_count(); ++i)
    operands.push_back(Like(step.operand(i)).id);
  const ir::ValueList parts = step.builder().AddIntrinsic(
      {"split_like", {concat.axis}}, operands, std::vector(step.operand_count(), g.dtype()));
  for (std::size_t i = 0; i < parts.size(); ++i) step.Give(i, g.Another(parts[i]));
}

void Differentiate(const ir::node::Stack& stack, Step& step) {
  const Expr g = step.g();
  for (std::size_t i = 0; i < step.operand_count(); ++i) {
    if (step.Wants(i)) step.Give(i, Read(g, At(stack.axis, IntegerBeside(g, i))));
  }
}

void Differentiate(const ir::node::Update& update, Step& step) {
  const ir::Builder& b = step.builder();
  const Index index = {update.selectors, step.operands(2)};
  const auto tensors =
      std::ranges::count_if(index.parts, [&](ir::ValueId part) { return !b.IsNumber(part); });
  const bool has_mask = std::ranges::any_of(
      index.parts, [&](ir::ValueId part) { return b.DTypeOf(part) == DType::kBool; });
  const bool assigns = update.combine == Combine::kAssign;
  if (!assigns && update.combine != Combine::kAdd) {
    if (has_mask) return step.Refuse("minimum_at or maximum_at with a mask");
    return DifferentiateExtremeAt(index, step);
  }
  if (!assigns && has_mask && tensors > 1) return step.Refuse("add_at with a mask beside a tensor");

  const Expr g = step.g();
  const auto read = [&](Expr x) { return Read(x, index); };
  const auto assign = [&](Expr x, Expr values) {
    return Write(x, index, values, Combine::kAssign);
  };
  if (step.Wants(1)) {
    if (has_mask) {
      step.Give(1, PartThroughMask(g, index, step.operand(1)), Gaps::kSome);
    } else if (assigns && tensors > 0) {
      step.Give(1, PartOfSurvivors(g, index.parts, read, assign), Gaps::kSome);
    } else {
      step.Give(1, read(g));
    }
  }
  if (!assigns) return step.Give(0, g);
  step.Give(0, assign(g, ZeroLike(g)), Gaps::kSome);
}

Expr AddAlongAxis(Expr total, Expr indices, Expr values, std::int64_t axis) {
  return Call({"add_along_axis", {axis}}, {total, indices, values});
}

std::span<const IntrinsicRule> IndexingRules() {
  static constexpr auto kRules = std::to_array<IntrinsicRule>({
      {"fit", &DifferentiateFit},
      {kShield, &DifferentiateShield},
      {"reshape_like", &DifferentiateReshape},
      {"split_like", &DifferentiateSplit},
      {"put_strided", &DifferentiatePutStrided},
      {"take_along_axis", &DifferentiateTakeAlongAxis},
      {"put_along_axis", &DifferentiatePutAlongAxis},
      {"add_along_axis", &DifferentiateAddAlongAxis},
      {"bincount", &DifferentiateBincount},
      {"compress", &DifferentiateCompress},
      {"sort", &DifferentiateTakeAlongAxis},
      {"top_k", &DifferentiateTakeAlongAxis},
      {"partition", &DifferentiateTakeAlongAxis},
  });
  return kRules;
}

}  // namespace tensorwire::lang::grad
