// The hyperbolic functions and their inverses.

#ifndef TENSORWIRE_KERNELS_OPS_HYPERBOLIC_H_
#define TENSORWIRE_KERNELS_OPS_HYPERBOLIC_H_

#include "kernels/ops/libm.h"
#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"
#include "kernels/ops/widening.h"

namespace tensorwire::ops::inline TW_ISA {

struct Sinh : Widening<Sinh> {
  static constexpr Traits kTraits = {
      .name = "sinh",
      .header = "hyperbolic",
      .summary = "Hyperbolic sine",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 24,
      .max_ulp = Ulps(3.5, 2.5),
      .useful_range = {.low = -10, .high = 10},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Sinh(x);
  }
};

struct Cosh : Widening<Cosh> {
  static constexpr Traits kTraits = {
      .name = "cosh",
      .header = "hyperbolic",
      .summary = "Hyperbolic cosine",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 15,
      .max_ulp = Ulps(2.5, 2),
      .useful_range = {.low = -10, .high = 10},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Cosh(x);
  }
};

struct Tanh : Widening<Tanh> {
  static constexpr Traits kTraits = {
      .name = "tanh",
      .header = "hyperbolic",
      .summary = "Hyperbolic tangent",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 17,
      .max_ulp = Ulps(2.5, 2.5),
      .useful_range = {.low = -5, .high = 5},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Tanh(x);
  }
};

struct Asinh : Widening<Asinh> {
  static constexpr Traits kTraits = {
      .name = "asinh",
      .alias = "arcsinh",
      .header = "hyperbolic",
      .summary = "Inverse hyperbolic sine",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 42,
      .max_ulp = Ulps(3.5, 3.5),
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Asinh(x);
  }
};

struct Acosh : Widening<Acosh> {
  static constexpr Traits kTraits = {
      .name = "acosh",
      .alias = "arccosh",
      .header = "hyperbolic",
      .summary = "Inverse hyperbolic cosine",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 42,
      .max_ulp = Ulps(4.5, 3.5),
      .useful_range = {.low = 1, .high = 100},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Acosh(x);
  }
};

struct Atanh : Widening<Atanh> {
  static constexpr Traits kTraits = {
      .name = "atanh",
      .alias = "arctanh",
      .header = "hyperbolic",
      .summary = "Inverse hyperbolic tangent",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 36,
      .max_ulp = Ulps(3.5, 2.5),
      .useful_range = {.low = -1, .high = 1},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Atanh(x);
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_HYPERBOLIC_H_
