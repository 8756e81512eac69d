// One address that a client dials, and the rules for reaching it.

#pragma once

#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "tensorwire/client.h"

namespace tensorwire::client {

struct Endpoint {
  // As messages name it.
  std::string Label() const;

  std::string address;    // One that Address::Parse accepts.
  std::string name = {};  // The HOST:PORT that it was resolved from, if any.
};

// What gRPC is told, to dial an endpoint.
struct DialTarget {
  std::string uri;
  std::string authority = {};  // The name to expect in a certificate, unless the URI gives it.
  bool may_use_proxy = false;
};
DialTarget DialTargetOf(const Endpoint& endpoint);

// Whether gRPC would hand the name to an HTTP proxy, by the variables that it reads.
bool IsProxied(const std::string& host);

// Not OK if `secret`, such as "a token", would cross a network in the clear.
absl::Status CheckLinkIsPrivate(const Endpoint& endpoint, const ClientOptions& options,
                                std::string_view secret);

}  // namespace tensorwire::client
