// The commands that ask every replica: `ls`, `rm --all`, `info` and `health`. Each does what it can
// with those that answer, and names the others. It fails if none does.

#pragma once

#include <absl/status/status.h>

#include "client/cli/commands/style.h"
#include "tensorwire/client.h"

namespace tensorwire::cli {

// These two also fail if only some answer. The server's owner reaches every caller's tensors.
absl::Status RunLs(const Client& client, bool as_owner, Style style);
absl::Status RemoveAll(const Client& client);

// `server` is what the client was given.
absl::Status RunInfo(const Client& client, const std::string& server, Style style);
absl::Status RunHealth(const Client& client, bool needs_all);

}  // namespace tensorwire::cli
