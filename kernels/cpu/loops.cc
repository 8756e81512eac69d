// Compiled once for each instruction set, named by TW_ISA. It calls no inline function from outside
// that namespace: the linker could pick this file's copy of it for a processor that cannot run it.

#include "kernels/cpu/loops.h"

#include "kernels/element_types.h"
#include "kernels/ops/all.h"

namespace tensorwire::cpu::TW_ISA {
namespace {

template <class Op, class T>
[[gnu::flatten]] void ApplyLoop(const void* const* operands, void* result, int groups) {
  const T* in[Op::kTraits.arity];
  for (int k = 0; k < Op::kTraits.arity; ++k) in[k] = static_cast<const T*>(operands[k]);
  auto* out = static_cast<ops::ResultOf<Op, T>*>(result);
  // A polynomial is one long chain of dependent steps. Four vectors at once keep the core busy.
  constexpr int kChains = sizeof(T) == 4 ? 4 : 1;
  constexpr int kChainLength = kGroupSize / kChains;
  for (long group = 0; group < long{groups} * kGroupSize; group += kGroupSize) {
#pragma GCC ivdep
#pragma GCC unroll 1
    for (long i = 0; i < kChainLength; ++i) {
#pragma GCC unroll 4
      for (long chain = 0; chain < kChains; ++chain) {
        const long at = group + chain * kChainLength + i;
        out[at] = ops::ApplyTo<Op>([&](int k) { return in[k][at]; });
      }
    }
  }
}

template <class From, class To>
void CastLoop(const void* const* operands, void* result, int groups) {
  const auto* in = static_cast<const From*>(operands[0]);
  auto* out = static_cast<To*>(result);
  const long count = long{groups} * kGroupSize;
#pragma GCC ivdep
  for (long i = 0; i < count; ++i) out[i] = ops::Cast<To>(in[i]);
}

template <class Op>
Loop FindLoopOf(DType operands) {
  Loop loop = nullptr;
  ops::VisitDType(operands, [&]<class T>() {
    if constexpr (ops::ComputesIn<Op, T>) loop = &ApplyLoop<Op, T>;
  });
  return loop;
}

Loop FindApply(int op_id, DType operands) {
  return [&]<class... Ops>(ops::OpList<Ops...>) {
    constexpr Loop (*kFinders[])(DType) = {&FindLoopOf<Ops>...};
    return kFinders[op_id](operands);
  }(ops::AllOps{});
}

template <class From>
Loop FindCastFrom(DType to) {
  Loop loop = nullptr;
  ops::VisitDType(to, [&]<class To>() { loop = &CastLoop<From, To>; });
  return loop;
}

Loop FindCast(DType from, DType to) {
  Loop loop = nullptr;
  ops::VisitDType(from, [&]<class From>() { loop = FindCastFrom<From>(to); });
  return loop;
}

}  // namespace

Loops GetLoops() { return {&FindApply, &FindCast}; }

}  // namespace tensorwire::cpu::TW_ISA
