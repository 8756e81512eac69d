// The flags that every client program takes.

#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "tensorwire/client.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace tensorwire::cli {

// Says which server to call, and how.
//
//   CLI::App app;
//   ClientFlags flags;
//   flags.AddTo(app);
//   CLI11_PARSE(app, argc, argv);
//   Client client = flags.MakeClient();
struct ClientFlags {
  std::string server = kDefaultServer;
  std::optional<std::chrono::nanoseconds> timeout;
  std::string token_file;
  bool use_tls = false;  // Anything in `tls` implies it.
  TlsOptions tls;
  bool allow_cleartext_tokens = false;

  // Adds the flags, which write to this object while `app` parses. Subcommands that
  // are added to `app` afterwards take them too.
  void AddTo(CLI::App& app);

  // `options` is for what the flags do not set.
  Client MakeClient(ClientOptions options = {}) const;
  // The same, for a command that leaves or lists tensors. Each command is a new client, so all of
  // one user's share a maker's secret and a home.
  absl::StatusOr<Client> MakeUsersClient(ClientOptions options = {}) const;
};

}  // namespace tensorwire::cli
