// The position of an extreme, in one pass. Each value comes with its position, so the order in
// which they are met does not matter.

#ifndef TENSORWIRE_KERNELS_OPS_ARGMAX_H_
#define TENSORWIRE_KERNELS_OPS_ARGMAX_H_

#include "kernels/ops/accumulator.h"
#include "kernels/ops/math.h"

namespace tensorwire::ops::inline TW_ISA {

// Of equal values the first wins, -0 equals +0, and a NaN beats any number.
template <class T, bool kGreatest>
struct PositionOfExtreme {
  static constexpr bool kTakes = !kIsComplex<T>;

  // An unsigned integer that is greater for a better value. No value is worse than key 0.
  static TW_INLINE auto KeyOf(T value) {
    if constexpr (kIsComplex<T>) {
      return 0U;
    } else if constexpr (Float<T>) {
      const auto x = Widened(value);
      using Key = decltype(ToBits(x));
      constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
      const Key bits = ToBits(kGreatest ? x + 0 : 0 - x);  // Either zero becomes +0.
      const Key ordered = bits ^ (-(bits >> (8 * sizeof(Key) - 1)) | kSign);
      return IsNan(x) ? ~Key{0} : ordered;
    } else {
      const auto ordered =
          static_cast<U64>(value) + (SignedInteger<T> ? U64{1} << (8 * sizeof(T) - 1) : 0);
      if constexpr (sizeof(T) == 8) {
        return kGreatest ? ordered : ~ordered;
      } else {
        return static_cast<U32>(kGreatest ? ordered : ~ordered);
      }
    }
  }

  using Second = I64;
  struct State {
    decltype(KeyOf(T{})) key;
    I64 position;
  };

  static TW_INLINE State Empty() { return {0, static_cast<I64>(~U64{0} >> 1U)}; }
  static TW_INLINE State Add(State best, T x, I64 position) {
    return Merge(best, {KeyOf(x), position});
  }
  static TW_INLINE State Merge(State a, State b) {
    const bool b_wins = (b.key > a.key) | ((b.key == a.key) & (b.position < a.position));
    return {b_wins ? b.key : a.key, b_wins ? b.position : a.position};
  }
  static TW_INLINE I64 Result(State best) { return best.position; }
};

template <class T>
struct ArgminAccumulator : PositionOfExtreme<T, false> {
  static constexpr AccumulatorTraits kTraits = {"argmin", "argmax", 8, false};
};

template <class T>
struct ArgmaxAccumulator : PositionOfExtreme<T, true> {
  static constexpr AccumulatorTraits kTraits = {"argmax", "argmax", 8, false};
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_ARGMAX_H_
