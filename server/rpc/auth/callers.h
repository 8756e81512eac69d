#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <absl/status/status.h>
#include <grpcpp/server_context.h>

#include "server/engine/call_context.h"
#include "server/rpc/auth/client_authorities.h"
#include "server/rpc/auth/tokens.h"
#include "server/rpc/server.h"

namespace tensorwire::rpc {

// Works out who is calling, from a call's certificate and metadata. Thread-safe, once started.
class Callers {
 public:
  absl::Status Start(const Options& options, std::string instance_id);

  // For ServerState::authenticate.
  absl::Status Authenticate(const grpc::ServerContext& call, engine::CallContext& context) const;

 private:
  absl::Status CheckOwnerProof(std::string_view proof) const;

  std::optional<Tokens> tokens_;
  std::optional<ClientAuthorities> authorities_;
  std::string instance_id_;
};

}  // namespace tensorwire::rpc
