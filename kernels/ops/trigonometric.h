// The circular functions and their inverses, in radians.

#ifndef TENSORWIRE_KERNELS_OPS_TRIGONOMETRIC_H_
#define TENSORWIRE_KERNELS_OPS_TRIGONOMETRIC_H_

#include "kernels/ops/libm.h"
#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"
#include "kernels/ops/widening.h"

namespace tensorwire::ops::inline TW_ISA {

struct Sin : Widening<Sin> {
  static constexpr Traits kTraits = {
      .name = "sin",
      .header = "trigonometric",
      .summary = "Sine",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 40,
      .max_ulp = Ulps(2.5, 2.5),
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Sin(x);
  }
};

struct Cos : Widening<Cos> {
  static constexpr Traits kTraits = {
      .name = "cos",
      .header = "trigonometric",
      .summary = "Cosine",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 40,
      .max_ulp = Ulps(2.5, 2.5),
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Cos(x);
  }
};

struct Tan : Widening<Tan> {
  static constexpr Traits kTraits = {
      .name = "tan",
      .header = "trigonometric",
      .summary = "Tangent",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 40,
      .max_ulp = Ulps(4.5, 2.5),
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Tan(x);
  }
};

struct Asin : Widening<Asin> {
  static constexpr Traits kTraits = {
      .name = "asin",
      .alias = "arcsin",
      .header = "trigonometric",
      .summary = "Inverse sine",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 24,
      .max_ulp = Ulps(2.5, 2.5),
      .useful_range = {.low = -1, .high = 1},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Asin(x);
  }
};

struct Acos : Widening<Acos> {
  static constexpr Traits kTraits = {
      .name = "acos",
      .alias = "arccos",
      .header = "trigonometric",
      .summary = "Inverse cosine",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 26,
      .max_ulp = Ulps(2.5, 2.5),
      .useful_range = {.low = -1, .high = 1},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Acos(x);
  }
};

struct Atan : Widening<Atan> {
  static constexpr Traits kTraits = {
      .name = "atan",
      .alias = "arctan",
      .header = "trigonometric",
      .summary = "Inverse tangent",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 20,
      .max_ulp = Ulps(2.5, 2.5),
      .useful_range = {.low = -10, .high = 10},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Atan(x);
  }
};

struct Atan2 : Widening<Atan2> {
  static constexpr Traits kTraits = {
      .name = "atan2",
      .alias = "arctan2",
      .header = "trigonometric",
      .summary = "The angle whose sine and cosine are in the ratio of x to y",
      .arity = 2,
      .accepts = Accepts::kFloats,
      .cost = 45,
      .max_ulp = Ulps(3.5, 2.5),
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x, T y) {
    return libm::Atan2(x, y);
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_TRIGONOMETRIC_H_
