// What the formula of a derivative can call, beside what any program can.
//
//   series(t, upper, lower, reach)   The sum over k of t^k, times the rising factorials (a)_k of
//                                    the tuple `upper`, over those of `lower`, for |t| <= reach.
//                                    All but t are literals.
//   power_log(r, x, y)               x**y * log(x), where r is x**y. It is 0 if r is.
//   gamma_density(a, x)              Of the distribution with shape a and scale 1
//   beta_density(a, b, x)
//   i0e_log_slope(x)                 The unlisted op
//
// The powers and the densities have the right derivatives at the ends of their domains too.

#pragma once

#include <span>

#include "kernels/lang/functions.h"

namespace tensorwire::lang::grad {

std::span<const Function> FormulaFunctions();

}  // namespace tensorwire::lang::grad
