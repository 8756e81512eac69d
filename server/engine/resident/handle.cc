#include "server/engine/resident/handle.h"

#include <openssl/crypto.h>
#include <unistd.h>

#include <array>
#include <random>
#include <vector>

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

namespace tensorwire::engine {
namespace {

constexpr std::size_t kInstanceDigits = 16;
constexpr std::size_t kSecretDigits = 32;

}  // namespace

std::optional<Handle> Handle::Parse(const std::string& text) {
  const std::vector<absl::string_view> parts = absl::StrSplit(text, absl::MaxSplits('-', 2));
  std::uint64_t serial = 0;
  if (parts.size() != 3 || parts[0].size() != kInstanceDigits ||
      parts[0].find_first_not_of("0123456789abcdef") != std::string::npos ||
      !absl::SimpleAtoi(parts[1], &serial) || parts[2].size() != kSecretDigits) {
    return std::nullopt;
  }
  return Handle{parts[0], serial, parts[2]};
}

std::string Handle::ToString() const { return absl::StrCat(instance, "-", serial, "-", secret); }

std::string NewInstanceId() {
  std::random_device random;
  return absl::StrFormat("%08x%08x", random(), random());
}

absl::StatusOr<std::string> NewSecret() {
  std::array<char, kSecretDigits / 2> bytes{};
  if (getentropy(bytes.data(), bytes.size()) != 0) {
    return absl::InternalError("the system gave no random bytes for a handle");
  }
  return absl::BytesToHexString({bytes.data(), bytes.size()});
}

bool SameSecret(absl::string_view a, absl::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace tensorwire::engine
