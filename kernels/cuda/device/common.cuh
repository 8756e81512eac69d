// What the loop templates share: operands, wide accesses and index arithmetic.

#ifndef TENSORWIRE_KERNELS_CUDA_DEVICE_COMMON_CUH_
#define TENSORWIRE_KERNELS_CUDA_DEVICE_COMMON_CUH_

#include "kernels/cuda/device/params.h"
#include "kernels/ops/math.h"

namespace tensorwire::cuda {

using namespace ops;

// The compile-time half of a loop. Each thread handles kSteps vectors of kWidth elements.
template <class IndexType, class OffsetType, int kRankValue, int kThreadCount, int kWidthValue,
          int kStepCount>
struct Geometry {
  using Index = IndexType;    // Counts elements of the stage.
  using Offset = OffsetType;  // Counts elements of an operand, in either direction.
  static constexpr int kRank = kRankValue;
  static constexpr int kThreads = kThreadCount;
  static constexpr int kWidth = kWidthValue;
  static constexpr int kSteps = kStepCount;
};

// A graph may launch a kernel while the one before it still runs, which hides the time that a
// launch takes. Every thread calls this before it touches memory.
TW_INLINE void AwaitEarlierKernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

enum class Role { kInput, kIota, kOutput };

template <int kSlotValue, class Element, Access kAccessValue, Role kRoleValue, class Unit = Element>
struct Operand {
  using T = Element;
  using Pointer = Unit*;
  static constexpr int kSlot = kSlotValue;  // In Params::operands.
  static constexpr Access kAccess = kAccessValue;
  static constexpr Role kRole = kRoleValue;
};
template <int kSlot, class T, Access kAccess>
using Input = Operand<kSlot, T, kAccess, Role::kInput>;
template <int kSlot, class T, Access kAccess>
using Output = Operand<kSlot, T, kAccess, Role::kOutput>;
// Is never read: each element's value is its address, as if it took one byte.
template <int kSlot, class T, Access kAccess>
using Iota = Operand<kSlot, T, kAccess, Role::kIota, char>;

template <class T, int kWidth>
struct Vector {
  T at[kWidth];
};

// The built-in type that one instruction moves. Copying a struct could take one an element.
template <int kBytes>
TW_INLINE auto WordOfSize() {
  if constexpr (kBytes == 1) return U8{};
  if constexpr (kBytes == 2) return U16{};
  if constexpr (kBytes == 4) return U32{};
  if constexpr (kBytes == 8) return uint2{};
  if constexpr (kBytes == 16) return uint4{};
}
template <class T>
using WordFor = decltype(WordOfSize<sizeof(T)>());

// Zero if not `wanted`, without touching memory.
template <class T>
TW_INLINE T Load(const void* from, bool wanted) {
  WordFor<T> word{};
  if (wanted) word = *static_cast<const WordFor<T>*>(from);
  return BitCast<T>(word);
}

template <class T>
TW_INLINE void Store(void* to, T value) {
  *static_cast<WordFor<T>*>(to) = BitCast<WordFor<T>>(value);
}

template <class T>
TW_INLINE T ScalarFrom(const U64 (&words)[2]) {
  return BitCast<Vector<T, 16 / sizeof(T)>>(Vector<U64, 2>{words[0], words[1]}).at[0];
}

template <class T>
TW_INLINE T Gather(const U64 (&table)[2], I64 offset) {
  return Load<T>(reinterpret_cast<const T*>(table[0]) + offset,
                 static_cast<U64>(offset) < table[1]);
}

// The same parameters, with the output in `kSlot` moved by the shifts from scalars[kFirst] on.
template <class T, int kSlot, int kFirst, int kShifts, class P>
TW_INLINE P Shifted(P params) {
#pragma unroll
  for (int i = kFirst; i < kFirst + 2 * kShifts; i += 2) {
    const U64 index = *reinterpret_cast<const U64*>(params.scalars[i][0]);
    const U64 travel = index < params.scalars[i][1] ? index * params.scalars[i + 1][0] : 0;
    params.operands[kSlot].data =
        static_cast<T*>(params.operands[kSlot].data) + static_cast<I64>(travel);
  }
  return params;
}

// A call in place of inlined code, for bodies that would otherwise take too long to compile.
template <class Op, class... T>
__device__ __noinline__ auto ApplyOutOfLine(T... operands) {
  return Op::Apply(operands...);
}

TW_INLINE U32 DivideIndex(U32 n, const Divisor& divisor) {
  return (__umulhi(n, static_cast<U32>(divisor.multiplier)) + n) >> static_cast<U32>(divisor.shift);
}

TW_INLINE U64 DivideIndex(U64 n, const Divisor& divisor) {
  return (__umul64hi(n, divisor.multiplier) + n) >> static_cast<U32>(divisor.shift);
}

template <class G>
TW_INLINE typename G::Index BlockNumber(const auto& params) {
  return static_cast<typename G::Index>(params.first_block) + blockIdx.x;
}

// From a row-major position in dimensions [kFirst, kEnd) to an index along each. The others keep
// what `index` has.
template <class G, int kFirst = 0, int kEnd = G::kRank>
TW_INLINE auto Unravel(typename G::Index position, const Divisor (&extents)[G::kRank],
                       Vector<typename G::Offset, G::kRank> index = {}) {
#pragma unroll
  for (int d = kEnd - 1; d > kFirst; --d) {
    const auto outer = DivideIndex(position, extents[d]);
    index.at[d] = position - outer * static_cast<typename G::Index>(extents[d].value);
    position = outer;
  }
  index.at[kFirst] = position;
  return index;
}

template <class Offset, int kRank>
TW_INLINE Offset OffsetOf(const auto& operand, const Vector<Offset, kRank>& index) {
  Offset offset = 0;
#pragma unroll
  for (int d = 0; d < kRank; ++d) offset += index.at[d] * static_cast<Offset>(operand.strides[d]);
  return offset;
}

template <class O>
TW_INLINE typename O::Pointer AddressOf(const auto& params, const auto& index) {
  const auto& operand = params.operands[O::kSlot];
  return static_cast<typename O::Pointer>(operand.data) + OffsetOf(operand, index);
}

// The elements of one operand that a thread holds in registers.
template <class O, int kWidth, int kSteps>
struct Fragment {
  using Operand = O;
  using T = typename O::T;

