// The command line of tensorwire-load.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/cli/common/client_flags.h"
#include "client/load/report.h"

namespace tensorwire::load {

// There is a run for each combination of a mix, a concurrency and a rate.
struct Flags {
  cli::ClientFlags client;
  ClientOptions client_options = {.retry = {.max_attempts = 1}};
  WorkloadOptions workload;
  std::vector<Mix> mixes;
  std::vector<std::optional<int>> concurrencies;  // Nothing is the default.
  std::vector<std::optional<double>> rates;       // Nothing is a closed loop.
  bool stream = false;
  std::optional<int> streams;
  int check_every = Pattern().check_every;
  RunOptions run;
  Limits limits;
  bool json = false;
  std::string html_path;
};

// INVALID_ARGUMENT for bad usage. Nothing if help or the version was asked for, and has been
// printed.
absl::StatusOr<std::optional<Flags>> ParseFlags(int argc, const char* const* argv);

}  // namespace tensorwire::load
