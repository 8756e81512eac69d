// The loop for transposed inputs. A block takes a square tile of the last two dimensions. It reads
// transposed inputs down the columns, where they are contiguous, and turns them in shared memory,
// so that every access to global memory is coalesced.
//
// Where lines are not aligned, the tile is ragged. Each row starts up to kSkew columns early, so
// that it writes whole sectors of memory, and each column is read from the start of a vector.
// Accesses then stay wide, except for writes at the tensor's edges. kSkew is 0 for an aligned tile.

#ifndef TENSORWIRE_KERNELS_CUDA_DEVICE_TILED_CUH_
#define TENSORWIRE_KERNELS_CUDA_DEVICE_TILED_CUH_

#include "kernels/cuda/device/common.cuh"

namespace tensorwire::cuda {

// An element's distance from the tile's corner.
struct Place {
  int row;
  int column;
};

template <class G, int kSide, int kSkew, class Leader, class P>
class Tile {
  using Index = typename G::Index;
  static constexpr int kWidth = G::kWidth;
  static constexpr bool kRagged = kSkew > 0;
  static constexpr int kOverhang = kRagged ? kWidth - 1 : 0;  // Of a vector, past an edge.
  static constexpr int kColumns = kSide + kSkew;
  static constexpr int kVectorsInColumn = kSide / kWidth + kRagged;

 public:
  // How many vectors a thread reads of a transposed input.
  static constexpr int kColumnSteps = (kColumns * kVectorsInColumn - 1) / G::kThreads + 1;

  TW_INLINE explicit Tile(const P& params)
      : params_(params), corner_(Unravel<G>(BlockNumber<G>(params), params.extents)) {
    corner_.at[G::kRank - 2] *= kSide;
    corner_.at[G::kRank - 1] = corner_.at[G::kRank - 1] * kSide - kSkew;
  }

  // The start of the vector that this thread computes. It may be outside the tensor.
  TW_INLINE Place InRow(int step) const {
    Place place = Spread(step);
    if constexpr (kRagged) {
      // Rows that are kSkew apart are aligned alike, which often lets all steps share this work.
      const int like = Spread(kSide / G::kSteps % kSkew == 0 ? 0 : step).row;
      place.column += kSkew - PastMultiple<Leader>(kSkew, {like, kSkew});
    }
    return place;
  }

  // A wide load that is partly outside the tensor is aligned, and so stays within its buffer.
  template <class F>
  TW_INLINE void Read(F& fragment, int step) const {
    using O = typename F::Operand;
    if constexpr (O::kAccess == Access::kTransposed) {
      const Place place = InColumn<O>(step);
      fragment.Read(step, HasColumn(step) & Meets(place, kOverhang, 0), Addresses<O>(place));
    } else if (step < G::kSteps) {
      const Place place = InRow(step);
      if constexpr (kRagged && O::kAccess == Access::kScattered && O::kRole == Role::kInput) {
        fragment.ReadSome(step, Inside(place), Addresses<O>(place));
      } else {
        fragment.Read(step, Meets(place, 0, kOverhang), Addresses<O>(place));
      }
    }
  }

  // Vectors go into shared memory down the columns, and come out along the rows. Both of these
  // leave other operands alone.
  template <class F>
  TW_INLINE void Share(const F& fragment, int step) const {
    using O = typename F::Operand;
    if constexpr (O::kAccess == Access::kTransposed) {
      if (!HasColumn(step)) return;
      const auto [row, column] = InColumn<O>(step);
#pragma unroll
      for (int k = 0; k < kWidth; ++k) Shared<O>({row + k, column}) = fragment.steps[step].at[k];
    }
  }

  template <class F>
  TW_INLINE void Turn(F& fragment, int step, Place place) const {
    using O = typename F::Operand;
    if constexpr (O::kAccess == Access::kTransposed) {
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        fragment.steps[step].at[k] = Shared<O>({place.row, place.column + k});
      }
    }
  }

  template <class F>
  TW_INLINE void Write(const F& fragment, int step, Place place) const {
    const auto inside = Inside(place);
    if (inside(0) & inside(kOverhang)) {
      fragment.Write(step, Addresses<typename F::Operand>(place));
    } else if constexpr (kRagged) {
      fragment.WriteSome(step, inside, Addresses<typename F::Operand>(place));
    }
  }

