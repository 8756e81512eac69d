// The text that names a resident tensor: INSTANCE-SERIAL-SECRET.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

namespace tensorwire::engine {

// The serial finds the tensor, so that the secret is only ever compared, in constant time. It owns
// none of its text.
struct Handle {
  static std::optional<Handle> Parse(const std::string& text);
  std::string ToString() const;

  absl::string_view instance;
  std::uint64_t serial = 0;
  absl::string_view secret;
};

std::string NewInstanceId();
absl::StatusOr<std::string> NewSecret();

// For two of one length, it takes as long wherever they differ.
bool SameSecret(absl::string_view a, absl::string_view b);

}  // namespace tensorwire::engine
