#include "access/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <memory>
#include <vector>

#include <absl/cleanup/cleanup.h>

#include "access/secret_file.h"
#include "core/status.h"

namespace tensorwire::access {
namespace {

template <class T, auto Free>
using Owned = std::unique_ptr<T, decltype([](T* object) { Free(object); })>;
using Certificate = Owned<X509, X509_free>;
using Reader = Owned<BIO, BIO_free>;

Reader ReaderOf(const std::string& text) {
  return Reader(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
}

// Supplies no passphrase. Without this callback, OpenSSL would ask for one at the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

absl::StatusOr<std::vector<Certificate>> ParseCertificates(const std::string& path,
                                                           const std::string& text) {
  const Reader reader = ReaderOf(text);
  std::vector<Certificate> all;
  while (X509* next = PEM_read_bio_X509_AUX(reader.get(), nullptr, NoPassphrase, nullptr)) {
    all.emplace_back(next);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return InvalidArgument("certificate %d of %s is damaged or cut short", all.size() + 1, path);
  }
  if (all.empty()) return InvalidArgument("%s has no certificate in PEM form", path);
  return all;
}

std::vector<Certificate> IntactCertificates(const std::string& text) {
  constexpr std::string_view kStart = "-----BEGIN ";
  std::vector<Certificate> all;
  for (std::size_t at = text.find(kStart); at != std::string::npos;) {
    const std::size_t next = text.find(kStart, at + 1);
    const std::string block = text.substr(at, next - at);
    if (X509* one = PEM_read_bio_X509_AUX(ReaderOf(block).get(), nullptr, NoPassphrase, nullptr))
      all.emplace_back(one);
    at = next;
  }
  return all;
}

void FreeStack(STACK_OF(X509) * stack) { sk_X509_free(stack); }

absl::Status CheckIdentity(const PemSet& paths, const PemSet& texts) {
  TW_ASSIGN_OR_RETURN(const auto chain, ParseCertificates(paths.chain, texts.chain));
  const Owned<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(ReaderOf(texts.key).get(), nullptr, NoPassphrase, nullptr));
  if (key == nullptr) {
    return InvalidArgument("%s has no private key in PEM form without a passphrase", paths.key);
  }
  if (X509_check_private_key(chain.front().get(), key.get()) != 1) {
    return InvalidArgument("%s is not the key of the first certificate in %s", paths.key,
                           paths.chain);
  }
  // This is where a key that is too short for the system's policy fails.
  const Owned<SSL_CTX, SSL_CTX_free> trial(SSL_CTX_new(TLS_method()));
  if (trial != nullptr && SSL_CTX_use_certificate(trial.get(), chain.front().get()) == 1) {
    return absl::OkStatus();
  }
  const char* const why = ERR_reason_error_string(ERR_peek_last_error());
  return InvalidArgument("OpenSSL refuses %s: %s", paths.chain, why != nullptr ? why : "unknown");
}

}  // namespace

absl::StatusOr<PemSet> ReadPemSet(const PemSet& paths) {
  PemSet texts;
  for (const auto part : {&PemSet::chain, &PemSet::key, &PemSet::authorities}) {
    if ((paths.*part).empty()) continue;
    TW_ASSIGN_OR_RETURN(texts.*part, ReadSecretFile(paths.*part));
  }
  return texts;
}

absl::Status CheckPemSet(const PemSet& paths, const PemSet& texts) {
  // Clears this thread's queue of OpenSSL errors, or gRPC would take them for its own.
  const absl::Cleanup forget_errors = [] { ERR_clear_error(); };
  if (!paths.chain.empty()) TW_RETURN_IF_ERROR(CheckIdentity(paths, texts));
  if (paths.authorities.empty()) return absl::OkStatus();
  return ParseCertificates(paths.authorities, texts.authorities).status();
}

bool IsTrusted(const std::string& chain, const std::string& authorities) {
  const absl::Cleanup forget_errors = [] { ERR_clear_error(); };
  const std::vector<Certificate> shown = IntactCertificates(chain);
  const Owned<X509_STORE, X509_STORE_free> store(X509_STORE_new());
  const Owned<STACK_OF(X509), FreeStack> untrusted(sk_X509_new_null());
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> check(X509_STORE_CTX_new());
  if (shown.empty() || store == nullptr || untrusted == nullptr || check == nullptr) return false;
  for (const Certificate& one : IntactCertificates(authorities))
    X509_STORE_add_cert(store.get(), one.get());
  for (const Certificate& one : shown) sk_X509_push(untrusted.get(), one.get());
  return X509_STORE_CTX_init(check.get(), store.get(), shown[0].get(), untrusted.get()) == 1 &&
         X509_verify_cert(check.get()) == 1;
}

}  // namespace tensorwire::access
