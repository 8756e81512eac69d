// Keeps a stopping server's last responses from being lost with their connection.
//
// gRPC shuts a draining connection both ways as soon as the kernel has its last response. Whatever
// the client sends next, such as a window update, resets the connection, and what it has not yet
// read is gone. gRPC has no setting or hook for this, so the process has its own `shutdown`.

#pragma once

#include <chrono>

#include <absl/functional/function_ref.h>

namespace tensorwire::server {

// Runs `stop`. A connection that any thread shuts both ways meanwhile only stops writing, and its
// input is discarded. Returns when `stop` has, and each such peer has hung up or `patience` has
// passed since the start. One call at a time.
void CloseGently(absl::FunctionRef<void()> stop, std::chrono::milliseconds patience);

}  // namespace tensorwire::server
