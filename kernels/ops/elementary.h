// Range reductions and root-finding steps that the ops share. None of them branches, and a float
// outside the stated range gives a meaningless result, never undefined behaviour.

#ifndef TENSORWIRE_KERNELS_OPS_ELEMENTARY_H_
#define TENSORWIRE_KERNELS_OPS_ELEMENTARY_H_

#include "kernels/ops/coefficients.h"
#include "kernels/ops/math.h"

namespace tensorwire::ops::inline TW_ISA {

// The 32 bits that hold the sign, the exponent and the leading bits of the mantissa. A GPU keeps a
// double in two 32-bit registers, so integer work on this word costs half as much as on all 64.
TW_INLINE U32 HighWord(float x) { return BitCast<U32>(x); }
TW_INLINE U32 HighWord(double x) { return static_cast<U32>(BitCast<U64>(x) >> 32U); }

template <NativeFloat T>
TW_INLINE T FromHighWord(U32 word) {
  if constexpr (kIsSame<T, float>) {
    return BitCast<float>(word);
  } else {
    return BitCast<double>(U64{word} << 32U);
  }
}

// Where the exponent starts in the high word.
template <NativeFloat T>
inline constexpr U32 kExponentShift = kIsSame<T, float> ? 23 : 20;

// 2^n, for n in the normal exponent range of T.
template <NativeFloat T>
TW_INLINE T PowerOfTwo(I32 n) {
  return FromHighWord<T>(HighWord(T{1}) + (static_cast<U32>(n) << kExponentShift<T>));
}

// x 2^n with one rounding, for x near 1 and |n| up to nearly twice the largest exponent of T.
template <NativeFloat T>
TW_INLINE T Scale(T x, I32 n) {
  const I32 half = n >> 1;
  return x * PowerOfTwo<T>(half) * PowerOfTwo<T>(n - half);
}

// A cheaper Scale, for n <= 0 and at most 64 below the least normal exponent of T.
template <NativeFloat T>
TW_INLINE T ScaleDown(T x, I32 n) {
  return x * PowerOfTwo<T>(n + 64) * T{0x1p-64};
}

template <NativeFloat T>
struct IntegerSplit {
  I32 integer;
  T fraction;
};

// x = integer + fraction exactly, with |fraction| <= 1/2, for |x| < 2^22. Numbers next to the
// shifter are 1 apart, so adding it rounds x and leaves the integer in the last bits of the sum.
TW_INLINE IntegerSplit<float> SplitInteger(float x) {
  constexpr float kShifter = 0x1.8p23F;
  const float shifted = x + kShifter;
  return {.integer = static_cast<I32>(BitCast<U32>(shifted) - BitCast<U32>(kShifter)),
          .fraction = x - (shifted - kShifter)};
}

TW_INLINE IntegerSplit<double> SplitInteger(double x) {
  constexpr double kShifter = 0x1.8p52;
  const double shifted = x + kShifter;
  return {.integer = static_cast<I32>(BitCast<U64>(shifted)), .fraction = x - (shifted - kShifter)};
}

template <NativeFloat T>
struct ExponentSplit {
  T exponent;
  T excess;
};

// x = 2^exponent (1 + excess) exactly, for normal x > 0. The mantissa 1 + excess lies in
// [181/256, 181/128), about [1/sqrt(2), sqrt(2)), where its logarithm is least.
template <NativeFloat T>
TW_INLINE ExponentSplit<T> SplitExponent(T x) {
  const I32 exponent = static_cast<I32>(HighWord(x) - HighWord(T{181} / 256)) >> kExponentShift<T>;
  const T step = FromHighWord<T>(static_cast<U32>(exponent) << kExponentShift<T>);
  return {.exponent = static_cast<T>(exponent), .excess = BitCast<T>(ToBits(x) - ToBits(step)) - 1};
}

// One step of Newton's method towards 1 / sqrt(2 z). It takes a relative error e to -3/2 e^2; a
// slightly larger `three_halves` centres that on zero.
template <NativeFloat T>
TW_INLINE T RefineRsqrt(T z, T r, T three_halves) {
  return r * MulAdd(-(z * r), r, three_halves);
}

// 1 / sqrt(2 z) to a relative error of 2^-20, for normal z > 0; NaN gives NaN. The 2 spares each
// Newton step a multiplication. The bits of z are nearly linear in log2(z), so halving and negating
// them is a start that is within 3.5%.
template <NativeFloat T>
TW_INLINE T RoughRsqrt(T z) {
  const T seed = FromHighWord<T>(RsqrtFit<T>::kSeed - (HighWord(z) >> 1U));
  return RefineRsqrt(z, RefineRsqrt(z, seed, RsqrtFit<T>::kFirstStep), RsqrtFit<T>::kSecondStep);
}

// n / d, correctly rounded but for near ties, for d and the quotient far from the ends of the
// range. A GPU's own division branches for those ends, which stops it from interleaving elements.
TW_INLINE double DivideInRange(double n, double d) {
  // Negating the bits gives 1 / d to 6%, and each step cubes that error.
  auto r = FromHighWord<double>(0x7FDE6000U - HighWord(d));
  const double first_error = MulAdd(-d, r, 1.0);
  r = MulAdd(r, MulAdd(first_error, first_error, first_error), r);
  const double second_error = MulAdd(-d, r, 1.0);
  r = MulAdd(r, MulAdd(second_error, second_error, second_error), r);
  const double quotient = n * r;
  return MulAdd(MulAdd(-quotient, d, n), r, quotient);
}

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_ELEMENTARY_H_
