// Lengths of time, as people write them.

#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace tensorwire::cli {

// Reads a positive time: seconds ("2.5"), or with units ("500ms", "1m30s", "7d").
absl::StatusOr<std::chrono::nanoseconds> ParseDuration(std::string_view text);

// In a form that ParseDuration reads.
std::string FormatDuration(std::chrono::milliseconds duration);

}  // namespace tensorwire::cli
