#include "server/rpc/auth/tokens.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <cstdlib>
#include <map>
#include <set>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include "access/secret_file.h"
#include "access/token_lines.h"
#include "core/memory.h"

namespace tensorwire::rpc {
namespace {

std::array<unsigned char, SHA256_DIGEST_LENGTH> DigestOf(absl::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  // SHA256 fails only for want of memory, and going on would make all tokens equal.
  if (SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data()) ==
      nullptr) {
    std::abort();
  }
  return digest;
}

absl::StatusOr<std::string> NameOn(const access::TokenLine& line) {
  constexpr std::size_t kLongest = 64;
  if (line.name.empty()) {
    const auto digest = DigestOf("tensorwire caller " + line.token);
    return "token-" + absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), 8});
  }
  if (line.name.size() > kLongest) {
    return InvalidArgument("line %d has a name of more than %d characters", line.number, kLongest);
  }
  if (line.token == "Bearer") {
    return InvalidArgument("line %d starts with 'Bearer'; give the token alone", line.number);
  }
  if (absl::ascii_isalpha(line.name.back()) && ParseBytes(line.name).ok()) {
    return InvalidArgument("line %d has a size where the name belongs; write TOKEN NAME QUOTA",
                           line.number);
  }
  return line.name;
}

absl::StatusOr<std::optional<std::size_t>> QuotaOn(const access::TokenLine& line) {
  if (line.quota.empty()) return std::nullopt;
  const absl::StatusOr<std::size_t> bytes = ParseBytes(line.quota);
  if (bytes.ok() && *bytes > 0) return *bytes;
  return InvalidArgument("line %d has a quota that is not a positive size, such as 512MiB or 2G",
                         line.number);
}

}  // namespace

absl::StatusOr<std::vector<Tokens::Holder>> Tokens::Parse(const std::string& text) {
  constexpr std::size_t kShortest = 8;
  constexpr std::size_t kShortestAdvised = 16;
  TW_ASSIGN_OR_RETURN(const std::vector<access::TokenLine> lines, access::SplitTokenLines(text));
  std::vector<Holder> holders;
  std::map<std::string, int> line_of_token;
  std::map<std::string, std::size_t> first_with_name;
  for (const access::TokenLine& line : lines) {
    TW_ASSIGN_OR_RETURN(const std::string name, NameOn(line));
    TW_ASSIGN_OR_RETURN(const std::optional<std::size_t> quota, QuotaOn(line));
    if (const auto [first, is_new] = line_of_token.emplace(line.token, line.number); !is_new) {
      return InvalidArgument("line %d repeats the token of line %d", line.number, first->second);
    }
    const std::size_t namesake = first_with_name.emplace(name, holders.size()).first->second;
    holders.push_back({DigestOf(line.token), name, quota});
    if (holders[namesake].quota != quota) {
      return InvalidArgument("line %d has the name of line %d, but another quota", line.number,
                             lines[namesake].number);
    }
  }
  for (const access::TokenLine& line : lines) {
    if (line_of_token.contains(line.name)) {
      return InvalidArgument("line %d has a token for a name, and names are logged", line.number);
    }
    if (line.token.size() < kShortest) {
      return InvalidArgument(
          "line %d has a token of under %d characters; a comment starts with '#'", line.number,
          kShortest);
    }
    if (line.token.size() >= kShortestAdvised) continue;
    server::Log(server::LogLevel::kWarning,
                absl::StrFormat("the token on line %d is short enough to guess; use %d or more "
                                "random characters",
                                line.number, kShortestAdvised));
  }
  return holders;
}

std::vector<Tokens::Holder> Tokens::StillIn(const std::vector<Holder>& holders,
                                            const std::string& text) {
  std::set<decltype(Holder::digest)> listed;
  for (const absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"))) {
    const std::vector<absl::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (!words.empty()) listed.insert(DigestOf(words.front()));
  }
  std::vector<Holder> kept = holders;
  std::erase_if(kept, [&](const Holder& holder) { return !listed.contains(holder.digest); });
  return kept;
}

absl::Status Tokens::Start(const std::string& path) {
  const auto parse = [path](const std::string& text) -> absl::StatusOr<std::vector<Holder>> {
    absl::StatusOr<std::vector<Holder>> holders = Parse(text);
    if (!holders.ok()) return Within(path, holders.status());
    if (holders->empty()) {
      server::Log(server::LogLevel::kWarning, path + " has no token, so every caller is refused");
    }
    return holders;
  };
  // An empty file is a mistake at start-up, and later the removal of the last token.
  const auto read = [path, has_started = false]() mutable {
    return access::ReadSecretFile(path, /*may_be_empty=*/std::exchange(has_started, true));
  };
  return holders_.Start("tokens", read, parse, &StillIn);
}

absl::Status Tokens::Authenticate(const grpc::ServerContext& call,
                                  engine::CallContext& context) const {
  constexpr absl::string_view kScheme = "Bearer ";
  const auto found = call.client_metadata().find("authorization");
  if (found == call.client_metadata().end()) {
    return absl::UnauthenticatedError("this server needs a token, and the call has none");
  }
  const absl::string_view header(found->second.data(), found->second.size());
  if (!absl::StartsWithIgnoreCase(header, kScheme)) {
    return absl::UnauthenticatedError("the authorization header is not 'Bearer TOKEN'");
  }
  const auto digest = DigestOf(absl::StripAsciiWhitespace(header.substr(kScheme.size())));
  const auto holders = holders_.Get();
  const Holder* match = nullptr;
  for (const Holder& holder : *holders) {
    if (CRYPTO_memcmp(holder.digest.data(), digest.data(), digest.size()) == 0) match = &holder;
  }
  if (match == nullptr) {
    return absl::UnauthenticatedError("the token is wrong, or has been withdrawn");
  }
  context.caller = match->name;
  context.memory_quota = match->quota;
  return absl::OkStatus();
}

}  // namespace tensorwire::rpc
