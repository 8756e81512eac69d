// A model for property tests: random views, and an evaluator too simple to get them wrong.

#pragma once

#include <random>
#include <string>
#include <vector>

#include <tensorwire/tensor.h>

#include "kernels/ir/catalogue.h"

namespace tensorwire::testing {

using Random = std::mt19937_64;

// A view, and the random elements that it lies among.
struct Strided {
  Tensor storage;
  MutableTensorView view;
};

// Rank 0 to 4, with extents on both sides of the vector, block and tile sizes. Sometimes empty.
Shape RandomShape(Random& random);

// Some dimensions of `shape` become 1, and some leading ones are dropped.
Shape RandomlyBroadcastFrom(Shape shape, Random& random);

// Contiguous, or any mix of permuted, reversed, stepped and padded. Never overlaps itself.
Strided RandomView(DType dtype, const Shape& shape, Random& random);

// A dtype that the op accepts.
DType RandomDType(const ir::Op& op, Random& random);

// The op applied one element at a time to operands that broadcast to `shape`, and cast to `dtype`
// if that is given. It shares the scalar functors with the product, and no planning or indexing.
Tensor EvaluateNaively(const ir::Op& op, const std::vector<TensorView>& operands,
                       const Shape& shape, std::optional<DType> dtype = {});

std::string Describe(const TensorView& view);

}  // namespace tensorwire::testing
