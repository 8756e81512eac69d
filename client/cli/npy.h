// NumPy's .npy format, versions 1 to 3.

#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "tensorwire/tensor.h"

namespace tensorwire::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyArray {
  // Points into the file, and may be unaligned. Fortran order shows in the strides.
  TensorView view;
  bool big_endian = false;
};

// Checks a whole file and finds its elements, without reading them. Any bytes are safe.
absl::StatusOr<NpyArray> ParseNpy(std::span<const std::byte> file);

// What comes before the row-major elements in a file. Its size is a multiple of 64.
// INVALID_ARGUMENT for the dtypes that NumPy lacks.
absl::StatusOr<std::string> NpyHeader(const TensorType& type);

}  // namespace tensorwire::cli
