#pragma once

namespace tensorwire::wire {

// Keeps gRPC's threads until the process ends. Otherwise whoever destroys the last server or
// channel waits for them, and after a write that filled a socket, one may sleep in a poll for 10 s.
void KeepGrpcRunning();

}  // namespace tensorwire::wire
