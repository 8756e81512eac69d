// Ops on bits and on truth values.

#ifndef TENSORWIRE_KERNELS_OPS_BITWISE_H_
#define TENSORWIRE_KERNELS_OPS_BITWISE_H_

#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"

namespace tensorwire::ops::inline TW_ISA {

struct BitwiseAnd {
  static constexpr Traits kTraits = {
      .name = "bitwise_and",
      .header = "bitwise",
      .summary = "x & y",
      .arity = 2,
      .accepts = Accepts::kBool | Accepts::kIntegers,
      .cost = 1,
      .same_bits = true,
      .max_ulp = Exact(),
  };

  template <IntegerOrBool T>
  static TW_INLINE T Apply(T x, T y) {
    return static_cast<T>(x & y);
  }
};

struct BitwiseOr {
  static constexpr Traits kTraits = {
      .name = "bitwise_or",
      .header = "bitwise",
      .summary = "x | y",
      .arity = 2,
      .accepts = Accepts::kBool | Accepts::kIntegers,
      .cost = 1,
      .same_bits = true,
      .max_ulp = Exact(),
  };

  template <IntegerOrBool T>
  static TW_INLINE T Apply(T x, T y) {
    return static_cast<T>(x | y);
  }
};

struct BitwiseXor {
  static constexpr Traits kTraits = {
      .name = "bitwise_xor",
      .header = "bitwise",
      .summary = "x ^ y",
      .arity = 2,
      .accepts = Accepts::kBool | Accepts::kIntegers,
      .cost = 1,
      .same_bits = true,
      .max_ulp = Exact(),
  };

  template <IntegerOrBool T>
  static TW_INLINE T Apply(T x, T y) {
    return static_cast<T>(x ^ y);
  }
};

struct BitwiseInvert {
  static constexpr Traits kTraits = {
      .name = "bitwise_invert",
      .alias = "invert",
      .header = "bitwise",
      .summary = "~x",
      .arity = 1,
      .accepts = Accepts::kBool | Accepts::kIntegers,
      .cost = 1,
      .same_bits = true,
      .max_ulp = Exact(),
  };

  static TW_INLINE bool Apply(bool x) { return !x; }

  template <Integer T>
  static TW_INLINE T Apply(T x) {
    return static_cast<T>(~x);
  }
};

// A negative count shifts every bit out too.
template <Integer T>
TW_INLINE bool ShiftsAllOut(T count) {
  return static_cast<U64>(count) >= 8 * sizeof(T);
}

struct BitwiseLeftShift {
  static constexpr Traits kTraits = {
      .name = "bitwise_left_shift",
      .alias = "left_shift",
      .header = "bitwise",
      .summary = "x << y",
      .arity = 2,
      .accepts = Accepts::kIntegers,
      .lift = Lift::kToInt8,
      .cost = 2,
      .same_bits = true,
      .max_ulp = Exact(),
      .useful_range = {.low = 0, .high = 8},
  };

  template <Integer T>
  static TW_INLINE T Apply(T x, T count) {
    return static_cast<T>(ShiftsAllOut(count) ? 0 : x << count);
  }
};

struct BitwiseRightShift {
  static constexpr Traits kTraits = {
      .name = "bitwise_right_shift",
      .alias = "right_shift",
      .header = "bitwise",
      .summary = "x >> y, which keeps the sign",
      .arity = 2,
      .accepts = Accepts::kIntegers,
      .lift = Lift::kToInt8,
      .cost = 2,
      .same_bits = true,
      .max_ulp = Exact(),
      .useful_range = {.low = 0, .high = 8},
  };

  template <Integer T>
  static TW_INLINE T Apply(T x, T count) {
    const auto fill = static_cast<T>(SignedInteger<T> ? x >> (8 * sizeof(T) - 1) : 0);
    return ShiftsAllOut(count) ? fill : static_cast<T>(x >> count);
  }
};

struct LogicalAnd {
  static constexpr Traits kTraits = {
      .name = "logical_and",
      .header = "bitwise",
      .summary = "Whether both x and y are nonzero",
      .arity = 2,
      .accepts = Accepts::kBool,
      .cost = 1,
      .same_bits = true,
      .max_ulp = Exact(),
  };

  static TW_INLINE bool Apply(bool x, bool y) { return x & y; }
};

struct LogicalOr {
  static constexpr Traits kTraits = {
      .name = "logical_or",
      .header = "bitwise",
      .summary = "Whether x or y is nonzero",
      .arity = 2,
      .accepts = Accepts::kBool,
      .cost = 1,
      .same_bits = true,
      .max_ulp = Exact(),
  };

  static TW_INLINE bool Apply(bool x, bool y) { return x | y; }
};

struct LogicalXor {
  static constexpr Traits kTraits = {
      .name = "logical_xor",
      .header = "bitwise",
      .summary = "Whether just one of x and y is nonzero",
      .arity = 2,
      .accepts = Accepts::kBool,
      .cost = 1,
      .same_bits = true,
      .max_ulp = Exact(),
  };

  static TW_INLINE bool Apply(bool x, bool y) { return x != y; }
};

struct LogicalNot {
  static constexpr Traits kTraits = {
      .name = "logical_not",
      .header = "bitwise",
      .summary = "Whether x is zero",
      .arity = 1,
      .accepts = Accepts::kBool,
      .cost = 1,
      .same_bits = true,
      .max_ulp = Exact(),
  };

  static TW_INLINE bool Apply(bool x) { return !x; }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_BITWISE_H_
