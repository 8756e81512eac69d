// Compiled once for each instruction set, named by TW_ISA. It calls no inline function from outside
// that namespace: the linker could pick this file's copy of it for a processor that cannot run it.
//
// The baseline build has every loop. A wider one has those that gain from it, and takes the rest
// from the build named by TW_NARROWER_ISA.

#include "kernels/cpu/loops.h"

#include <type_traits>

#include "kernels/element_types.h"
#include "kernels/ops/all.h"

namespace tensorwire::cpu::TW_ISA {
namespace {

// g++ vectorises bytes, and not bools.
template <class T>
using Stored = std::conditional_t<ops::kIsSame<T, bool>, ops::U8, T>;

struct ElementReader {
  template <class T>
  TW_INLINE T operator()(int operand) const {
    return static_cast<T>(static_cast<const Stored<T>*>(operands[operand])[at]);
  }

  const void* const* operands;
  long at;
};

// Ops that call libm do not vectorise, and cheap ones wait on memory.
template <class Op, class T>
constexpr bool kIsLongFormula =
    Op::kTraits.same_bits && Op::kTraits.cost >= 16 && ops::kKindOf<T> == ops::Accepts::kFloats;

template <class Op, class T>
[[gnu::flatten, gnu::noinline]] void ApplyLoop(const void* const* operands, void* result,
                                               int groups) {
  const void* in[Op::kTraits.arity];
  for (int k = 0; k < Op::kTraits.arity; ++k) in[k] = operands[k];
  auto* out = static_cast<Stored<ops::ResultOf<Op, T>>*>(result);
  // A polynomial is one long chain of dependent steps. Four vectors at once keep the core busy.
  constexpr int kChains = kIsLongFormula<Op, T> && sizeof(T) == 4 ? 4 : 1;
  constexpr int kChainLength = kGroupSize / kChains;
  for (long group = 0; group < long{groups} * kGroupSize; group += kGroupSize) {
#pragma GCC ivdep
#pragma GCC unroll 1
    for (long i = 0; i < kChainLength; ++i) {
#pragma GCC unroll 4
      for (long chain = 0; chain < kChains; ++chain) {
        const long at = group + chain * kChainLength + i;
        out[at] = ops::ApplyTo<Op, T>(ElementReader{in, at});
      }
    }
  }
}

template <class From, class To>
[[gnu::noinline]] void CastLoop(const void* const* operands, void* result, int groups) {
  const auto* in = static_cast<const Stored<From>*>(operands[0]);
  auto* out = static_cast<Stored<To>*>(result);
  const long count = long{groups} * kGroupSize;
#pragma GCC ivdep
  for (long i = 0; i < count; ++i) out[i] = ops::Cast<To>(static_cast<From>(in[i]));
}

template <class T>
using Wide = decltype(ops::Widened(T{}));

// Widens the operands a few groups at a time, runs `wide_loop` on them, and narrows its results.
template <class T, class Result>
[[gnu::noinline]] void RunWidened(Loop wide_loop, int arity, const void* const* operands,
                                  void* result, int groups) {
  constexpr int kBatch = 4;
  alignas(64) Wide<T> wide[3][kBatch * kGroupSize];
  alignas(64) Wide<Result> wide_result[kBatch * kGroupSize];
  const void* const wide_operands[] = {wide[0], wide[1], wide[2]};
  const void* const wide_results[] = {wide_result};
  for (int done = 0; done < groups; done += kBatch) {
    const int batch = groups - done < kBatch ? groups - done : kBatch;
    const long first = long{done} * kGroupSize;
    for (int k = 0; k < arity; ++k) {
      const void* const narrow[] = {static_cast<const T*>(operands[k]) + first};
      CastLoop<T, Wide<T>>(narrow, wide[k], batch);
    }
    wide_loop(wide_operands, wide_result, batch);
    CastLoop<Wide<Result>, Result>(wide_results, static_cast<Result*>(result) + first, batch);
  }
}

template <class Op, class T>
void WideningLoop(const void* const* operands, void* result, int groups) {
  RunWidened<T, ops::ResultOf<Op, T>>(&ApplyLoop<Op, Wide<T>>, Op::kTraits.arity, operands, result,
                                      groups);
}

template <class Op>
constexpr bool kWidens = std::is_base_of_v<ops::Widening<Op>, Op>;

template <class Op, class T>
constexpr bool BelongsInThisBuild() {
#if defined(__AVX512VL__) && defined(TW_NARROWER_ISA)
  return kIsLongFormula<Op, T>;
#elif defined(TW_NARROWER_ISA)
  // Narrow integers fill the baseline's vectors well enough. Complex arithmetic stays there
  // because, given FMA instructions, g++ 12 fuses its products in spite of -ffp-contract=off.
  constexpr bool kIsNarrowInteger = ops::IntegerOrBool<T> && sizeof(T) < 8;
  return Op::kTraits.same_bits && !kIsNarrowInteger && !(ops::kIsComplex<T> && kWidens<Op>);
#else
  return true;
#endif
}

template <class Op, class T>
constexpr Loop LoopFor() {
  if constexpr (!ops::ComputesIn<Op, T> || !BelongsInThisBuild<Op, T>()) {
    return nullptr;
  } else if constexpr (kWidens<Op> && !ops::kIsSame<T, Wide<T>>) {
    return &WideningLoop<Op, T>;
  } else {
    return &ApplyLoop<Op, T>;
  }
}

// A loop for each dtype.
struct Row {
  Loop operator[](DType dtype) const { return loops[static_cast<int>(dtype) - 1]; }

