#pragma once

#include <span>

namespace tensorwire::cuda {

struct EmbeddedFile {
  const char* path;  // From the project's root, as #include spells it.
  const char* text;
};

// The op headers and the loop templates. The build copies them into the binary.
std::span<const EmbeddedFile> DeviceHeaders();

}  // namespace tensorwire::cuda
