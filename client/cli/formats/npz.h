// NumPy's .npz format: a zip archive of .npy files.

#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include <absl/status/statusor.h>

#include "client/cli/formats/stored_tensor.h"

namespace tensorwire::cli {

struct NpzMember {
  Tensor npy;           // The bytes of its .npy file.
  StoredTensor stored;  // Points into them.
};

// Extracts the array named `key`, or the only one if there is no key, and checks its CRC.
// `raw_dtype` is as in ParseNpy. Any bytes are safe: memory is taken only for a size that the
// archive and the array's own header agree on, and that the compressed bytes could hold.
absl::StatusOr<NpzMember> ReadNpz(std::span<const std::byte> file,
                                  const std::optional<std::string>& key,
                                  std::optional<DType> raw_dtype = {});

}  // namespace tensorwire::cli
