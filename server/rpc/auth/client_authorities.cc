#include "server/rpc/auth/client_authorities.h"

#include <grpc/grpc_security_constants.h>

#include "access/pem.h"
#include "access/secret_file.h"
#include "core/status.h"

namespace tensorwire::rpc {
namespace {

// The caller's certificate, then any that it sent with it.
std::string ChainOf(const grpc::ServerContext& call) {
  const std::shared_ptr<const grpc::AuthContext> peer = call.auth_context();
  std::string chain;
  for (const char* name :
       {GRPC_X509_PEM_CERT_PROPERTY_NAME, GRPC_X509_PEM_CERT_CHAIN_PROPERTY_NAME}) {
    for (const grpc::string_ref& text : peer->FindPropertyValues(name))
      chain.append(text.data(), text.size());
  }
  return chain;
}

}  // namespace

absl::Status ClientAuthorities::Start(const std::string& path) {
  TW_RETURN_IF_ERROR(file_.Start(
      "clients' authorities", [path] { return access::ReadSecretFile(path); },
      [](const std::string& text) { return Version{text}; },
      [](const Version& /*last*/, const std::string& text) { return Version{text}; }));
  first_ = file_.Get();
  return absl::OkStatus();
}

absl::Status ClientAuthorities::Check(const grpc::ServerContext& call) const {
  constexpr std::size_t kMostRemembered = 4096;
  const std::shared_ptr<const Version> version = file_.Get();
  if (version == first_) return absl::OkStatus();  // The handshake has checked it.
  std::string chain = ChainOf(call);
  VerifiedChains& verified = *version->verified;
  MutexLock lock(verified.mutex);
  if (verified.chains.contains(chain)) return absl::OkStatus();
  lock.unlock();
  if (!access::IsTrusted(chain, version->authorities)) {
    return absl::UnauthenticatedError(
        "the client's certificate has expired, or its authority has been withdrawn");
  }
  lock.lock();
  if (verified.chains.size() == kMostRemembered) verified.chains.clear();
  verified.chains.insert(std::move(chain));
  return absl::OkStatus();
}

}  // namespace tensorwire::rpc
