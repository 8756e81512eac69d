#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <grpcpp/server_context.h>

#include "server/engine/call_context.h"
#include "server/rpc/auth/reloader.h"

namespace tensorwire::rpc {

// The bearer tokens of a file that may change. Thread-safe, once started.
class Tokens {
 public:
  absl::Status Start(const std::string& path);

  // Fills in the caller's name and quota.
  absl::Status Authenticate(const grpc::ServerContext& call, engine::CallContext& context) const;

 private:
  struct Holder {
    std::array<unsigned char, 32> digest;  // Of the token, so that all have one length.
    std::string name;
    std::optional<std::size_t> quota;
  };

  static absl::StatusOr<std::vector<Holder>> Parse(const std::string& text);
  // For a file with a mistake in it: nobody gains a token, and whoever has lost one is refused.
  static std::vector<Holder> StillIn(const std::vector<Holder>& holders, const std::string& text);

  Reloader<std::string, std::vector<Holder>> holders_;
};

}  // namespace tensorwire::rpc
