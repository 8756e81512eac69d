// The list of ops. The catalogue and both backends are generated from it.

#ifndef TENSORWIRE_KERNELS_OPS_ALL_H_
#define TENSORWIRE_KERNELS_OPS_ALL_H_

#include "kernels/ops/abs.h"
#include "kernels/ops/cast.h"
#include "kernels/ops/erfinv.h"
#include "kernels/ops/exp2.h"
#include "kernels/ops/i0e.h"
#include "kernels/ops/logaddexp2.h"
#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"

namespace tensorwire::ops::inline TW_ISA {

template <class... Ops>
struct OpList {};

using AllOps = OpList<Abs, Exp2, Erfinv, I0e, Logaddexp2>;

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_ALL_H_
