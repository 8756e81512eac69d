#include "client/src/transport/credentials.h"

#include <filesystem>
#include <utility>
#include <vector>

#include "access/secret_file.h"
#include "access/token_lines.h"
#include "client/src/transport/grpc_wording.h"
#include "core/status.h"

namespace tensorwire::client {
namespace {

constexpr std::chrono::seconds kRereadPeriod{1};

bool MayBeHalfWritten(const std::string& path) {
  std::error_code missing;
  const std::filesystem::file_time_type written = std::filesystem::last_write_time(path, missing);
  return !missing && std::chrono::abs(std::chrono::file_clock::now() - written) < kRereadPeriod;
}

}  // namespace

Credentials::Credentials(const ClientOptions& options)
    : tls_(options.tls), token_(options.token), token_file_(options.token_file) {
  Current first{grpc::InsecureChannelCredentials(), ""};
  status_ = LoadToken(first);
  status_.Update(LoadTls(first));
  current_ = std::make_shared<const Current>(std::move(first));
  if (!tls_ && token_file_.empty()) fixed_ = current_;
}

absl::Status Credentials::LoadToken(Current& next) const {
  if (!token_.empty()) {
    if (!token_file_.empty()) return InvalidArgument("give a token or a token file, not both");
    if (!access::IsToken(token_)) {
      return InvalidArgument(
          "the token has a space, a line end or something else that is not visible ASCII");
    }
    next.authorization = "Bearer " + token_;
  }
  if (token_file_.empty()) return absl::OkStatus();
  TW_ASSIGN_OR_RETURN(const std::string text, access::ReadSecretFile(token_file_));
  const absl::StatusOr<std::vector<access::TokenLine>> lines = access::SplitTokenLines(text);
  if (!lines.ok()) return Within(token_file_, lines.status());
  if (lines->size() != 1) {
    return InvalidArgument("%s has %d tokens, and a client's file must have one", token_file_,
                           lines->size());
  }
  next.authorization = "Bearer " + lines->front().token;
  return absl::OkStatus();
}

void Credentials::ReloadToken(Current& next) const {
  const absl::Status loaded = LoadToken(next);
  if (!loaded.ok() && MayBeHalfWritten(token_file_)) return;
  if (!loaded.ok()) next.authorization.clear();
  next.token_fault = loaded;
}

absl::Status Credentials::LoadTls(Current& next) {
  if (!tls_) return absl::OkStatus();
  if (tls_->cert_file.empty() != tls_->key_file.empty()) {
    return InvalidArgument("a client certificate and its key must be given together");
  }
  const access::PemSet paths{tls_->cert_file, tls_->key_file, tls_->ca_file};
  TW_ASSIGN_OR_RETURN(const access::PemSet texts, access::ReadPemSet(paths));
  if (texts == texts_) return absl::OkStatus();
  TW_RETURN_IF_ERROR(access::CheckPemSet(paths, texts));
  next.channel = grpc::SslCredentials({.pem_root_certs = texts.authorities,
                                       .pem_private_key = texts.key,
                                       .pem_cert_chain = texts.chain});
  texts_ = texts;
  return absl::OkStatus();
}

std::shared_ptr<const Credentials::Current> Credentials::Get() {
  if (fixed_ != nullptr) return fixed_;
  const MutexLock lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  if (now - last_read_ < kRereadPeriod && current_->token_fault.ok()) return current_;
  last_read_ = now;
  Current next = *current_;
  ReloadToken(next);
  LoadTls(next).IgnoreError();
  current_ = std::make_shared<const Current>(std::move(next));
  return current_;
}

// A server that has taken a call needs nothing that the client lacks, but a client certificate can
// expire or lose its authority at any time.
const char* Credentials::WhyItHungUp(bool was_reached) const {
  if (tls_ && !tls_->cert_file.empty()) {
    return "the server hung up, as one does that is full (--max-connections), or that does not "
           "trust the client certificate";
  }
  if (was_reached) return "the server hung up, as one does that is full (--max-connections)";
  return tls_ ? "the server hung up, as one does that is full (--max-connections), or that needs "
                "a client certificate (--tls-cert)"
              : "the server hung up, as one does that is full (--max-connections), or that needs "
                "TLS (--tls, --tls-ca)";
}

// Null if there is nothing to add.
const char* Credentials::LikelyCause(const absl::Status& failure, bool was_reached) const {
  if (absl::IsUnauthenticated(failure)) {
    return token_.empty() && token_file_.empty() ? "no token was given (--token-file)" : nullptr;
  }
  if (ReasonOf(failure)) return nullptr;
  switch (ConnectFailureOf(failure)) {
    case ConnectFailure::kHungUp:
      return WhyItHungUp(was_reached);
    case ConnectFailure::kWrongName:
      return "the server's certificate is for another name (--tls-server-name)";
    case ConnectFailure::kNotTls:
      return "the server does not use TLS";
    case ConnectFailure::kUntrusted:
      return "the server's certificate has expired or is not from a trusted authority (--tls-ca)";
    case ConnectFailure::kHandshakeFailed:
      if (!tls_) return nullptr;
      return "the TLS handshake failed: the server's certificate has expired or is not from a "
             "trusted authority (--tls-ca), or the server does not use TLS, or it is full "
             "(--max-connections)";
    case ConnectFailure::kOther:
      break;
  }
  return nullptr;
}

absl::Status Credentials::Diagnose(const absl::Status& failure, bool was_reached) {
  if (const absl::Status fault = Get()->token_fault;
      absl::IsUnauthenticated(failure) && !fault.ok()) {
    return Within(absl::StrFormat("no token was sent (%s)", fault.message()), failure);
  }
  const char* const cause = LikelyCause(failure, was_reached);
  return cause != nullptr ? Within(cause, failure) : failure;
}

}  // namespace tensorwire::client
