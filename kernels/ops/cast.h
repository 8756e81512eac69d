// Conversion between any two dtypes, with the same bits on the host and on the device.

#ifndef TENSORWIRE_KERNELS_OPS_CAST_H_
#define TENSORWIRE_KERNELS_OPS_CAST_H_

#include "kernels/ops/math.h"

namespace tensorwire::ops::inline TW_ISA {
namespace cast_internal {

// Rounding to odd truncates, then sets the last bit if anything was lost. A later rounding to at
// least two bits fewer then gives what rounding the original value would have given.
TW_INLINE float RoundToOddFloat(double x) {
  const auto nearest = static_cast<float>(x);
  const auto back = static_cast<double>(nearest);
  const U32 truncated = BitCast<U32>(nearest) - (Fabs(back) > Fabs(x) ? 1U : 0U);
  return BitCast<float>(truncated | (back != x ? 1U : 0U));
}

// Exact up to 2^53. Larger integers are rounded to an odd multiple of 2^11, which fits a double.
template <Integer T>
TW_INLINE double RoundToOddDouble(T x) {
  const auto nearest = static_cast<double>(x);
  if constexpr (sizeof(T) < 8) {
    return nearest;
  } else {
    constexpr U64 kLost = 0x7FF;
    const auto bits = static_cast<U64>(x);
    const U64 odd = (bits | ((bits & kLost) + kLost)) & ~kLost;
    return Fabs(nearest) < 0x1p53 ? nearest : static_cast<double>(static_cast<T>(odd));
  }
}

// A float that rounds to the same Half and the same BFloat16 as x does.
template <class T>
TW_INLINE float FloatForNarrowing(T x) {
  if constexpr (kIsSame<T, double>) {
    return RoundToOddFloat(x);
  } else if constexpr (Integer<T> && sizeof(T) >= 4) {
    return RoundToOddFloat(RoundToOddDouble(x));
  } else {
    return static_cast<float>(x);
  }
}

template <Integer To, NativeFloat From>
TW_INLINE To Saturate(From x) {
  constexpr U64 kValueBits = (8 * sizeof(To)) - (SignedInteger<To> ? 1 : 0);
  constexpr auto kGreatest = static_cast<To>(~U64{0} >> (64 - kValueBits));
  constexpr auto kLeast = static_cast<To>(~kGreatest);
  // Both limits are zero or a power of two, so they are exact.
  constexpr auto kLow = static_cast<From>(kLeast);
  constexpr From kPastHigh = 2 * static_cast<From>(U64{1} << (kValueBits - 1));
  const From raised = x < kLow ? kLow : x;
  const auto truncated = static_cast<To>(raised < kPastHigh ? raised : From{0});
  return x >= kPastHigh ? kGreatest : truncated;
}

}  // namespace cast_internal

// Converts with at most one rounding, to nearest even. Defined for every value:
//   integer to narrower integer   wraps
//   float to integer              truncates and saturates; NaN gives 0
//   anything to bool              x != 0, so NaN is true; a complex number if either part is
//   complex to real               takes the real part
template <class To, class From>
TW_INLINE To Cast(From x) {
  if constexpr (kIsSame<To, From>) {
    return x;
  } else if constexpr (kIsComplex<To> && kIsComplex<From>) {
    return {Cast<decltype(To::re)>(x.re), Cast<decltype(To::im)>(x.im)};
  } else if constexpr (kIsComplex<To>) {
    return {Cast<decltype(To::re)>(x), {}};
  } else if constexpr (kIsComplex<From> && kIsSame<To, bool>) {
    return Cast<bool>(x.re) || Cast<bool>(x.im);
  } else if constexpr (kIsComplex<From>) {
    return Cast<To>(x.re);
  } else if constexpr (NarrowFloat<From>) {
    return Cast<To>(Widen(x));
  } else if constexpr (kIsSame<To, bool>) {
    return x != From{0};
  } else if constexpr (kIsSame<To, Half>) {
    return RoundToHalf(cast_internal::FloatForNarrowing(x));
  } else if constexpr (kIsSame<To, BFloat16>) {
    return RoundToBFloat16(cast_internal::FloatForNarrowing(x));
  } else if constexpr (Integer<To> && NativeFloat<From>) {
    return cast_internal::Saturate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_CAST_H_
