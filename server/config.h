// The server's flags.

#pragma once

#include <string>
#include <variant>

#include "server/engine/engine.h"
#include "server/rpc/server.h"

namespace tensorwire::server {

struct Config {
  std::string backend = "auto";  // "auto", "cuda" or "cpu".
  int device = 0;
  int cpu_threads = 0;
  std::string log_level = "info";
  engine::Options engine;
  rpc::Options rpc;
};

// Reads the command line and the environment. After printing help, the version or a usage error,
// gives the exit code instead.
std::variant<Config, int> ParseConfig(int argc, const char* const* argv);

}  // namespace tensorwire::server
