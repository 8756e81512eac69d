// Sums, products and signs. Integers wrap.

#ifndef TENSORWIRE_KERNELS_OPS_ARITHMETIC_H_
#define TENSORWIRE_KERNELS_OPS_ARITHMETIC_H_

#include "kernels/ops/cast.h"
#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"
#include "kernels/ops/widening.h"

namespace tensorwire::ops::inline TW_ISA {

// x in an unsigned type that C++ does not promote to int, so that arithmetic on it wraps.
template <Integer T>
TW_INLINE auto Wrapping(T x) {
  if constexpr (sizeof(T) == 8) {
    return static_cast<U64>(x);
  } else {
    return static_cast<U32>(x);  // NOLINT(bugprone-signed-char-misuse): I8 is a number.
  }
}

struct Add : Widening<Add> {
  static constexpr Traits kTraits = {
      .name = "add",
      .header = "arithmetic",
      .summary = "x + y",
      .arity = 2,
      .accepts = Accepts::kAll,
      .cost = 1,
      .same_bits = true,
      .max_ulp = CorrectlyRounded().AndComplex(0.5, 0.5),
      .derivatives = {"g", "g"},
  };

  static TW_INLINE bool Compute(bool x, bool y) { return x | y; }

  template <Integer T>
  static TW_INLINE T Compute(T x, T y) {
    return static_cast<T>(Wrapping(x) + Wrapping(y));
  }

  template <NativeFloat T>
  static TW_INLINE T Compute(T x, T y) {
    return x + y;
  }

  template <NativeFloat T>
  static TW_INLINE Complex<T> Compute(Complex<T> x, Complex<T> y) {
    return {x.re + y.re, x.im + y.im};
  }
};

struct Subtract : Widening<Subtract> {
  static constexpr Traits kTraits = {
      .name = "subtract",
      .header = "arithmetic",
      .summary = "x - y",
      .arity = 2,
      .accepts = Accepts::kNumbers,
      .lift = Lift::kNever,
      .cost = 1,
      .same_bits = true,
      .max_ulp = CorrectlyRounded().AndComplex(0.5, 0.5),
      .derivatives = {"g", "-g"},
  };

  template <Integer T>
  static TW_INLINE T Compute(T x, T y) {
#ifdef __CUDACC__
    // NVIDIA's assembler drops the negation of an integer that goes into a minimum or a maximum of
    // three. With a 1 that only the launch knows, no difference can be simplified to a negation.
    return static_cast<T>(Wrapping(x) + ~Wrapping(y) + gridDim.z);
#else
    return static_cast<T>(Wrapping(x) - Wrapping(y));
#endif
  }

  template <NativeFloat T>
  static TW_INLINE T Compute(T x, T y) {
    return x - y;
  }

  template <NativeFloat T>
  static TW_INLINE Complex<T> Compute(Complex<T> x, Complex<T> y) {
    return {x.re - y.re, x.im - y.im};
  }
};

struct Multiply : Widening<Multiply> {
  static constexpr Traits kTraits = {
      .name = "multiply",
      .header = "arithmetic",
      .summary = "x * y",
      .arity = 2,
      .accepts = Accepts::kAll,
      .cost = 1,
      .complex_cost = 6,
      .same_bits = true,
      .max_ulp = CorrectlyRounded().AndComplex(2, 2),
      .accuracy_note = "Complex: while no product of two parts overflows",
      .derivatives = {"g * y", "g * x"},
  };

  static TW_INLINE bool Compute(bool x, bool y) { return x & y; }

  template <Integer T>
  static TW_INLINE T Compute(T x, T y) {
    return static_cast<T>(Wrapping(x) * Wrapping(y));
  }

  template <NativeFloat T>
  static TW_INLINE T Compute(T x, T y) {
    return x * y;
  }

  // Without fused steps, the product commutes and z conj(z) is real.
  template <NativeFloat T>
  static TW_INLINE Complex<T> Compute(Complex<T> x, Complex<T> y) {
    return {x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
  }
};

struct Square : Widening<Square> {
  static constexpr Traits kTraits = {
      .name = "square",
      .header = "arithmetic",
      .summary = "x * x",
      .arity = 1,
      .accepts = Accepts::kNumbers,
      .lift = Lift::kToInt8,
      .cost = 1,
      .complex_cost = 6,
      .same_bits = true,
      .max_ulp = CorrectlyRounded().AndComplex(2, 2),
      .accuracy_note = "Complex: while no product of two parts overflows",
      .derivatives = {"g * (2 * x)"},
  };

  template <class T>
  static TW_INLINE T Compute(T x) {
    return Multiply::Compute(x, x);
  }
};

struct Negative : Widening<Negative> {
  static constexpr Traits kTraits = {
      .name = "negative",
      .header = "arithmetic",
      .summary = "-x",
      .arity = 1,
      .accepts = Accepts::kNumbers,
      .lift = Lift::kNever,
      .cost = 1,
      .same_bits = true,
      .max_ulp = Exact(),
      .derivatives = {"-g"},
  };

  template <Integer T>
  static TW_INLINE T Compute(T x) {
    return Subtract::Compute(T{0}, x);
  }

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return -x;
  }

  template <NativeFloat T>
  static TW_INLINE Complex<T> Compute(Complex<T> x) {
    return {-x.re, -x.im};
  }
};

struct Positive {
  static constexpr Traits kTraits = {
      .name = "positive",
      .header = "arithmetic",
      .summary = "+x",
      .arity = 1,
      .accepts = Accepts::kNumbers,
      .lift = Lift::kNever,
      .cost = 1,
      .same_bits = true,
      .max_ulp = Exact(),
      .derivatives = {"g"},
  };

  template <class T>
  static TW_INLINE T Apply(T x) {
    return x;
  }
};

struct Sign : Widening<Sign> {
  static constexpr Traits kTraits = {
      .name = "sign",
      .header = "arithmetic",
      .summary = "-1, 0 or 1, as x is negative, zero or positive; x / |x| for a complex x",
      .arity = 1,
      .accepts = Accepts::kNumbers,
      .lift = Lift::kNever,
      .cost = 3,
      .complex_cost = 80,
      .same_bits = true,
      .max_ulp = Exact().AndComplex(0.51, 3),
      .derivatives = {"0"},
      .complex_derivatives = {"1j * conj(r) * (imag(g * r) / abs(where(x == 0, 1, x)))"},
  };

  template <Integer T>
  static TW_INLINE T Compute(T x) {
    return static_cast<T>(x > 0 ? 1 : -int{x != 0});
  }

  template <NativeFloat T>
  static TW_INLINE T Compute(T x) {
    return Fabs(x) > 0 ? CopySign(T{1}, x) : Fabs(x);
  }

  // z / |z|. Dividing by the larger part first keeps the modulus in range.
  template <NativeFloat T>
  static TW_INLINE Complex<T> Compute(Complex<T> z) {
    const auto [re, im] = Cast<Complex<double>>(z);
    const double larger = Max(Fabs(re), Fabs(im));
    if (larger == 0) return {0, 0};
    const double x = Fabs(re) > Fabs(im) ? CopySign(1.0, re) : re / larger;
    const double y = Fabs(im) > Fabs(re) ? CopySign(1.0, im) : im / larger;
    const double modulus = SquareRoot(MulAdd(x, x, y * y));
    return {Cast<T>(x / modulus), Cast<T>(y / modulus)};
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_ARITHMETIC_H_
