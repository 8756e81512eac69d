// The functions that ops take from the CUDA math library on the device and from libm on the host,
// each for float and double. Only those marked exact give the same bits on both.

#ifndef TENSORWIRE_KERNELS_OPS_LIBM_H_
#define TENSORWIRE_KERNELS_OPS_LIBM_H_

#include "kernels/ops/math.h"

namespace tensorwire::ops::inline TW_ISA::libm {

#define TW_UNARY(Name, name)                                    \
  TW_INLINE float Name(float x) { return TW_LIBM(name##f)(x); } \
  TW_INLINE double Name(double x) { return TW_LIBM(name)(x); }
#define TW_BINARY(Name, name)                                               \
  TW_INLINE float Name(float x, float y) { return TW_LIBM(name##f)(x, y); } \
  TW_INLINE double Name(double x, double y) { return TW_LIBM(name)(x, y); }

// Exact.
TW_UNARY(Floor, floor)
TW_BINARY(Fmod, fmod)

TW_UNARY(Exp, exp)
TW_UNARY(Log, log)
TW_BINARY(Pow, pow)

#undef TW_UNARY
#undef TW_BINARY

}  // namespace tensorwire::ops::inline TW_ISA::libm

#endif  // TENSORWIRE_KERNELS_OPS_LIBM_H_
