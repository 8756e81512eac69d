// From the addresses and names that a client was given to the addresses that it dials.

#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include <absl/status/statusor.h>

#include "client/src/transport/call_context.h"
#include "client/src/transport/endpoint.h"
#include "core/address.h"
#include "tensorwire/client.h"

namespace tensorwire::client {

// One address or more, with commas and perhaps white space between them.
absl::StatusOr<std::vector<Address>> ParseServers(const std::string& text);

struct UnresolvedName {
  std::string address;
  absl::Status failure;
};

// If there are names, a thread looks them all up from the first Await on: every
// `ClientOptions::resolve_period`, and sooner if asked. These rounds count from 1. A name whose
// lookup fails keeps the addresses that it had. Thread-safe.
class NameResolver {
 public:
  struct Resolution {
    std::uint64_t round = 0;
    std::vector<Endpoint> endpoints = {};         // No two have the same address.
    std::vector<UnresolvedName> unresolved = {};  // The names that have never had an address.
  };

  NameResolver(const std::vector<Address>& addresses, const ClientOptions& options);
  ~NameResolver();

  // If not, the listing never changes, and its round stays 0.
  bool has_names() const;
  std::uint64_t rounds_begun() const;
  std::uint64_t rounds_ended() const;
  Resolution Read() const;

  // Asks for a round soon, since a replica has gone.
  void RequestRefresh();
  // Has that round begin at once, and waits for its end, `until`, or the end of the call.
  Task<absl::Status> Await(std::uint64_t round, Clock::time_point until,
                           const CallContext& context);

 private:
  struct State;

  // Nothing can interrupt a lookup, so the thread shares this and may outlive the resolver.
  const std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace tensorwire::client
