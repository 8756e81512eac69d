// Telling a server that is full for now from a request that is too large for good.

#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include <absl/status/status.h>

#include "core/metadata.h"

namespace tensorwire {

// RESOURCE_EXHAUSTED for a request that has changed nothing, and may succeed later.
absl::Status Overloaded(std::string_view message,
                        std::chrono::milliseconds retry_after = std::chrono::milliseconds(50));

// Nothing unless the status came from Overloaded, perhaps by way of Within.
std::optional<std::chrono::milliseconds> RetryAfter(const absl::Status& status);

}  // namespace tensorwire
