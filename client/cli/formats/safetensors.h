// The safetensors format: a JSON table of named tensors, then their elements.

#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/cli/formats/stored_tensor.h"

namespace tensorwire::cli {

// Checks a whole file and finds the tensor named `key`, or the only tensor if there is no key. The
// other tensors may have any dtype and rank. Any bytes are safe.
absl::StatusOr<StoredTensor> ParseSafetensors(std::span<const std::byte> file,
                                              const std::optional<std::string>& key);

// A file, but for the elements.
struct FileLayout {
  std::string header;
  std::vector<std::size_t> offsets;  // Of each tensor, from the start of the file. Aligned.
  std::size_t size = 0;
};

// One tensor is named "result", and several "result0", "result1" and so on. INVALID_ARGUMENT for
// the dtypes that the format lacks.
absl::StatusOr<FileLayout> LayOutSafetensors(std::span<const TensorType> types);

}  // namespace tensorwire::cli
