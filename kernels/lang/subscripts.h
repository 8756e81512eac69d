// Reading and assigning to `x[...]`. The parts of the subscript have their meanings in the scope.

#pragma once

#include "kernels/ir/builder.h"
#include "kernels/lang/scope.h"

namespace tensorwire::lang {

// The elements that `x[...]` selects.
ir::ValueId AddSubscript(const Expression& subscript, Scope& scope, ir::Builder& builder);

// What x is after `x[...] = values`.
ir::ValueId AddUpdate(const Expression& subscript, ir::ValueId values, Scope& scope,
                      ir::Builder& builder);

}  // namespace tensorwire::lang
