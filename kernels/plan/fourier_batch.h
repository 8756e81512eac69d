// What the routine "fft" computes, on either backend.

#pragma once

#include <cstddef>
#include <cstdint>

#include <tensorwire/shape.h>

#include "kernels/ir/fourier.h"

namespace tensorwire::plan {

struct LibraryCall;

using ir::FourierKind;

// Unscaled transforms over adjacent axes of a dense, row-major tensor of shape (outer, lengths...,
// inner). A call's attributes are its kind, its first axis, and the axis after its last.
//
// Reals start at an even offset. Under Options::suit_cufft, a real transform has no `inner`, its
// slabs are even if there are several, and the input of kToReal is exactly the spectrum of some
// reals and may be overwritten. Otherwise kToReal has one axis, and must leave its input alone and
// ignore what NumPy ignores.
struct FourierBatch {
  static constexpr std::size_t kMostAxes = 3;

  static FourierBatch Of(const LibraryCall& call);

  // The extents of one transform's input and output.
  Shape InputExtents() const;
  Shape OutputExtents() const;

  FourierKind kind;
  std::int64_t outer;  // The number of slabs.
  Shape lengths;       // From 1 to kMostAxes of them, each from 2 to kLongestFourierLength.
  std::int64_t inner;
};

inline constexpr std::int64_t kLongestFourierLength = std::int64_t{1} << 31;

// Both backends have passes for prime factors up to this. For a larger one they convolve, with
// transforms of over twice the length.
inline constexpr int kLargestRadix = 127;
bool HasLargePrimeFactor(std::int64_t length);

// The least even length from `at_least` up that has no prime factor above 7. For up to 2^60.
std::int64_t FastFourierLength(std::int64_t at_least);

}  // namespace tensorwire::plan
