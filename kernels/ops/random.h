// Random bits that depend only on a seed and a position, from the Philox4x32-10 generator of
// Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).

#ifndef TENSORWIRE_KERNELS_OPS_RANDOM_H_
#define TENSORWIRE_KERNELS_OPS_RANDOM_H_

#include "kernels/ops/math.h"
#include "kernels/ops/traits.h"

namespace tensorwire::ops::inline TW_ISA {

struct PhiloxBlock {
  U32 w0, w1, w2, w3;
};

// Straight-line code with no side effects, so a compiler merges calls that have the same counter.
template <int kRounds = 10>
TW_INLINE PhiloxBlock Philox(PhiloxBlock block, U32 key0, U32 key1) {
  if constexpr (kRounds == 0) {
    return block;
  } else {
    const U64 first = U64{0xD2511F53U} * block.w0;
    const U64 second = U64{0xCD9E8D57U} * block.w2;
    const PhiloxBlock mixed = {
        static_cast<U32>(second >> 32U) ^ block.w1 ^ key0, static_cast<U32>(second),
        static_cast<U32>(first >> 32U) ^ block.w3 ^ key1, static_cast<U32>(first)};
    return Philox<kRounds - 1>(mixed, key0 + 0x9E3779B9U, key1 + 0xBB67AE85U);
  }
}

// The low halves of the counter and of the seed come first.
TW_INLINE PhiloxBlock PhiloxAt(U64 seed, U64 counter) {
  return Philox({static_cast<U32>(counter), static_cast<U32>(counter >> 32U), 0, 0},
                static_cast<U32>(seed), static_cast<U32>(seed >> 32U));
}

struct RandomBits32 {
  static constexpr Traits kTraits = {
      .name = "random_bits32",
      .header = "random",
      .summary = "32-bit word y of the stream with seed x",
      .arity = 2,
      .accepts = Accepts::kIntegers,
      .cost = 45,
      .same_bits = true,
      .listed = false,
      .max_ulp = Exact(),
  };

  using Operand = U64;

  static TW_INLINE U32 Apply(U64 seed, U64 i) {
    const auto [w0, w1, w2, w3] = PhiloxAt(seed, i >> 2U);
    const U32 even = (i & 2U) == 0 ? w0 : w2;
    const U32 odd = (i & 2U) == 0 ? w1 : w3;
    return (i & 1U) == 0 ? even : odd;
  }
};

struct RandomBits64 {
  static constexpr Traits kTraits = {
      .name = "random_bits64",
      .header = "random",
      .summary = "64-bit word y of the stream with seed x",
      .arity = 2,
      .accepts = Accepts::kIntegers,
      .cost = 45,
      .same_bits = true,
      .listed = false,
      .max_ulp = Exact(),
  };

  using Operand = U64;

  // Its low half is 32-bit word 2 i, and its high half the next.
  static TW_INLINE U64 Apply(U64 seed, U64 i) {
    const auto [w0, w1, w2, w3] = PhiloxAt(seed, i >> 1U);
    const U32 low = (i & 1U) == 0 ? w0 : w2;
    const U32 high = (i & 1U) == 0 ? w1 : w3;
    return U64{high} << 32U | low;
  }
};

}  // namespace tensorwire::ops::inline TW_ISA

#endif  // TENSORWIRE_KERNELS_OPS_RANDOM_H_