  // `address(k)` is where element k of the vector is. Does nothing for an output.
  template <class Address>
  TW_INLINE void Read(int step, bool wanted, Address address) {
    if constexpr (O::kRole == Role::kOutput) {
      return;
    } else if constexpr (O::kRole == Role::kIota) {
      // Spelling out the low bits of an aligned vector lets its elements share work on the others.
      constexpr bool kAligned = O::kAccess == Access::kFlat || O::kAccess == Access::kRow;
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        const auto position = reinterpret_cast<T>(address(kAligned ? 0 : k));
        steps[step].at[k] = kAligned ? (position & -kWidth) | k : position;
      }
    } else if constexpr (O::kAccess == Access::kRepeated || O::kAccess == Access::kScattered) {
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        const bool again = O::kAccess == Access::kRepeated && k > 0;
        steps[step].at[k] = again ? steps[step].at[0] : Load<T>(address(k), wanted);
      }
    } else {
      steps[step] = Load<Vector<T, kWidth>>(address(0), wanted);
    }
  }

  // Does nothing for an input.
  template <class Address>
  TW_INLINE void Write(int step, Address address) const {
    if constexpr (O::kRole == Role::kOutput && O::kAccess == Access::kScattered) {
#pragma unroll
      for (int k = 0; k < kWidth; ++k) Store(address(k), steps[step].at[k]);
    } else if constexpr (O::kRole == Role::kOutput) {
      Store(address(0), steps[step]);
    }
  }

  // These two are for a vector of which only the elements that are `inside(k)` exist.
  template <class Inside, class Address>
  TW_INLINE void ReadSome(int step, Inside inside, Address address) {
#pragma unroll
    for (int k = 0; k < kWidth; ++k) steps[step].at[k] = Load<T>(address(k), inside(k));
  }

  template <class Inside, class Address>
  TW_INLINE void WriteSome(int step, Inside inside, Address address) const {
    if constexpr (O::kRole == Role::kOutput) {
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        if (inside(k)) Store(address(k), steps[step].at[k]);
      }
    }
  }

  Vector<T, kWidth> steps[kSteps];
};

}  // namespace tensorwire::cuda

#endif  // TENSORWIRE_KERNELS_CUDA_DEVICE_COMMON_CUH_
