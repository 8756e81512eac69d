#include "core/address.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <charconv>

#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include "core/status.h"

namespace tensorwire {

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  if (constexpr std::string_view kUnix = "unix:"; text.starts_with(kUnix)) {
    std::string_view path = text.substr(kUnix.size());
    if (path.starts_with("///")) path.remove_prefix(2);
    if (path.empty() || path.size() >= sizeof(sockaddr_un::sun_path)) {
      return InvalidArgument("the path of %s must have 1 to %d bytes", Quote(text),
                             sizeof(sockaddr_un::sun_path) - 1);
    }
    return Address{.unix_path = std::string(path)};
  }
  const std::size_t colon = text.rfind(':');
  const std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (colon != std::string_view::npos && !host.empty() &&
      (bracketed || host.find_first_of(":/, []") == std::string_view::npos)) {
    std::uint16_t port = 0;
    const char* const end = text.data() + text.size();
    const auto [rest, error] = std::from_chars(text.data() + colon + 1, end, port);
    if (error == std::errc() && rest == end)
      return Address{.host = std::string(host), .port = port};
  }
  return InvalidArgument("%s is not an address; write HOST:PORT, [IPV6]:PORT or unix:PATH",
                         Quote(text));
}

std::string Address::ToString() const {
  return unix_path.empty() ? absl::StrFormat("%s:%d", host, port) : "unix:" + unix_path;
}

bool Address::IsLocalhost() const {
  const absl::string_view name = absl::StripSuffix(host, ".");
  return absl::EqualsIgnoreCase(name, "localhost") || absl::EndsWithIgnoreCase(name, ".localhost");
}

bool Address::IsLocal() const {
  constexpr int kLoopbackNet = 127;
  if (!unix_path.empty() || IsLocalhost()) return true;
  if (in6_addr ip{}; host.starts_with('[') &&
                     inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &ip) == 1) {
    return IN6_IS_ADDR_LOOPBACK(&ip) ||
           (IN6_IS_ADDR_V4MAPPED(&ip) && ip.s6_addr[12] == kLoopbackNet);
  }
  in_addr ip{};
  return inet_pton(AF_INET, host.c_str(), &ip) == 1 && ntohl(ip.s_addr) >> 24 == kLoopbackNet;
}

}  // namespace tensorwire
