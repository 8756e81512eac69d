#include "client/src/transport/endpoint.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "core/address.h"
#include "core/status.h"

namespace tensorwire::client {
namespace {

// The first of these that is set, or nothing.
std::string Variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name)) return value;
  }
  return "";
}

}  // namespace

std::string Endpoint::Label() const {
  return name.empty() ? address : absl::StrFormat("%s (%s)", name, address);
}

DialTarget DialTargetOf(const Endpoint& endpoint) {
  const Address address = Address::Parse(endpoint.address).value();
  if (!address.unix_path.empty()) return {endpoint.address};
  // gRPC's lists of addresses have one family, so 127.0.0.1 is written as IPv6, which also works on
  // a host without IPv6. It comes last because gRPC reports only the last address's error, and it
  // is where a server listens by default.
  if (address.IsLocalhost()) {
    return {absl::StrFormat("ipv6:[::1]:%d,[::ffff:127.0.0.1]:%d", address.port, address.port),
            endpoint.address};
  }
  // Without the scheme, a host named like one ("dns", "xds") would be misread. A name that has been
  // resolved was not for a proxy, whatever no_proxy says of its addresses.
  return {"dns:///" + absl::StrReplaceAll(endpoint.address, {{"%", "%25"}}), endpoint.name,
          endpoint.name.empty() && !address.IsLocal()};
}

bool IsProxied(const std::string& host) {
  if (!Variable({"grpc_proxy", "https_proxy", "http_proxy"}).starts_with("http://")) return false;
  const std::string exempt = Variable({"no_grpc_proxy", "no_proxy"});
  const std::vector<std::string> suffixes = absl::StrSplit(exempt, ',', absl::SkipWhitespace());
  return std::ranges::none_of(suffixes, [&](const std::string& suffix) {
    return absl::EndsWithIgnoreCase(host, absl::StripAsciiWhitespace(suffix));
  });
}

absl::Status CheckLinkIsPrivate(const Endpoint& endpoint, const ClientOptions& options,
                                std::string_view secret) {
  if (options.tls || options.allow_cleartext_tokens ||
      Address::Parse(endpoint.address).value().IsLocal()) {
    return absl::OkStatus();
  }
  return InvalidArgument(
      "%s would cross the network to %s in the clear, so nothing was sent; use TLS (--tls, "
      "--tls-ca, ClientOptions::tls), or say that something else encrypts the link "
      "(--allow-cleartext-tokens, ClientOptions::allow_cleartext_tokens)",
      secret, endpoint.Label());
}

}  // namespace tensorwire::client
