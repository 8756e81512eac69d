// The rule of each kind of node. step.h says what a rule does.

#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "kernels/lang/grad/step.h"

namespace tensorwire::lang::grad {

void Differentiate(const ir::node::Apply& apply, Step& step);
void Differentiate(const ir::node::Reduce& reduce, Step& step);

void Differentiate(const ir::node::Subscript& subscript, Step& step);
void Differentiate(const ir::node::AsStrided& view, Step& step);
void Differentiate(const ir::node::Transpose& transpose, Step& step);
void Differentiate(const ir::node::Take& take, Step& step);
void Differentiate(const ir::node::Unstack& unstack, Step& step);
void Differentiate(const ir::node::Concat& concat, Step& step);
void Differentiate(const ir::node::Stack& stack, Step& step);
void Differentiate(const ir::node::Update& update, Step& step);
void Differentiate(const ir::node::Loop& loop, Step& step);

struct IntrinsicRule {
  std::string_view name;
  void (*differentiate)(const ir::node::Intrinsic& intrinsic, Step& step);
};

std::span<const IntrinsicRule> FormulaRules();
std::span<const IntrinsicRule> IndexingRules();
std::span<const IntrinsicRule> ScanRules();
std::span<const IntrinsicRule> MatrixRules();
std::span<const IntrinsicRule> SignalRules();

// `total`, with each of the values added where `take_along_axis` would read it.
Expr AddAlongAxis(Expr total, Expr indices, Expr values, std::int64_t axis);

}  // namespace tensorwire::lang::grad
