// Products that carry their exponent apart, so that only the result can overflow or underflow.

#ifndef TENSORWIRE_KERNELS_OPS_PRODUCT_H_
#define TENSORWIRE_KERNELS_OPS_PRODUCT_H_

#include "kernels/ops/accumulator.h"
#include "kernels/ops/elementary.h"
#include "kernels/ops/math.h"

namespace tensorwire::ops::inline TW_ISA {

template <class T>
struct ScaledProductAccumulator {
  static constexpr AccumulatorTraits kTraits = {"scaled_product", "product", 16, true};
  static constexpr bool kTakes = kIsSame<T, double>;

  struct State {
    double significand;  // In [1, 2) or its negative, unless it is 0, infinite or NaN.
    double exponent;
  };

  static TW_INLINE State Empty() { return {1, 0}; }

  static TW_INLINE State Add(State product, double x) {
    constexpr U64 kExponentBits = U64{0x7FF} << 52U;
    const bool is_subnormal = Fabs(x) < 0x1p-1022;
    const U64 bits = ToBits(x * Select(is_subnormal, 0x1p64, 1.0));
    const auto significand = BitCast<double>((bits & ~kExponentBits) | ToBits(1.0));
    // The last bits of 2^52 count in ones, which converts the exponent without leaving the vector.
    const double biased =
        BitCast<double>(((bits & kExponentBits) >> 52U) | ToBits(0x1p52)) - 0x1p52;
    return Merge(product, {Select(x != 0, Select(IsFinite(x), significand, x), x),
                           biased - Select(is_subnormal, 1023.0 + 64, 1023.0)});
  }

  static TW_INLINE State Merge(State a, State b) {
    const double product = a.significand * b.significand;
    const bool carries = Fabs(product) >= 2;
    return {product * Select(carries, 0.5, 1.0),
            a.exponent + b.exponent + Select(carries, 1.0, 0.0)};
  }

  static TW_INLINE double Result(State product) {
    constexpr double kPastRange = 1100;
    const double exponent = Fabs(product.exponent) < kPastRange
                                ? product.exponent
                                : CopySign(kPastRange, product.exponent);
    return Scale(product.significand, static_cast<I32>(exponent));
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_PRODUCT_H_
