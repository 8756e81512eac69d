#pragma once

#include <chrono>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "server/engine/engine.h"

namespace tensorwire::rpc {

struct Options {
  std::string listen = "127.0.0.1:50051";  // "HOST:PORT" or "unix:PATH". Port 0 takes a free one.
  int threads = 0;                         // That read the network. 0 is the default.
  std::chrono::microseconds spin{200};     // See wire::Pollers.
  std::chrono::milliseconds shutdown_grace{10'000};
};

// Serves an engine over gRPC, with health and reflection.
class Server {
 public:
  // `engine` outlives the server.
  static absl::StatusOr<std::unique_ptr<Server>> Start(engine::Engine& engine,
                                                       const Options& options);

  // Turns health to NOT_SERVING, lets accepted calls finish within the grace period, cancels the
  // rest and waits for them.
  virtual ~Server() = default;

  // What a client dials, with the port that was taken.
  virtual const std::string& address() const = 0;
};

}  // namespace tensorwire::rpc
