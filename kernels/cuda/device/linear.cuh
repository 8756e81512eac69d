// The loop for contiguous, broadcast and strided operands: threads take the stage's elements in
// row-major order.

#ifndef TENSORWIRE_KERNELS_CUDA_DEVICE_LINEAR_CUH_
#define TENSORWIRE_KERNELS_CUDA_DEVICE_LINEAR_CUH_

#include "kernels/cuda/device/common.cuh"

namespace tensorwire::cuda {

// Gives the address in an operand of each element of the vector that starts at `position`.
template <class G, class O, class P>
TW_INLINE auto LinearAddresses(const P& params, typename G::Index position) {
  return [&params, position](int k) {
    if constexpr (O::kAccess == Access::kFlat) {
      return static_cast<typename O::Pointer>(params.operands[O::kSlot].data) + position + k;
    } else {
      return AddressOf<O>(params, Unravel<G>(position + k, params.extents));
    }
  };
}

// Handles the vectors at `first` and every `pitch` elements after it that start before `end`. All
// loads come before the first use, so that they are in flight together.
template <class G, int kWidth, int kSteps, class... Operands, class P, class Body>
TW_INLINE void RunVectors(const P& params, Body body, typename G::Index first, int pitch,
                          typename G::Index end) {
  [&](Fragment<Operands, kWidth, kSteps>... fragments) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const auto position = first + step * pitch;
      (fragments.Read(step, position < end, LinearAddresses<G, Operands>(params, position)), ...);
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const auto position = first + step * pitch;
#pragma unroll
      for (int k = 0; k < kWidth; ++k) body(fragments.steps[step].at[k]...);
      if (position < end) {
        (fragments.Write(step, LinearAddresses<G, Operands>(params, position)), ...);
      }
    }
  }(Fragment<Operands, kWidth, kSteps>{}...);
}

template <class G, class... Operands, class P, class Body>
TW_INLINE void LinearLoop(const P& params, Body body) {
  using Index = typename G::Index;
  constexpr int kPitch = G::kThreads * G::kWidth;
  const auto count = static_cast<Index>(params.count);
  const Index whole = count - count % G::kWidth;
  const Index block = BlockNumber<G>(params);
  const Index first = block * (kPitch * G::kSteps) + threadIdx.x * G::kWidth;
  RunVectors<G, G::kWidth, G::kSteps, Operands...>(params, body, first, kPitch, whole);

  // The first few threads take one each of the elements that do not fill a vector.
  if (block == 0 && threadIdx.x < count - whole) {
    RunVectors<G, 1, 1, Operands...>(params, body, whole + threadIdx.x, 0, count);
  }
}

}  // namespace tensorwire::cuda

#endif  // TENSORWIRE_KERNELS_CUDA_DEVICE_LINEAR_CUH_
