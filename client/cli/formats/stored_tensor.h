// What the readers of all file formats share: finding a tensor by its key, and decoding elements.

#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include <absl/status/statusor.h>

#include "tensorwire/tensor.h"

namespace tensorwire::cli {

enum class Encoding { kNative, kBigEndian, kFloat8E4M3, kFloat8E5M2 };

// A tensor as a file has it.
struct StoredTensor {
  // Points into the file, and may be unaligned. It has no gaps, and Fortran order shows in its
  // strides. 8-bit floats show as uint8.
  TensorView view;
  Encoding encoding = Encoding::kNative;
  std::size_t tensors_in_file = 1;
};

// The elements in native encoding, with 8-bit floats widened exactly to float32. They keep their
// order in memory, so the result is to be read with the strides of `stored.view`.
absl::StatusOr<Tensor> Decode(const StoredTensor& stored);

// The position of `key` among a file's `keys`. A file with one tensor needs no key.
absl::StatusOr<std::size_t> FindKey(std::span<const std::string> keys,
                                    const std::optional<std::string>& key);

}  // namespace tensorwire::cli
