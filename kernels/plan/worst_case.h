// What a stage costs with the least favourable data.

#pragma once

#include "kernels/plan/stage.h"

namespace tensorwire::plan {

// As WorkOf, which it equals unless the stage has an op whose time depends much on its operands.
double WorstWorkOf(const Stage& stage);

}  // namespace tensorwire::plan
