// The loop for folds. A team of threads shares one segment of a fold: each accumulates its own
// values in registers, and the team then merges their states in a fixed tree. Nothing is atomic, so
// every run gives the same bits.
//
// Vectors and neighbouring threads follow the input through memory. That is either along a fold, or
// across neighbouring folds, in which case a team takes a vector of folds at once.

#ifndef TENSORWIRE_KERNELS_CUDA_DEVICE_FOLD_CUH_
#define TENSORWIRE_KERNELS_CUDA_DEVICE_FOLD_CUH_

#include "kernels/cuda/device/common.cuh"

namespace tensorwire::cuda {

// The value of the thread whose number differs from this one's by the bit `distance`. The whole
// block calls it together.
template <int kThreads, class T>
TW_INLINE T Exchange(T value, unsigned distance) {
  if (distance >= 32) {
    __shared__ T shared[kThreads];
    __syncthreads();
    shared[threadIdx.x] = value;
    __syncthreads();
    return shared[threadIdx.x ^ distance];
  }
  U32 words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (U32& word : words) word = __shfl_xor_sync(~0U, word, distance);
  memcpy(&value, words, sizeof(T));
  return value;
}

template <class Body, int kCount>
TW_INLINE auto EmptyStates() {
  Vector<typename Body::State, kCount> states;
#pragma unroll
  for (int k = 0; k < kCount; ++k) states.at[k] = Body::Empty();
  return states;
}

template <class Body, class State, int kCount>
TW_INLINE auto MergeStates(Vector<State, kCount> a, const Vector<State, kCount>& b) {
#pragma unroll
  for (int k = 0; k < kCount; ++k) a.at[k] = Body::Merge(a.at[k], b.at[k]);
  return a;
}

template <class G, bool kAcross, class Body>
struct Team {
  using Index = typename G::Index;
  static constexpr int kFolds = kAcross ? G::kWidth : 1;
  using States = Vector<typename Body::State, kFolds>;

  TW_INLINE Team(const Body& body, const FoldParams& fold) : threads(1U << fold.team_bits) {
    const Index block = BlockNumber<G>(body.params);
    const auto tiles = static_cast<Index>(fold.tiles);
    segment = block < tiles ? 0 : static_cast<unsigned>(block) / static_cast<unsigned>(tiles);
    const unsigned teams = G::kThreads >> fold.team_bits;
    pitch = kAcross ? teams : 1;
    rank = kAcross ? threadIdx.x >> (31 - __clz(teams)) : threadIdx.x & (threads - 1);
    const unsigned team = kAcross ? threadIdx.x & (teams - 1) : threadIdx.x >> fold.team_bits;
    output = ((block - segment * tiles) * teams + team) * kFolds;
    live = output < static_cast<Index>(fold.outputs);
  }

  // Gives every thread the state of all threads' values. The whole block calls it together.
  TW_INLINE States Total(States mine) const {
#pragma unroll 1
    for (unsigned bit = 1; bit < threads; bit *= 2) {
      mine = MergeStates<Body>(mine, Exchange<G::kThreads>(mine, bit * pitch));
    }
    return mine;
  }

  TW_INLINE auto& Stored(const FoldParams& fold, int k, unsigned which) const {
    return static_cast<typename Body::State*>(fold.partials)[(output + k) * fold.segments + which];
  }

  // Where this thread keeps its states between two launches of its block.
  static TW_INLINE States& Saved(const FoldParams& fold) {
    return static_cast<States*>(fold.saved)[blockIdx.x * G::kThreads + threadIdx.x];
  }

  // The stored states of the first `count` segments, merged.
  TW_INLINE States TotalOfSegments(const FoldParams& fold, unsigned count) const {
    States mine = EmptyStates<Body, kFolds>();
    for (unsigned which = rank; live && which < count; which += threads) {
#pragma unroll
      for (int k = 0; k < kFolds; ++k) mine.at[k] = Body::Merge(mine.at[k], Stored(fold, k, which));
    }
    return Total(mine);
  }

  unsigned threads;  // In the team.
  unsigned rank;     // This one's place among them.
  unsigned pitch;    // How far apart in the block they are.
  unsigned segment;  // Its segment. There are several only if the blocks are few.
  Index output;      // The team's first fold.
  bool live;         // False past the last fold.
};

// The first kKept dimensions number the folds, and the rest run along each. The body takes an
// element of every operand, and ignores those of the outputs when it adds and those of the inputs
// when it finishes.
template <class Geometry, int kKept, bool kIsAcross, class... Operands>
struct FoldLayout {
  using G = Geometry;
  using Index = typename G::Index;
  static constexpr bool kAcross = kIsAcross;
  static constexpr int kAlong = kAcross ? 1 : G::kWidth;  // How far along a fold a vector reaches.