 private:
  // A warp takes 8 vectors (128 bytes) from each of 4 rows. With the padding of Shared, its threads
  // then meet different banks, even if rows and columns are swapped.
  static TW_INLINE Place Spread(int step) {
    constexpr unsigned kVectorsInRow = kSide / kWidth;
    constexpr unsigned kWanted = kWidth == 1 ? 32 : 8;
    constexpr unsigned kLanes = kWanted < kVectorsInRow ? kWanted : kVectorsInRow;
    constexpr unsigned kWarpsInRow = kVectorsInRow / kLanes;
    constexpr unsigned kRowsInStep = G::kThreads / kVectorsInRow;
    const unsigned warp = threadIdx.x / 32;
    const unsigned lane = threadIdx.x % 32;
    return {
        static_cast<int>(step * kRowsInStep + warp / kWarpsInRow * (32 / kLanes) + lane / kLanes),
        static_cast<int>((warp % kWarpsInRow * kLanes + lane % kLanes) * kWidth)};
  }

  static TW_INLINE bool HasColumn(int step) {
    constexpr int kVectors = kColumns * kVectorsInColumn;
    return (step + 1) * G::kThreads <= kVectors || step * G::kThreads + threadIdx.x < kVectors;
  }

  // The start of the vector that this thread reads of a transposed input.
  template <class O>
  TW_INLINE Place InColumn(int step) const {
    if constexpr (kRagged) {
      const unsigned vector = step * G::kThreads + threadIdx.x;
      const int column = vector / kVectorsInColumn;
      const int row = vector % kVectorsInColumn * kWidth;
      return {row - PastMultiple<O>(kWidth, {0, column}), column};
    } else {
      const Place place = Spread(step);
      return {place.column, place.row};
    }
  }

  // By how many elements an address is past a multiple of `count`, a power of two.
  template <class O>
  TW_INLINE int PastMultiple(int count, Place place) const {
    const auto& operand = params_.operands[O::kSlot];
    const auto first = reinterpret_cast<U64>(operand.data) / sizeof(typename O::T);
    return static_cast<int>(first + OffsetOf(operand, IndexOf(place))) & (count - 1);
  }

  TW_INLINE auto IndexOf(Place place) const {
    auto index = corner_;
    index.at[G::kRank - 2] += place.row;
    index.at[G::kRank - 1] += place.column;
    return index;
  }

  // Gives the address of each element of a vector along a row, and of the first of any vector.
  template <class O>
  TW_INLINE auto Addresses(Place start) const {
    return [this, start](int k) {
      return AddressOf<O>(params_, IndexOf({start.row, start.column + k}));
    };
  }

  // Whether the tensor has any of a box that extends `down` and `right` from `place`. Index is
  // unsigned, so what comes before the first row or column is outside too.
  TW_INLINE bool Meets(Place place, int down = 0, int right = 0) const {
    const auto index = IndexOf({place.row + down, place.column + right});
    return (static_cast<Index>(index.at[G::kRank - 2]) < static_cast<Index>(params_.rows) + down) &
           (static_cast<Index>(index.at[G::kRank - 1]) <
            static_cast<Index>(params_.columns) + right);
  }

  TW_INLINE auto Inside(Place start) const {
    return [this, start](int k) { return Meets({start.row, start.column + k}); };
  }

  // Each operand has its own. A ragged column reaches up to a vector past either end.
  template <class O>
  TW_INLINE auto& Shared(Place place) const {
    using T = typename O::T;
    constexpr int kMargin = kRagged ? kWidth : 0;
    constexpr int kPadding = sizeof(T) < 4 ? 4 / sizeof(T) : 1;
    __shared__ alignas(16) T tile[kColumns][kSide + 2 * kMargin + kPadding];
    return tile[place.column][kMargin + place.row];
  }

  const P& params_;
  Vector<typename G::Offset, G::kRank> corner_;
};

// Rows are aligned for the last operand, which is an output.
template <class G, int kSide, int kSkew, class... Operands, class P, class Body>
TW_INLINE void TiledLoop(const P& params, Body body) {
  static_assert(G::kThreads * G::kSteps * G::kWidth == kSide * kSide);
  using Leader = decltype((Operands{}, ...));
  const Tile<G, kSide, kSkew, Leader, P> tile(params);
  constexpr int kReads = decltype(tile)::kColumnSteps;
  [&](Fragment<Operands, G::kWidth, kReads>... fragments) {
#pragma unroll
    for (int step = 0; step < kReads; ++step) (tile.Read(fragments, step), ...);
#pragma unroll
    for (int step = 0; step < kReads; ++step) (tile.Share(fragments, step), ...);
    __syncthreads();
#pragma unroll
    for (int step = 0; step < G::kSteps; ++step) {
      const Place place = tile.InRow(step);
      (tile.Turn(fragments, step, place), ...);
#pragma unroll
      for (int k = 0; k < G::kWidth; ++k) body(fragments.steps[step].at[k]...);
      (tile.Write(fragments, step, place), ...);
    }
  }(Fragment<Operands, G::kWidth, kReads>{}...);
}

}  // namespace tensorwire::cuda

#endif  // TENSORWIRE_KERNELS_CUDA_DEVICE_TILED_CUH_
