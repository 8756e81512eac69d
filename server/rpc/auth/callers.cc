#include "server/rpc/auth/callers.h"

#include <openssl/crypto.h>

#include <utility>

#include "access/user_secret.h"
#include "core/metadata.h"
#include "core/status.h"

namespace tensorwire::rpc {

absl::Status Callers::Start(const Options& options, std::string instance_id) {
  instance_id_ = std::move(instance_id);
  if (!options.tls_client_ca.empty())
    TW_RETURN_IF_ERROR(authorities_.emplace().Start(options.tls_client_ca));
  if (options.token_file.empty()) return absl::OkStatus();
  return Within("--token-file", tokens_.emplace().Start(options.token_file));
}

absl::Status Callers::Authenticate(const grpc::ServerContext& call,
                                   engine::CallContext& context) const {
  constexpr std::size_t kShortestMaker = 16;
  constexpr std::size_t kLongestMaker = 128;
  if (authorities_) TW_RETURN_IF_ERROR(authorities_->Check(call));
  if (tokens_) TW_RETURN_IF_ERROR(tokens_->Authenticate(call, context));
  for (const auto& [key, value] : call.client_metadata()) {
    const std::string_view text(value.data(), value.size());
    if (key == kMakerKey) {
      if (text.size() < kShortestMaker || text.size() > kLongestMaker) {
        return InvalidArgument("%s has %d characters, and needs %d to %d", kMakerKey, text.size(),
                               kShortestMaker, kLongestMaker);
      }
      context.maker = text;
    } else if (key == kOwnerKey) {
      TW_RETURN_IF_ERROR(CheckOwnerProof(text));
      context.is_server_owner = true;
    }
  }
  return absl::OkStatus();
}

// The secret is read only now, so a server that nobody asks touches no file.
absl::Status Callers::CheckOwnerProof(std::string_view proof) const {
  if (const absl::StatusOr<std::string> secret = access::UserSecret(); secret.ok()) {
    const std::string right = access::OwnerProof(*secret, instance_id_);
    if (proof.size() == right.size() &&
        CRYPTO_memcmp(proof.data(), right.data(), right.size()) == 0)
      return absl::OkStatus();
  }
  return absl::PermissionDeniedError(
      "only the server's owner may do this; run the command as the server's user, on its machine "
      "or "
      "in its container");
}

}  // namespace tensorwire::rpc
