#pragma once

#include <memory>
#include <string>

#include "client/src/leases.h"
#include "client/src/refusal.h"
#include "client/src/transport.h"

namespace tensorwire::client {

// The server, as calls see it. Thread-safe. It outlives its calls.
struct Peer {
  Peer(const std::string& server, const ClientOptions& options)
      : transport(server, options), leases(std::make_shared<LeaseKeeper>(server, options)) {}

  // For a call that needs the server's memory. If tensors that were let go of just before it may
  // have been in its way, it is sent again once they are gone.
  Task<absl::StatusOr<grpc::ByteBuffer>> CallForMemory(const char* method,
                                                       const grpc::ByteBuffer& request,
                                                       Repeat repeat, Traffic traffic,
                                                       const Scope& scope) {
    const bool releasing = leases->IsReleasing();
    absl::StatusOr<grpc::ByteBuffer> response =
        co_await transport.Call(method, request, traffic, scope, repeat);
    const bool no_room =
        absl::IsResourceExhausted(response.status()) && !WasShed(response.status());
    if (!releasing || !no_room) co_return response;
    co_await leases->AwaitReleases(*scope.queue);
    co_return co_await transport.Call(method, request, traffic, scope, repeat);
  }

  Transport transport;
  const std::shared_ptr<LeaseKeeper> leases;
};

}  // namespace tensorwire::client
