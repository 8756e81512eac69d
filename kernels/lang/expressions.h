#pragma once

#include "kernels/ir/builder.h"
#include "kernels/lang/scope.h"

namespace tensorwire::lang {

// Adds the nodes of an expression to the builder, and gives it and each of its parts a meaning in
// the scope. It stops at the builder's first error.
void AddExpression(const Syntax& syntax, ExpressionId whole, Scope& scope, ir::Builder& builder);

}  // namespace tensorwire::lang
