// The loop for running folds. FoldSegments has left each segment's total, so a team knows what came
// before its own segment, and goes through that in rounds.

#ifndef TENSORWIRE_KERNELS_CUDA_DEVICE_SCAN_CUH_
#define TENSORWIRE_KERNELS_CUDA_DEVICE_SCAN_CUH_

#include "kernels/cuda/device/fold.cuh"

namespace tensorwire::cuda {

// In a round, each thread takes kSteps consecutive vectors. `carry` is the fold of all before
// `begin`, and becomes that of all before `end`. The whole block calls it together.
template <class Layout, int kWidth, int kSteps, class Body, class ScanTeam, class Index>
TW_INLINE void ScanRounds(const Body& body, const ScanTeam& team, Index begin, Index end,
                          typename ScanTeam::Partials& carry) {
  constexpr int kAlong = Layout::kAcross ? 1 : kWidth;
#pragma unroll 1
  for (; begin < end; begin += team.lanes * kAlong * kSteps) {
    const Index first = begin + team.lane * kAlong * kSteps;
    const Index last = team.live ? end : 0;
    Vector<typename Body::Partial, kWidth> so_far[kSteps];
    auto total = team.Identity(body);
    Layout::template Evaluate<kWidth, kSteps>(
        body, team.output, first, kAlong, last, [&](int step, int k, typename Body::Partial value) {
          auto& partial = total.at[Layout::kAcross ? k : 0];
          so_far[step].at[k] = partial = Body::Op::Apply(partial, value);
        });

    // After each exchange, `total` is that of twice as many lanes around this one.
    auto before = carry;
#pragma unroll 1
    for (unsigned bit = 1; bit < team.lanes; bit *= 2) {
      const auto other = Exchange<Layout::G::kThreads>(total, bit * team.pitch);
      if ((team.lane & bit) != 0) before = team.Combine(before, other);
      total = team.Combine(total, other);
    }
    carry = team.Combine(carry, total);

#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (first + step * kAlong >= last) break;
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        so_far[step].at[k] =
            Body::Op::Apply(before.at[Layout::kAcross ? k : 0], so_far[step].at[k]);
      }
      Layout::Finish(body, team.output, first + step * kAlong, so_far[step]);
    }
  }
}

template <class Layout, class Body>
TW_INLINE void ScanSegments(const Body& body, const FoldParams& fold) {
  using G = typename Layout::G;
  const Team<G, Layout::kAcross, Body> team(body, fold);
  const typename Layout::Segment segment(fold, team.segment);
  auto carry = fold.from != 0 ? team.Saved(fold) : team.TotalOfSegments(body, fold, team.segment);
  ScanRounds<Layout, G::kWidth, G::kSteps>(body, team, segment.from, segment.to, carry);
  if (fold.to < fold.segment) {
    team.Saved(fold) = carry;
    return;
  }
  if constexpr (Layout::kAlong > 1) {
    ScanRounds<Layout, 1, 1>(body, team, segment.whole, segment.end, carry);
  }
}

}  // namespace tensorwire::cuda

#endif  // TENSORWIRE_KERNELS_CUDA_DEVICE_SCAN_CUH_
