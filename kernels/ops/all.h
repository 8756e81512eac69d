// The lists of ops and accumulators. The catalogue and both backends are generated from them.

#ifndef TENSORWIRE_KERNELS_OPS_ALL_H_
#define TENSORWIRE_KERNELS_OPS_ALL_H_

#include "kernels/ops/abs.h"
#include "kernels/ops/accumulator.h"
#include "kernels/ops/argmax.h"
#include "kernels/ops/arithmetic.h"
#include "kernels/ops/bessel.h"
#include "kernels/ops/bessel_k.h"
#include "kernels/ops/beta.h"
#include "kernels/ops/bitwise.h"
#include "kernels/ops/cast.h"
#include "kernels/ops/classification.h"
#include "kernels/ops/comparison.h"
#include "kernels/ops/compensated.h"
#include "kernels/ops/division.h"
#include "kernels/ops/entropy.h"
#include "kernels/ops/erfinv.h"
#include "kernels/ops/exp2.h"
#include "kernels/ops/exponential.h"
#include "kernels/ops/fma.h"
#include "kernels/ops/gamma.h"
#include "kernels/ops/hyperbolic.h"
#include "kernels/ops/i0e.h"
#include "kernels/ops/i0e_log_slope.h"
#include "kernels/ops/incomplete_beta.h"
#include "kernels/ops/incomplete_gamma.h"
#include "kernels/ops/logaddexp2.h"
#include "kernels/ops/logistic.h"
#include "kernels/ops/logsumexp.h"
#include "kernels/ops/math.h"
#include "kernels/ops/modified_bessel.h"
#include "kernels/ops/normal.h"
#include "kernels/ops/order.h"
#include "kernels/ops/parts.h"
#include "kernels/ops/pow.h"
#include "kernels/ops/product.h"
#include "kernels/ops/random.h"
#include "kernels/ops/representation.h"
#include "kernels/ops/roots.h"
#include "kernels/ops/rounding.h"
#include "kernels/ops/sinc.h"
#include "kernels/ops/squares.h"
#include "kernels/ops/traits.h"
#include "kernels/ops/trigonometric.h"
#include "kernels/ops/zeta.h"

namespace tensorwire::ops::inline TW_ISA {

template <class... Ops>
struct OpList {};

// The five core ops come first, and the unlisted ones last.
using AllOps =
    OpList<Abs, Exp2, Erfinv, I0e, Logaddexp2,
           // Arithmetic.
           Add, Subtract, Multiply, Divide, FloorDivide, Remainder, Pow, Negative, Positive, Square,
           Reciprocal, Sign, Fma,
           // Comparing and choosing.
           Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, Minimum, Maximum, Clip, Where,
           // Bits and truth values.
           BitwiseAnd, BitwiseOr, BitwiseXor, BitwiseInvert, BitwiseLeftShift, BitwiseRightShift,
           LogicalAnd, LogicalOr, LogicalXor, LogicalNot,
           // Taking numbers apart.
           Ceil, Floor, Trunc, Round, Rint, Isnan, Isinf, Isfinite, Signbit, Copysign, Nextafter,
           Real, Imag, Conj,
           // Roots, exponentials and logarithms.
           Sqrt, Rsqrt, Cbrt, Hypot, Exp, Expm1, Log, Log1p, Log2, Log10, Logaddexp,
           // Trigonometry.
           Sin, Cos, Tan, Asin, Acos, Atan, Atan2, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
           // Special functions.
           Erf, Erfc, Erfcx, Ndtr, LogNdtr, Ndtri, Gammaln, Digamma, I0, I1, I1e, J0, J1, Y0, Y1,
           Expit, Logit, Xlogy, Xlog1py, Sinc, Erfcinv, Entr, RelEntr, K0, K0e, K1, K1e, Gamma,
           Beta, Betaln, Gammainc, Gammaincc, Chdtr, Chdtrc, Betainc, Stdtr, Zeta, RiemannZeta,
           Polygamma,
           // For the functions of kernels/lang.
           RoundCompensated, DivideCompensated, RandomBits32, RandomBits64, MakeComplex, MajorKey,
           MinorKey, I0eLogSlope>;

template <template <class> class... Templates>
struct AccumulatorList {};

using AllAccumulators =
    AccumulatorList<SumAccumulator, CompensatedSumAccumulator, ProductAccumulator,
                    ScaledProductAccumulator, SquaresAccumulator, MinAccumulator, MaxAccumulator,
                    ArgminAccumulator, ArgmaxAccumulator, LogsumexpAccumulator>;

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_ALL_H_
