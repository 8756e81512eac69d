#pragma once

#include <memory>
#include <string>

#include <absl/container/flat_hash_set.h>
#include <absl/status/status.h>
#include <grpcpp/server_context.h>

#include "core/mutex.h"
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
  // These are remembered because verifying takes longer than a small call does.
  struct VerifiedChains {
    Mutex mutex;
    absl::flat_hash_set<std::string> chains ABSL_GUARDED_BY(mutex);
  };

  struct Version {
    std::string authorities;
    std::shared_ptr<VerifiedChains> verified = std::make_shared<VerifiedChains>();
  };

  Reloader<std::string, Version> file_;
  std::shared_ptr<const Version> first_;
};

}  // namespace tensorwire::rpc
