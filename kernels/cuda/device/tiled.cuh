// The loop for transposed inputs. A block takes a square tile of the last two dimensions. It reads
// transposed inputs down the columns, where they are contiguous, and turns them in shared memory,
// so that every access to global memory is coalesced.
//
// When the output's rows are not aligned, a tile's edges would cut through the 32-byte sectors that
// memory is written in, and writing part of a sector is slow. So tiles then overlap by kSkew
// columns, and each row writes the run of whole sectors that falls within the tile.

#ifndef TENSORWIRE_KERNELS_CUDA_DEVICE_TILED_CUH_
#define TENSORWIRE_KERNELS_CUDA_DEVICE_TILED_CUH_

#include "kernels/cuda/device/common.cuh"

namespace tensorwire::cuda {

// Where one of a thread's vectors lies in the tile: on which line, and how far along it.
struct Place {
  int line;
  int along;
};

// A warp takes 8 vectors (128 bytes) from each of 4 lines. With the padding of SharedTile, its 32
// threads then meet 32 banks whether the lines are the tile's rows or its columns.
template <class G, int kSide>
TW_INLINE Place PlaceOf(int step) {
  constexpr unsigned kVectorsInLine = kSide / G::kWidth;
  constexpr unsigned kWanted = G::kWidth == 1 ? 32 : 8;
  constexpr unsigned kLanes = kWanted < kVectorsInLine ? kWanted : kVectorsInLine;
  constexpr unsigned kWarpsInLine = kVectorsInLine / kLanes;
  constexpr unsigned kLinesInStep = G::kThreads / kVectorsInLine;
  const unsigned warp = threadIdx.x / 32;
  const unsigned lane = threadIdx.x % 32;
  return {
      static_cast<int>(step * kLinesInStep + warp / kWarpsInLine * (32 / kLanes) + lane / kLanes),
      static_cast<int>((warp % kWarpsInLine * kLanes + lane % kLanes) * G::kWidth)};
}

// Indexed by column, then row. Each operand has its own.
template <class O, int kSide>
TW_INLINE auto& SharedTile() {
  using T = typename O::T;
  constexpr int kPadding = sizeof(T) < 4 ? 4 / sizeof(T) : 1;
  __shared__ alignas(16) T tile[kSide][kSide + kPadding];
  return tile;
}

template <class G, int kSide, int kSkew, class P>
class Tile {
  using Offset = typename G::Offset;

 public:
  TW_INLINE explicit Tile(const P& params)
      : params_(params), corner_(Unravel<G>(BlockNumber<G>(params), params.extents)) {
    corner_.at[G::kRank - 2] *= kSide;
    corner_.at[G::kRank - 1] = corner_.at[G::kRank - 1] * (kSide - kSkew) - kSkew;
  }

  // Both extents are multiples of the width, so a vector is wholly inside or wholly outside.
  TW_INLINE bool Contains(int row, int column) const {
    using Index = typename G::Index;  // Unsigned, so a column before the first is outside too.
    return corner_.at[G::kRank - 2] + row < static_cast<Offset>(params_.rows) &&
           static_cast<Index>(corner_.at[G::kRank - 1] + column) <
               static_cast<Index>(params_.columns);
  }

  // The row and column of the vector that this thread computes. It may be outside the tensor.
  TW_INLINE Place Computed(int step) const {
    Place place = PlaceOf<G, kSide>(step);
    if constexpr (kSkew > 0) {
      // Rows that are kSkew apart are aligned alike, which often lets all steps share this work.
      constexpr bool kStepsAlike = G::kThreads / kSide % kSkew == 0;
      auto index = corner_;
      index.at[G::kRank - 2] += PlaceOf<G, kSide>(kStepsAlike ? 0 : step).line;
      const Offset start = OffsetOf(params_.operands[kLastOperand], index);
      place.along = (place.along + kSkew - (start & (kSkew - 1))) & (kSide - 1);
    }
    return place;
  }

  // Whether the vector is this thread's to write, and not a neighbouring tile's.
  TW_INLINE bool Owns(int step) const {
    const Place place = Computed(step);
    return PlaceOf<G, kSide>(step).along < kSide - kSkew && Contains(place.line, place.along);
  }

  template <class O>
  TW_INLINE auto Addresses(int row, int column) const {
    return [this, row, column](int k) {
      auto index = corner_;
      index.at[G::kRank - 2] += row;
      index.at[G::kRank - 1] += column + k;
      return AddressOf<O>(params_, index);
    };
  }

  template <class F>
  TW_INLINE void Read(F& fragment, int step) const {
    using O = typename F::Operand;
    if constexpr (O::kAccess == Access::kTransposed) {
      const auto [column, row] = PlaceOf<G, kSide>(step);
      fragment.Read(step, Contains(row, column), Addresses<O>(row, column));
    } else {
      const auto [row, column] = Computed(step);
      fragment.Read(step, Owns(step), Addresses<O>(row, column));
    }
  }

 private:
  static constexpr int kLastOperand =
      sizeof(P::operands) / sizeof(P::operands[0]) - 1;  // An output.

  const P& params_;
  Vector<Offset, G::kRank> corner_;
};

enum class Direction { kToShared, kFromShared };

// Vectors go in down the columns and come out along the rows. Other operands are left alone.
template <class G, int kSide, Direction kDirection, class F>
TW_INLINE void Turn(F& fragment, int step, Place place) {
  if constexpr (F::Operand::kAccess == Access::kTransposed) {
    auto& shared = SharedTile<typename F::Operand, kSide>();
#pragma unroll
    for (int k = 0; k < G::kWidth; ++k) {
      if constexpr (kDirection == Direction::kToShared) {
        shared[place.line][place.along + k] = fragment.steps[step].at[k];
      } else {
        fragment.steps[step].at[k] = shared[place.along + k][place.line];
      }
    }
  }
}

template <class G, int kSide, int kSkew, class... Operands, class P, class Body>
TW_INLINE void TiledLoop(const P& params, Body body) {
  static_assert(G::kThreads * G::kSteps * G::kWidth == kSide * kSide);
  const Tile<G, kSide, kSkew, P> tile(params);
  [&](Fragment<Operands, G::kWidth, G::kSteps>... fragments) {
#pragma unroll
    for (int step = 0; step < G::kSteps; ++step) (tile.Read(fragments, step), ...);
#pragma unroll
    for (int step = 0; step < G::kSteps; ++step) {
      (Turn<G, kSide, Direction::kToShared>(fragments, step, PlaceOf<G, kSide>(step)), ...);
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < G::kSteps; ++step) {
      const Place place = tile.Computed(step);
      (Turn<G, kSide, Direction::kFromShared>(fragments, step, place), ...);
#pragma unroll
      for (int k = 0; k < G::kWidth; ++k) body(fragments.steps[step].at[k]...);
      if (tile.Owns(step)) {
        (fragments.Write(step, tile.template Addresses<Operands>(place.line, place.along)), ...);
      }
    }
  }(Fragment<Operands, G::kWidth, G::kSteps>{}...);
}

}  // namespace tensorwire::cuda

#endif  // TENSORWIRE_KERNELS_CUDA_DEVICE_TILED_CUH_
