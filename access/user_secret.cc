#include "access/user_secret.h"

#include <fcntl.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "core/private_folder.h"
#include "core/status.h"

namespace tensorwire::access {
namespace {

constexpr std::size_t kSecretBytes = 32;
constexpr ssize_t kSecretDigits = 2 * kSecretBytes;
constexpr char kSecretName[] = "secret";

// The file is written under another name and then linked, so that processes which start together
// all read the whole of one secret.
absl::Status MakeSecretFile(const PrivateFolder& folder) {
  TW_ASSIGN_OR_RETURN(const std::string secret, RandomSecret());
  TW_ASSIGN_OR_RETURN(const std::string draft, RandomSecret());
  TW_ASSIGN_OR_RETURN(const Descriptor file, folder.CreateFile(draft, secret));
  const int inside = folder.descriptor();
  const absl::Cleanup remover = [&] { unlinkat(inside, draft.c_str(), 0); };
  if (fsync(file.get()) != 0 ||
      (linkat(inside, draft.c_str(), inside, kSecretName, 0) != 0 && errno != EEXIST)) {
    return LastFileError();
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> SecretIn(const std::filesystem::path& path) {
  TW_ASSIGN_OR_RETURN(const PrivateFolder folder,
                      PrivateFolder::Open(path, PrivateFolder::Forbid::kEverything));
  if (faccessat(folder.descriptor(), kSecretName, F_OK, 0) != 0) {
    TW_RETURN_IF_ERROR(MakeSecretFile(folder));
  }
  TW_ASSIGN_OR_RETURN(const Descriptor file, folder.OpenFile(kSecretName));
  std::string secret(kSecretDigits, '\0');
  if (read(file.get(), secret.data(), secret.size()) != kSecretDigits) {
    return absl::FailedPreconditionError("its secret is damaged");
  }
  return secret;
}

std::string Hmac(std::string_view key, std::string_view text) {
  std::array<char, SHA256_DIGEST_LENGTH> digest{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(),
           reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr) {
    std::abort();  // A digest of zeros would be a proof that anyone can make.
  }
  return absl::BytesToHexString({digest.data(), digest.size()});
}

}  // namespace

absl::StatusOr<std::string> RandomSecret() {
  std::array<char, kSecretBytes> bytes{};
  if (getentropy(bytes.data(), bytes.size()) != 0) {
    return Within("cannot make a random secret", LastFileError());
  }
  return absl::BytesToHexString({bytes.data(), bytes.size()});
}

absl::StatusOr<std::string> UserSecret() {
  std::vector<std::filesystem::path> folders;
  const std::filesystem::path state = XdgFolder("XDG_STATE_HOME", ".local/state");
  if (!state.empty()) folders.push_back(state / "tensorwire");
  // $TMPDIR is not asked, since it differs between one user's logins and jobs.
  for (const char* shared : {"/tmp", "/dev/shm"}) {
    folders.emplace_back(absl::StrCat(shared, "/tensorwire-", geteuid()));
  }
  return SecretInFirstOf(folders);
}

absl::StatusOr<std::string> SecretInFirstOf(std::span<const std::filesystem::path> folders) {
  std::vector<std::string> faults;
  for (const std::filesystem::path& folder : folders) {
    absl::StatusOr<std::string> secret = SecretIn(folder);
    if (secret.ok()) return secret;
    faults.push_back(absl::StrCat(folder.string(), ": ", secret.status().message()));
  }
  return absl::FailedPreconditionError(absl::StrCat("no folder can keep this user's secret (",
                                                    absl::StrJoin(faults, "; "),
                                                    "); set XDG_STATE_HOME to one that can"));
}

std::string OwnerProof(std::string_view user_secret, std::string_view instance_id) {
  return Hmac(user_secret, "tensorwire-owner " + std::string(instance_id));
}

std::string MakerSecret(std::string_view user_secret) {
  return Hmac(user_secret, "tensorwire-maker");
}

}  // namespace tensorwire::access
