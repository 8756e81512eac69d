// The circular functions and their inverses, in radians.

#ifndef TENSORWIRE_KERNELS_OPS_TRIGONOMETRIC_H_
#define TENSORWIRE_KERNELS_OPS_TRIGONOMETRIC_H_

#include "kernels/ops/cast.h"
#include "kernels/ops/complex_trigonometry.h"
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
      .accepts = Accepts::kFloats | Accepts::kComplex,
      .cost = 40,
      .complex_cost = 220,
      .max_ulp = Ulps(2.5, 2.5).AndComplex(0.51, 10),
      .derivatives = {"g * cos(x)"},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Sin(x);
  }

  template <NativeFloat T>
  static TW_INLINE Complex<T> Compute(Complex<T> z) {
    return Cast<Complex<T>>(Swapped(ComplexSinh(Swapped(Cast<Complex<double>>(z)))));
  }
};

struct Cos : Widening<Cos> {
  static constexpr Traits kTraits = {
      .name = "cos",
      .header = "trigonometric",
      .summary = "Cosine",
      .arity = 1,
      .accepts = Accepts::kFloats | Accepts::kComplex,
      .cost = 40,
      .complex_cost = 220,
      .max_ulp = Ulps(2.5, 2.5).AndComplex(0.51, 10),
      .derivatives = {"-g * sin(x)"},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Cos(x);
  }

  template <NativeFloat T>
  static TW_INLINE Complex<T> Compute(Complex<T> z) {
    return Cast<Complex<T>>(ComplexCosh(Complex<double>{-z.im, z.re}));
  }
};

struct Tan : Widening<Tan> {
  static constexpr Traits kTraits = {
      .name = "tan",
      .header = "trigonometric",
      .summary = "Tangent",
      .arity = 1,
      .accepts = Accepts::kFloats | Accepts::kComplex,
      .cost = 40,
      .complex_cost = 260,
      .max_ulp = Ulps(4.5, 2.5).AndComplex(0.51, 16),
      .derivatives = {"g * (1 + r * r)"},
      .complex_derivatives = {"g / square(cos(x))"},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Tan(x);
  }

  template <NativeFloat T>
  static TW_INLINE Complex<T> Compute(Complex<T> z) {
    return Cast<Complex<T>>(Swapped(ComplexTanh(Swapped(Cast<Complex<double>>(z)))));
  }
};

struct Asin : Widening<Asin> {
  static constexpr Traits kTraits = {
      .name = "asin",
      .alias = "arcsin",
      .header = "trigonometric",
      .summary = "Inverse sine",
      .arity = 1,
      .accepts = Accepts::kFloats | Accepts::kComplex,
      .cost = 24,
      .complex_cost = 450,
      .max_ulp = Ulps(2.5, 2.5).AndComplex(0.51, 12),
      .useful_range = {.low = -1, .high = 1},
      .derivatives = {"g / sqrt((1 - x) * (1 + x))"},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Asin(x);
  }

  template <NativeFloat T>
  static TW_INLINE Complex<T> Compute(Complex<T> z) {
    return Cast<Complex<T>>(ComplexAsin(Cast<Complex<double>>(z)));
  }
};

struct Acos : Widening<Acos> {
  static constexpr Traits kTraits = {
      .name = "acos",
      .alias = "arccos",
      .header = "trigonometric",
      .summary = "Inverse cosine",
      .arity = 1,
      .accepts = Accepts::kFloats | Accepts::kComplex,
      .cost = 26,
      .complex_cost = 450,
      .max_ulp = Ulps(2.5, 2.5).AndComplex(0.51, 12),
      .useful_range = {.low = -1, .high = 1},
      .derivatives = {"-g / sqrt((1 - x) * (1 + x))"},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Acos(x);
  }

  template <NativeFloat T>
  static TW_INLINE Complex<T> Compute(Complex<T> z) {
    return Cast<Complex<T>>(ComplexAcos(Cast<Complex<double>>(z)));
  }
};

struct Atan : Widening<Atan> {
  static constexpr Traits kTraits = {
      .name = "atan",
      .alias = "arctan",
      .header = "trigonometric",
      .summary = "Inverse tangent",
      .arity = 1,
      .accepts = Accepts::kFloats | Accepts::kComplex,
      .cost = 20,
      .complex_cost = 240,
      .max_ulp = Ulps(2.5, 2.5).AndComplex(0.51, 8),
      .useful_range = {.low = -10, .high = 10},
      .derivatives = {"g * where(isinf(x), 0, 1 / (1 + x * x))"},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return libm::Atan(x);
  }

  template <NativeFloat T>
  static TW_INLINE Complex<T> Compute(Complex<T> z) {
    return Cast<Complex<T>>(Swapped(ComplexAtanh(Swapped(Cast<Complex<double>>(z)))));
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
      .derivatives = {"h = hypot(x, y); g * (y / h / h)", "h = hypot(x, y); -g * (x / h / h)"},
  };

  template <NativeFloat T>
  static TW_INLINE T Compute(T x, T y) {
    return libm::Atan2(x, y);
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_TRIGONOMETRIC_H_
