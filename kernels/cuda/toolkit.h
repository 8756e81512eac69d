#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/shared_objects.h"

namespace tensorwire::cuda {

// The path of one of the CUDA Toolkit's libraries, such as "libnvrtc.so.13".
inline std::optional<std::string> FindToolkitLibrary(const std::string& name) {
  constexpr std::array<const char*, 2> kFolders = {TENSORWIRE_CUDA_LIBRARY_DIR,
                                                   "/usr/local/cuda/lib64"};
  return FindSharedObject(name, kFolders);
}

}  // namespace tensorwire::cuda
