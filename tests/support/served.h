#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <thread>

#include "core/memory.h"
#include "server/engine/engine.h"
#include "server/rpc/server.h"

namespace tensorwire::testing {

// A real gRPC server in this process, on a free loopback port.
struct Served {
  explicit Served(std::unique_ptr<Backend> backend,
                  const engine::Options& options = {.host_memory_limit = 256_MiB})
      : engine(engine::Engine::Create(std::move(backend), options).value()) {
    Listen("127.0.0.1:0");
  }

  // Also for starting again on the same address, after `server.reset()`.
  void Listen(const std::string& where, std::chrono::milliseconds grace = {}) {
    server = rpc::Server::Start(*engine, {.listen = where, .shutdown_grace = grace}).value();
    address = server->address();
  }

  std::unique_ptr<engine::Engine> engine;
  std::unique_ptr<rpc::Server> server;
  std::string address;
};

// Polls for something that happens just after a call has returned, such as the server freeing its
// buffers. False if it has not happened within half a minute.
inline bool Eventually(absl::FunctionRef<bool()> condition) {
  for (int i = 0; i < 6000; ++i) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

}  // namespace tensorwire::testing