  Loop loops[static_cast<int>(DType::kComplex128)];
};

template <class Op, class... Types>
constexpr Row LoopsOf(ops::TypeList<Types...> /*types*/) {
  return {{LoopFor<Op, Types>()...}};
}

template <class From, class... Types>
constexpr Row CastsFrom(ops::TypeList<Types...> /*types*/) {
  return {{&CastLoop<From, Types>...}};
}

Loop FindApply(int op_id, DType operands) {
  const Loop loop = [&]<class... Ops>(ops::OpList<Ops...>) {
    static constexpr Row kRows[] = {LoopsOf<Ops>(ops::ElementTypes{})...};
    return kRows[op_id][operands];
  }(ops::AllOps{});
#ifdef TW_NARROWER_ISA
  if (loop == nullptr) return TW_NARROWER_ISA::GetLoops().apply(op_id, operands);
#endif
  return loop;
}

Loop FindCast(DType from, DType to) {
  return [&]<class... Types>(ops::TypeList<Types...>) {
    static constexpr Row kRows[] = {CastsFrom<Types>(ops::ElementTypes{})...};
    return kRows[static_cast<int>(from) - 1][to];
  }(ops::ElementTypes{});
}

template <class A, class T>
struct Accumulating {
  using State = typename A::State;
  static constexpr bool kHasSecond = requires { typename A::Second; };

  static TW_INLINE State AddAt(State state, const void* x, const void* y, long i) {
    const auto value = static_cast<T>(static_cast<const Stored<T>*>(x)[i]);
    if constexpr (kHasSecond) {
      return A::Add(state, value, static_cast<const typename A::Second*>(y)[i]);
    } else {
      return A::Add(state, value);
    }
  }

  static void Clear(void* states, long count) {
    for (long i = 0; i < count; ++i) static_cast<State*>(states)[i] = A::Empty();
  }

  static void Add(void* states, const void* x, const void* y, long count) {
    auto* const state = static_cast<State*>(states);
#pragma GCC ivdep
    for (long i = 0; i < count; ++i) state[i] = AddAt(state[i], x, y, i);
  }

  static void Merge(void* states, const void* others, long count) {
    auto* const state = static_cast<State*>(states);
#pragma GCC ivdep
    for (long i = 0; i < count; ++i)
      state[i] = A::Merge(state[i], static_cast<const State*>(others)[i]);
  }

  // Starting afresh in each block keeps the rounding errors of a long scan small.
  static void Scan(void* states, const void* before, const void* x, const void* y, long count) {
    const State carried = *static_cast<const State*>(before);
    State so_far = A::Empty();
    for (long i = 0; i < count; ++i) {
      so_far = AddAt(so_far, x, y, i);
      static_cast<State*>(states)[i] = A::Merge(carried, so_far);
    }
  }

  static void Results(const void* states, void* results, long count) {
    auto* const result = static_cast<Stored<decltype(A::Result(A::Empty()))>*>(results);
    for (long i = 0; i < count; ++i) result[i] = A::Result(static_cast<const State*>(states)[i]);
  }
};

template <class A, class T>
constexpr AccumulatorLoops LoopsOfAccumulator() {
  if constexpr (A::kTakes) {
    using L = Accumulating<A, T>;
    return {sizeof(typename A::State),
            L::kHasSecond ? 2 : 1,
            &L::Clear,
            &L::Add,
            &L::Merge,
            &L::Scan,
            &L::Results};
  } else {
    return {};
  }
}

template <template <class> class Template, class... Types>
AccumulatorLoops FindForDType(DType values, ops::TypeList<Types...> /*types*/) {
  static constexpr AccumulatorLoops kRow[] = {LoopsOfAccumulator<Template<Types>, Types>()...};
  return kRow[static_cast<int>(values) - 1];
}

// Accumulators wait on memory, so the widest vectors gain them nothing.
AccumulatorLoops FindAccumulator(int id, DType values) {
#if defined(__AVX512VL__) && defined(TW_NARROWER_ISA)
  return TW_NARROWER_ISA::GetLoops().accumulator(id, values);
#else
  return [&]<template <class> class... Templates>(ops::AccumulatorList<Templates...>) {
    const AccumulatorLoops each[] = {FindForDType<Templates>(values, ops::ElementTypes{})...};
    return each[id];
  }(ops::AllAccumulators{});
#endif
}

}  // namespace

Loops GetLoops() { return {&FindApply, &FindCast, &FindAccumulator}; }

}  // namespace tensorwire::cpu::TW_ISA
