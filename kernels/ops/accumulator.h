// What a fold keeps while it runs, and the accumulators that need only one value for it.
//
// An accumulator is a template over the type of the values, T. It has:
//
//   kTraits, kTakes   What it is called, and whether T is among its types.
//   State             Trivially copyable, and aligned to at most 8 bytes.
//   Empty()           The state of no values.
//   Add(state, x)     With one more value. One that names a type `Second` also gets one of that.
//   Merge(a, b)       The state of the values of both. Up to rounding, their order does not matter.
//   Result(state)     A value of some dtype.

#ifndef TENSORWIRE_KERNELS_OPS_ACCUMULATOR_H_
#define TENSORWIRE_KERNELS_OPS_ACCUMULATOR_H_

#include "kernels/ops/cast.h"
#include "kernels/ops/math.h"
#include "kernels/ops/widening.h"

namespace tensorwire::ops {

struct AccumulatorTraits {
  const char* name;    // The template is this in CamelCase, and then "Accumulator".
  const char* header;  // It is in kernels/ops/<header>.h.
  int cost;            // Rough GPU instructions for each Add.
  bool rounds;         // Whether a float result depends on the order of the values.
};

inline namespace TW_ISA {

template <class T>
concept LongInteger = kIsSame<T, I64> || kIsSame<T, U64>;

// Integers wrap.
template <class T>
struct SumAccumulator {
  static constexpr AccumulatorTraits kTraits = {"sum", "accumulator", 1, true};
  static constexpr bool kTakes =
      LongInteger<T> || kIsSame<T, double> || kIsSame<T, Complex<double>>;
  using State = T;

  static TW_INLINE T Empty() { return {}; }
  static TW_INLINE T Add(T sum, T x) {
    if constexpr (kIsComplex<T>) {
      return {sum.re + x.re, sum.im + x.im};
    } else if constexpr (Integer<T>) {
      return static_cast<T>(static_cast<U64>(sum) + static_cast<U64>(x));
    } else {
      return sum + x;
    }
  }
  static TW_INLINE T Merge(T a, T b) { return Add(a, b); }
  static TW_INLINE T Result(T sum) { return sum; }
};

// Of integers, which wrap. See product.h for floats.
template <class T>
struct ProductAccumulator {
  static constexpr AccumulatorTraits kTraits = {"product", "accumulator", 4, false};
  static constexpr bool kTakes = LongInteger<T>;
  using State = U64;

  static TW_INLINE U64 Empty() { return 1; }
  static TW_INLINE U64 Add(U64 product, T x) { return product * static_cast<U64>(x); }
  static TW_INLINE U64 Merge(U64 a, U64 b) { return a * b; }
  static TW_INLINE T Result(U64 product) { return static_cast<T>(product); }
};

// The least or greatest value: NaN if there is one, and with -0 below +0.
template <class T, bool kGreatest>
struct Extreme {
  static constexpr bool kTakes = !kIsComplex<T>;

  static TW_INLINE auto StateOf(T x) {
    if constexpr (kIsSame<T, bool>) {
      return static_cast<U8>(x);  // g++ vectorises bytes, and not bools.
    } else {
      return Widened(x);
    }
  }
  using State = decltype(StateOf(T{}));

  // An infinity saturates to the end of an integer's range.
  static TW_INLINE State Empty() {
    if constexpr (kIsSame<T, bool>) return kGreatest ? 0 : 1;
    return Cast<State>(kGreatest ? -Infinity<double>() : Infinity<double>());
  }
  static TW_INLINE State Add(State extreme, T x) { return Merge(extreme, StateOf(x)); }
  static TW_INLINE State Merge(State a, State b) {
    if constexpr (Integer<State>) {
      return (kGreatest ? b > a : b < a) ? b : a;
    } else {
      return kGreatest ? OrderedMax(a, b) : OrderedMin(a, b);
    }
  }
  static TW_INLINE T Result(State extreme) { return Cast<T>(extreme); }
};

template <class T>
struct MinAccumulator : Extreme<T, false> {
  static constexpr AccumulatorTraits kTraits = {"min", "accumulator", 1, false};
};

template <class T>
struct MaxAccumulator : Extreme<T, true> {
  static constexpr AccumulatorTraits kTraits = {"max", "accumulator", 1, false};
};

}  // namespace TW_ISA
}  // namespace tensorwire::ops

#endif  // TENSORWIRE_KERNELS_OPS_ACCUMULATOR_H_
