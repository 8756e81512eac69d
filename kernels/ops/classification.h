// What kind of value a number is.

#ifndef TENSORWIRE_KERNELS_OPS_CLASSIFICATION_H_
#define TENSORWIRE_KERNELS_OPS_CLASSIFICATION_H_

#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"
#include "kernels/ops/widening.h"

namespace tensorwire::ops::inline TW_ISA {

struct Isnan : Widening<Isnan> {
  static constexpr Traits kTraits = {
      .name = "isnan",
      .header = "classification",
      .summary = "Whether x, or either of its parts, is NaN",
      .arity = 1,
      .accepts = Accepts::kAll,
      .cost = 1,
      .same_bits = true,
      .max_ulp = Exact(),
  };

  template <class T>
  static TW_INLINE bool Compute(T x) {
    if constexpr (kIsComplex<T>) {
      return IsNan(x.re) || IsNan(x.im);
    } else if constexpr (NativeFloat<T>) {
      return IsNan(x);
    } else {
      return false;
    }
  }
};

struct Isinf : Widening<Isinf> {
  static constexpr Traits kTraits = {
      .name = "isinf",
      .header = "classification",
      .summary = "Whether x, or either of its parts, is infinite",
      .arity = 1,
      .accepts = Accepts::kAll,
      .cost = 1,
      .same_bits = true,
      .max_ulp = Exact(),
  };

  template <class T>
  static TW_INLINE bool Compute(T x) {
    if constexpr (kIsComplex<T>) {
      return IsInfinite(x.re) || IsInfinite(x.im);
    } else if constexpr (NativeFloat<T>) {
      return IsInfinite(x);
    } else {
      return false;
    }
  }
};

struct Isfinite : Widening<Isfinite> {
  static constexpr Traits kTraits = {
      .name = "isfinite",
      .header = "classification",
      .summary = "Whether x is neither infinite nor NaN",
      .arity = 1,
      .accepts = Accepts::kAll,
      .cost = 1,
      .same_bits = true,
      .max_ulp = Exact(),
  };

  template <class T>
  static TW_INLINE bool Compute(T x) {
    if constexpr (kIsComplex<T>) {
      return IsFinite(x.re) && IsFinite(x.im);
    } else if constexpr (NativeFloat<T>) {
      return IsFinite(x);
    } else {
      return true;
    }
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_CLASSIFICATION_H_
