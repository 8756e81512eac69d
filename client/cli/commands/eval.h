// Running `tensorwire eval`, `put` and `get`.

#pragma once

#include <absl/status/status.h>

#include "client/cli/commands/arguments.h"
#include "client/cli/common/client_flags.h"

namespace tensorwire::cli {

// Prints the results, writes them where they belong, or prints their handles or the plan. An
// interrupt cancels the call and then ends the process. Call it before starting any thread.
absl::Status RunEval(const EvalJob& job, const ClientFlags& flags);

}  // namespace tensorwire::cli
