// The intrinsics that gradients are made of, beside the functions that programs can call. An
// operand named `like` is only there for its shape.
//
//   fit(parts..., like)           The sum of the parts, each repeated along the axes that only
//                                 `like` has, and summed along those that only the part has
//   fit_product(a, b, like)       fit(a @ b, like), of matrices. The attribute is `tf32`.
//   reshape_like(x, like)
//   split_like(x, likes...)       What concat would join into x, along the attribute's axis
//   expand_if_vector(x, like)     With a new axis if `like` has one dimension. The attribute is its
//                                 place, from the end.
//   matrix_transpose(a)
//   linear_recurrence(a, b)       s[i] = b[i] + a[i] * s[i - 1], along the attribute's axis
//   rows_like(like, count)        Zeros, with so many rows of that shape, but at least one
//   true_if_0d(x, likes...)       The bools x, or all true if no `like` has a dimension
//   grad_seed(like)               1, unless `like` has dimensions
//   stop_gradient(x)              x
//   shield(x, g)                  x, broadcast with g
//   power_log(x, ...)             x
//
// The last three differ from x in their derivatives.

#pragma once

#include <span>

#include "kernels/plan/intrinsic.h"

namespace tensorwire::plan {

std::span<const Intrinsic> AdjointIntrinsics();

}  // namespace tensorwire::plan
