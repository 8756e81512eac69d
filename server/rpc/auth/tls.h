#pragma once

#include <memory>

#include <absl/status/statusor.h>
#include <grpcpp/security/server_credentials.h>

#include "access/pem.h"

namespace tensorwire::rpc {

// Each new connection gets the last good contents of the files. With `paths.authorities`, clients
// need a certificate. Keep the result for as long as the server that listens with it.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> NewTlsCredentials(
    const access::PemSet& paths);

}  // namespace tensorwire::rpc
