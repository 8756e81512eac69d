#include "server/rpc/auth/tls.h"

#include <type_traits>

#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif

#include "core/mutex.h"
#include "server/rpc/auth/reloader.h"

namespace tensorwire::rpc {
namespace {

// gRPC's own file watcher takes a damaged certificate and then fails every handshake. Its C API can
// ask before each handshake instead, and this class brings that to C++. It is a template because
// the base is abstract in older releases, and takes an argument in newer ones.
template <class Base>
class FetchingCredentials final : public Base {
 public:
  FetchingCredentials()
    requires std::is_abstract_v<Base>
  = default;
  FetchingCredentials()
    requires(!std::is_abstract_v<Base>)
      : Base(nullptr) {}

  absl::Status Start(const access::PemSet& paths) {
    const auto check = [paths](const access::PemSet& texts) -> absl::StatusOr<access::PemSet> {
      TW_RETURN_IF_ERROR(access::CheckPemSet(paths, texts));
      return texts;
    };
    return files_.Start("certificates", [paths] { return access::ReadPemSet(paths); }, check);
  }

  // The server sets none: it checks tokens itself.
  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    const auto clients = files_.Get()->authorities.empty()
                             ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                             : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
    grpc_server_credentials* const credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(clients, Fetch, this));
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  static grpc_ssl_certificate_config_reload_status Fetch(
      void* data, grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<FetchingCredentials*>(data);
    const MutexLock lock(self.mutex_);
    const std::shared_ptr<const access::PemSet> texts = self.files_.Get();
    if (texts == self.in_use_) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    self.in_use_ = texts;
    const grpc_ssl_pem_key_cert_pair pair = {texts->key.c_str(), texts->chain.c_str()};
    // gRPC insists on authorities, even when it asks for no certificate to check against them.
    const std::string& authorities = texts->authorities.empty() ? texts->chain : texts->authorities;
    *config = grpc_ssl_server_certificate_config_create(authorities.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  Reloader<access::PemSet, access::PemSet> files_;
  Mutex mutex_;
  std::shared_ptr<const access::PemSet> in_use_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> NewTlsCredentials(
    const access::PemSet& paths) {
  const auto credentials = std::make_shared<FetchingCredentials<grpc::ServerCredentials>>();
  TW_RETURN_IF_ERROR(credentials->Start(paths));
  return std::shared_ptr<grpc::ServerCredentials>(credentials);
}

}  // namespace tensorwire::rpc
