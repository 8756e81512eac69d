// The loop for running folds. FoldSegments has left each segment's state, so a team knows what came
// before its own segment, and goes through that in rounds.

#ifndef TENSORWIRE_KERNELS_CUDA_DEVICE_SCAN_CUH_
#define TENSORWIRE_KERNELS_CUDA_DEVICE_SCAN_CUH_

#include "kernels/cuda/device/fold.cuh"

namespace tensorwire::cuda {

// `carry` is the state of all before `begin`, and becomes that of all before `end`. The whole block
// calls it together.
//
// A round has some sweeps. In each, every thread scans a run of consecutive values, and the team
// then scans the runs' totals. Across folds, a thread's steps are one run. Along a fold each step
// is a sweep, so that a warp's accesses stay contiguous, and the sweeps share their exchanges.
template <class Layout, int kWidth, int kSteps, class Body, class ScanTeam, class Index>
TW_INLINE void ScanRounds(const Body& body, const ScanTeam& team, Index begin, Index end,
                          typename ScanTeam::States& carry) {
  using State = typename Body::State;
  constexpr bool kAcross = Layout::kAcross;
  constexpr int kAlong = kAcross ? 1 : kWidth;
  constexpr int kRuns = kAcross ? kWidth : kSteps;  // One for each fold, or for each sweep.
  const auto run_of = [](int step, int k) { return kAcross ? k : step; };
  const Index pitch = kAcross ? 1 : team.threads * kWidth;
#pragma unroll 1
  for (; begin < end; begin += team.threads * kAlong * kSteps) {
    const Index first = begin + team.rank * (kAcross ? kSteps : kWidth);
    const Index last = team.live ? end : 0;
    Vector<State, kWidth> so_far[kSteps];
    auto totals = EmptyStates<Body, kRuns>();
    Layout::template Evaluate<kWidth, kSteps>(body, team.output, first, pitch, last,
                                              [&](int step, int k, auto add_to) {
                                                add_to(totals.at[run_of(step, k)]);
                                                so_far[step].at[k] = totals.at[run_of(step, k)];
                                              });

    // After each exchange, `totals` are those of twice as many threads around this one.
    auto before = EmptyStates<Body, kRuns>();
#pragma unroll 1
    for (unsigned bit = 1; bit < team.threads; bit *= 2) {
      const auto others = Exchange<Layout::G::kThreads>(totals, bit * team.pitch);
      if ((team.rank & bit) != 0) before = MergeStates<Body>(others, before);
      totals = MergeStates<Body>(totals, others);
    }
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      State& carried = carry.at[kAcross ? run : 0];
      before.at[run] = Body::Merge(carried, before.at[run]);
      carried = Body::Merge(carried, totals.at[run]);
    }

#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (first + step * pitch >= last) break;
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        so_far[step].at[k] = Body::Merge(before.at[run_of(step, k)], so_far[step].at[k]);
      }
      Layout::Finish(body, team.output, first + step * pitch, so_far[step]);
    }
  }
}

template <class Layout, class Body>
TW_INLINE void ScanSegments(const Body& body, const FoldParams& fold) {
  using G = typename Layout::G;
  const Team<G, Layout::kAcross, Body> team(body, fold);
  const typename Layout::Segment segment(fold, team.segment);
  auto carry = fold.from != 0 ? team.Saved(fold) : team.TotalOfSegments(fold, team.segment);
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
