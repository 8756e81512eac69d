// Products that carry their exponent apart, so that only the result can overflow or underflow. A
// complex128 holds one as re 2^im, where |re| is in [1, 2) unless it is 0, infinite or NaN.

#ifndef TENSORWIRE_KERNELS_OPS_PRODUCT_H_
#define TENSORWIRE_KERNELS_OPS_PRODUCT_H_

#include "kernels/ops/elementary.h"
#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"

namespace tensorwire::ops::inline TW_ISA {

struct SplitProduct {
  static constexpr Traits kTraits = {
      .name = "split_product",
      .header = "product",
      .summary = "x as a (significand, exponent) pair",
      .arity = 1,
      .accepts = Accepts::kFloats,
      .cost = 10,
      .same_bits = true,
      .listed = false,
      .max_ulp = Exact(),
  };

  using Operand = double;

  static TW_INLINE Complex<double> Apply(double x) {
    constexpr U64 kExponentBits = U64{0x7FF} << 52U;
    const bool is_subnormal = Fabs(x) < 0x1p-1022;
    const U64 bits = ToBits(x * Select(is_subnormal, 0x1p64, 1.0));
    const auto significand = BitCast<double>((bits & ~kExponentBits) | ToBits(1.0));
    // The last bits of 2^52 count in ones, which converts the exponent without leaving the vector.
    const double biased =
        BitCast<double>(((bits & kExponentBits) >> 52U) | ToBits(0x1p52)) - 0x1p52;
    return {Select(x != 0, Select(IsFinite(x), significand, x), x),
            biased - Select(is_subnormal, 1023.0 + 64, 1023.0)};
  }
};

struct MultiplySplit {
  static constexpr Traits kTraits = {
      .name = "multiply_split",
      .header = "product",
      .summary = "The product of two (significand, exponent) pairs, as such a pair",
      .arity = 2,
      .accepts = Accepts::kComplex,
      .cost = 6,
      .same_bits = true,
      .listed = false,
      .max_ulp = Exact(),
  };

  using Operand = Complex<double>;

  static TW_INLINE Operand Apply(Operand x, Operand y) {
    const double product = x.re * y.re;
    const bool carries = Fabs(product) >= 2;
    return {product * Select(carries, 0.5, 1.0), x.im + y.im + Select(carries, 1.0, 0.0)};
  }
};

struct JoinProduct {
  static constexpr Traits kTraits = {
      .name = "join_product",
      .header = "product",
      .summary = "The value of a (significand, exponent) pair",
      .arity = 1,
      .accepts = Accepts::kComplex,
      .cost = 8,
      .same_bits = true,
      .listed = false,
      .max_ulp = Exact(),
  };

  using Operand = Complex<double>;

  static TW_INLINE double Apply(Operand x) {
    constexpr double kPastRange = 1100;
    const double exponent = Fabs(x.im) < kPastRange ? x.im : CopySign(kPastRange, x.im);
    return Scale(x.re, static_cast<I32>(exponent));
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_PRODUCT_H_
