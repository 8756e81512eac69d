#include "access/user_secret.h"

#include <fcntl.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "core/status.h"

namespace tensorwire::access {
namespace {

constexpr std::size_t kSecretBytes = 32;
constexpr ssize_t kSecretDigits = 2 * kSecretBytes;
constexpr char kSecretName[] = "secret";

absl::Status LastSystemError() {
  return absl::FailedPreconditionError(std::generic_category().message(errno));
}

bool IsPrivate(int descriptor) {
  struct stat about{};
  return fstat(descriptor, &about) == 0 && about.st_uid == geteuid() &&
         (about.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

// Makes the folder and any missing above it. A failure shows when the folder is opened.
void MakePrivateFolders(const std::filesystem::path& folder) {
  std::filesystem::path partial;
  for (const std::filesystem::path& part : folder) mkdir((partial /= part).c_str(), S_IRWXU);
}

// The file is written under another name and then linked, so that processes which start together
// all read the whole of one secret.
absl::Status MakeSecretFile(int folder) {
  TW_ASSIGN_OR_RETURN(const std::string secret, RandomSecret());
  TW_ASSIGN_OR_RETURN(const std::string draft, RandomSecret());
  const int file =
      openat(folder, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return LastSystemError();
  const absl::Cleanup remover = [&] {
    close(file);
    unlinkat(folder, draft.c_str(), 0);
  };
  if (write(file, secret.data(), secret.size()) != kSecretDigits || fsync(file) != 0 ||
      (linkat(folder, draft.c_str(), folder, kSecretName, 0) != 0 && errno != EEXIST)) {
    return LastSystemError();
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> SecretIn(const std::filesystem::path& path) {
  MakePrivateFolders(path);
  const int folder = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (folder < 0) return LastSystemError();
  const absl::Cleanup folder_closer = [folder] { close(folder); };
  if (!IsPrivate(folder)) return absl::FailedPreconditionError("it is not this user's alone");

  if (faccessat(folder, kSecretName, F_OK, 0) != 0) TW_RETURN_IF_ERROR(MakeSecretFile(folder));
  const int file = openat(folder, kSecretName, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return LastSystemError();
  const absl::Cleanup file_closer = [file] { close(file); };
  if (!IsPrivate(file)) return absl::FailedPreconditionError("its secret is not this user's alone");
  std::string secret(kSecretDigits, '\0');
  if (read(file, secret.data(), secret.size()) != kSecretDigits) {
    return absl::FailedPreconditionError("its secret is damaged");
  }
  return secret;
}

// The XDG state folder, unless there is none or it would lie in another user's home, as under sudo.
std::filesystem::path StateFolder() {
  if (const char* state = std::getenv("XDG_STATE_HOME"); state != nullptr && *state == '/') {
    return state;
  }
  const char* const home = std::getenv("HOME");
  struct stat about{};
  if (home == nullptr || *home != '/' || stat(home, &about) != 0 || about.st_uid != geteuid()) {
    return {};
  }
  return std::filesystem::path(home) / ".local/state";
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
    return Within("cannot make a random secret", LastSystemError());
  }
  return absl::BytesToHexString({bytes.data(), bytes.size()});
}

absl::StatusOr<std::string> UserSecret() {
  std::vector<std::filesystem::path> folders;
  if (const auto state = StateFolder(); !state.empty()) folders.push_back(state / "tensorwire");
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
