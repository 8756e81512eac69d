#include "kernels/plan/graph.h"

#include <algorithm>
#include <queue>
#include <utility>

namespace tensorwire::plan {

int Graph::Add(Term term) {
  if (terms_.empty()) terms_.reserve(4);
  terms_.push_back(std::move(term));
  return static_cast<int>(terms_.size()) - 1;
}

int Graph::Constant(const ir::Scalar& scalar) {
  return Add({.kind = Instruction::Kind::kScalar, .dtype = scalar.dtype, .scalar = scalar});
}

int Graph::Cast(int term, DType dtype) {
  if (terms_[term].dtype == dtype) return term;
  return Add({.kind = Instruction::Kind::kCast, .dtype = dtype, .operands = {term}});
}

int Graph::Apply(const ir::Op& op, ir::NodeList operands) {
  const DType dtype = op.result(terms_[operands.back()].dtype).value();
  return Add({Instruction::Kind::kApply, dtype, &op, std::move(operands)});
}

int Graph::Apply(std::string_view op, ir::NodeList operands) {
  return Apply(ir::OpNamed(op), std::move(operands));
}

Value Graph::Load(DType dtype, const Shape& shape, View view) {
  // Nothing is read from an empty tensor, whose strides may be anything.
  if (ElementCount(shape) == 0) return {Constant({dtype}), shape};
  if (view.strides.empty()) view.strides = RowMajorStrides(shape);
  view.strides = BroadcastStrides(shape, view.strides, shape);
  return {Add({.kind = Instruction::Kind::kLoad, .dtype = dtype, .view = std::move(view)}), shape};
}

int Graph::Gather(DType dtype, int buffer, int offset) {
  if (buffer == kIota) return offset;
  return Add(
      {.kind = Instruction::Kind::kGather, .dtype = dtype, .operands = {offset}, .view = {buffer}});
}

// Latest first, so all of a term's mentions come out together.
std::vector<int> Graph::Reachable(std::span<const int> roots) const {
  std::vector<int> found;
  std::priority_queue<int, absl::InlinedVector<int, 16>> pending(roots.begin(), roots.end());
  while (!pending.empty()) {
    const int term = pending.top();
    pending.pop();
    if (!found.empty() && found.back() == term) continue;
    found.push_back(term);
    for (const int operand : terms_[term].operands) pending.push(operand);
  }
  std::ranges::reverse(found);
  return found;
}

int Graph::ReplaceLoads(const Value& value, absl::FunctionRef<int(DType, View)> replace) {
  const std::vector<int> originals = Reachable({&value.term, 1});
  std::vector<int> copies;
  for (const int original : originals) {
    Term term = terms_[original];
    for (int& operand : term.operands) {
      operand = copies[std::ranges::lower_bound(originals, operand) - originals.begin()];
    }
    if (term.kind == Instruction::Kind::kLoad) {
      copies.push_back(replace(term.dtype, Padded(term.view, value.shape.size())));
    } else {
      copies.push_back(term.operands == terms_[original].operands ? original
                                                                  : Add(std::move(term)));
    }
  }
  return copies.back();
}

View Padded(View view, std::size_t rank) {
  view.strides.insert(view.strides.begin(), rank - view.strides.size(), 0);
  return view;
}

}  // namespace tensorwire::plan
