// NumPy's .npy format, versions 1 to 3.

#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "client/cli/formats/stored_tensor.h"
#include "core/memory.h"

namespace tensorwire::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Counted from the start of the file.
inline constexpr std::size_t kLongestNpyHeader = 1_MiB;

// Checks a whole file and finds its elements, without reading them. Any bytes are safe.
//
// NumPy saves the bfloat16 of ml_dtypes as pairs of raw bytes, and records no more about them. They
// are read only if `raw_dtype` is bfloat16.
absl::StatusOr<StoredTensor> ParseNpy(std::span<const std::byte> file,
                                      std::optional<DType> raw_dtype = {});

// The same checks for a file of `file_size` bytes, of which `start` is the first kLongestNpyHeader.
absl::Status CheckNpyHeader(std::span<const std::byte> start, std::size_t file_size,
                            std::optional<DType> raw_dtype);

// `descr` is an optional byte order, a kind and a size, like "<f4".
std::optional<DType> DTypeOfDescr(std::string_view descr);

// What comes before the row-major elements in a file. Its size is a multiple of 64.
// INVALID_ARGUMENT for the dtypes that NumPy lacks.
absl::StatusOr<std::string> NpyHeader(const TensorType& type);

}  // namespace tensorwire::cli
