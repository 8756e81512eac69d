// `tensorwire ops`.

#pragma once

#include <optional>
#include <string>

#include <absl/status/status.h>

#include "client/cli/commands/style.h"
#include "tensorwire/client.h"

namespace tensorwire::cli {

// Prints the catalogue in brief, or in full the op or function with that name or alias.
absl::Status RunOps(const Client& client, const std::optional<std::string>& name, Style style);

}  // namespace tensorwire::cli
