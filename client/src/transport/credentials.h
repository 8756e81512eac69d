#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include <absl/status/status.h>
#include <grpcpp/security/credentials.h>

#include "access/pem.h"
#include "core/mutex.h"
#include "tensorwire/client.h"

namespace tensorwire::client {

// What a client shows a server, kept up with the files that it came from. Thread-safe.
class Credentials {
 public:
  struct Current {
    std::shared_ptr<grpc::ChannelCredentials> channel;  // Another object once the files change.
    std::string authorization;                          // The header, or empty for none.
    absl::Status token_fault = {};                      // Why the token file gives none.
  };

  explicit Credentials(const ClientOptions& options);

  // Of the options, and of the files as they were at first.
  const absl::Status& status() const { return status_; }

  // Looks at the files again if it has not for a while. Bad certificates leave the last good ones
  // in use. A token that is no longer in its file is no longer sent.
  std::shared_ptr<const Current> Get();

  // Adds the likely cause to a failure to connect or to authenticate. `was_reached` says that the
  // server has taken a call from this client before.
  absl::Status Diagnose(const absl::Status& failure, bool was_reached);

 private:
  absl::Status LoadToken(Current& next) const;
  void ReloadToken(Current& next) const;
  absl::Status LoadTls(Current& next) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  const char* LikelyCause(const absl::Status& failure, bool was_reached) const;
  const char* WhyItHungUp(bool was_reached) const;

  const std::optional<TlsOptions> tls_;
  const std::string token_;
  const std::string token_file_;
  absl::Status status_;
  // Set if there are no files to follow, so that Get need not take the lock.
  std::shared_ptr<const Current> fixed_;

  Mutex mutex_;
  std::chrono::steady_clock::time_point last_read_ ABSL_GUARDED_BY(mutex_) =
      std::chrono::steady_clock::now();
  std::optional<access::PemSet> texts_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const Current> current_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorwire::client