  // This block's segment. The vectors end at `whole`, and single elements follow. This launch
  // takes the rounds that start in [from, to).
  struct Segment {
    TW_INLINE Segment(const FoldParams& fold, unsigned which)
        : begin(static_cast<Index>(fold.segment) * which),
          end(min(begin + static_cast<Index>(fold.segment), static_cast<Index>(fold.length))),
          whole(end - end % kAlong),
          from(begin + static_cast<Index>(fold.from)),
          to(min(begin + static_cast<Index>(fold.to), whole)) {}
    Index begin, end, whole, from, to;
  };

  template <class O>
  static TW_INLINE auto Addresses(const auto& params, Index output, Index position) {
    return [&params, output, position](int k) {
      const auto kept = Unravel<G, 0, kKept>(output + (kAcross ? k : 0), params.extents);
      auto index = Unravel<G, kKept>(position + (kAcross ? 0 : k), params.extents, kept);
      // That stride is 0. Knowing it, the compiler takes the load out of the loop, and with it all
      // that is computed from such operands alone.
      if constexpr (!kAcross && O::kAccess == Access::kRepeated) index.at[G::kRank - 1] = 0;
      return AddressOf<O>(params, index);
    };
  }

  // Calls use(step, k, add_to) for the vectors at `first` and every `pitch` after it, up to `end`,
  // where add_to(state) accumulates that element. All loads come before the first use, so that they
  // are in flight together. kStartsInside promises that first < end, which spares a branch.
  template <int kWidth, int kSteps, bool kStartsInside = false, class Body, class Use>
  static TW_INLINE void Evaluate(const Body& body, Index output, Index first, Index pitch,
                                 Index end, Use use) {
    const auto exists = [&](int step) {
      return (kStartsInside && step == 0) || first + step * pitch < end;
    };
    [&](Fragment<Operands, kWidth, kSteps>... fragments) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const Index position = first + step * pitch;
        (fragments.Read(step, exists(step), Addresses<Operands>(body.params, output, position)),
         ...);
      }
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (!exists(step)) break;
#pragma unroll
        for (int k = 0; k < kWidth; ++k) {
          use(step, k, [&](typename Body::State& state) {
            body.Add(state, fragments.steps[step].at[k]...);
          });
        }
      }
    }(Fragment<Operands, kWidth, kSteps>{}...);
  }

  template <class Body, class State, int kWidth>
  static TW_INLINE void Finish(const Body& body, Index output, Index position,
                               const Vector<State, kWidth>& states) {
    [&](Fragment<Operands, kWidth, 1>... fragments) {
#pragma unroll
      for (int k = 0; k < kWidth; ++k) body.Finish(states.at[k], fragments.steps[0].at[k]...);
      (fragments.Write(0, Addresses<Operands>(body.params, output, position)), ...);
    }(Fragment<Operands, kWidth, 1>{}...);
  }
};

// Folds each segment, and stores its state. A fold of one segment is finished instead.
template <class Layout, class Body>
TW_INLINE void FoldSegments(const Body& body, const FoldParams& fold) {
  using G = typename Layout::G;
  using Index = typename G::Index;
  const Team<G, Layout::kAcross, Body> team(body, fold);
  const typename Layout::Segment segment(fold, team.segment);
  const bool pauses = fold.to < fold.segment;
  auto mine = EmptyStates<Body, Team<G, Layout::kAcross, Body>::kFolds>();
  if (fold.from != 0) mine = team.Saved(fold);
  const auto add = [&](int /*step*/, int k, auto add_to) {
    add_to(mine.at[Layout::kAcross ? k : 0]);
  };
  if (team.live) {
    const Index pitch = team.threads * Layout::kAlong;
#pragma unroll 1
    for (Index first = segment.from + team.rank * Layout::kAlong; first < segment.to;
         first += pitch * G::kSteps) {
      Layout::template Evaluate<G::kWidth, G::kSteps, true>(body, team.output, first, pitch,
                                                            segment.whole, add);
    }
    if constexpr (Layout::kAlong > 1) {
#pragma unroll 1
      for (Index first = segment.whole + team.rank; !pauses && first < segment.end;
           first += team.threads) {
        Layout::template Evaluate<1, 1, true>(body, team.output, first, 0, segment.end, add);
      }
    }
  }
  if (pauses) {
    team.Saved(fold) = mine;
    return;
  }
  const auto total = team.Total(mine);
  if (!team.live || team.rank != 0) return;
  if (fold.segments == 1) return Layout::Finish(body, team.output, 0, total);
#pragma unroll
  for (int k = 0; k < team.kFolds; ++k) team.Stored(fold, k, team.segment) = total.at[k];
}

// Finishes each fold from the states of its segments.
template <class Layout, class Body>
TW_INLINE void CombineSegments(const Body& body, const FoldParams& fold) {
  const Team<typename Layout::G, false, Body> team(body, fold);
  const auto total = team.TotalOfSegments(fold, fold.segments);
  if (team.live && team.rank == 0) Layout::Finish(body, team.output, 0, total);
}

}  // namespace tensorwire::cuda

#endif  // TENSORWIRE_KERNELS_CUDA_DEVICE_FOLD_CUH_
