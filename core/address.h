#pragma once

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace tensorwire {

// Where a server is: "HOST:PORT", "[IPV6]:PORT" or "unix:PATH".
struct Address {
  static absl::StatusOr<Address> Parse(std::string_view text);

  std::string ToString() const;
  // Whether the host is `localhost` or a name under it, which mean loopback with no lookup (RFC
  // 6761).
  bool IsLocalhost() const;
  // Whether only this machine can reach it.
  bool IsLocal() const;

  std::string unix_path = {};  // If it is not empty, the rest means nothing.
  std::string host = {};       // With its brackets, if it is IPv6.
  int port = 0;
};

}  // namespace tensorwire
