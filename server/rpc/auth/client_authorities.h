#pragma once

#include <memory>
#include <mutex>
#include <string>

#include <absl/container/flat_hash_set.h>
#include <absl/status/status.h>
#include <grpcpp/server_context.h>

#include "server/rpc/auth/reloader.h"

namespace tensorwire::rpc {

// Shuts out the clients of an authority that has left its file. The handshake alone would not: a
// connection may be older than the change, and while the file is damaged or missing, handshakes use
// the last good one. Thread-safe, once started.
class ClientAuthorities {
 public:
  absl::Status Start(const std::string& path);

  // OK if an authority that is in the file now has signed the caller's certificate.
  absl::Status Check(const grpc::ServerContext& call) const;

 private:
  struct Version {
    std::string authorities;
    // Guarded by `mutex_`. Verifying takes longer than a small call does.
    mutable absl::flat_hash_set<std::string> verified_chains = {};
  };

  Reloader<std::string, Version> file_;
  std::shared_ptr<const Version> first_;
  mutable std::mutex mutex_;
};

}  // namespace tensorwire::rpc
