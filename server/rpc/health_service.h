#pragma once

#include <memory>
#include <stop_token>

#include <grpcpp/impl/service_type.h>

#include "server/rpc/drivers.h"

namespace tensorwire::rpc {

// grpc.health.v1.Health, for "" and for the tensor service.
//
// gRPC has one built in, but it uses the callback API, whose threads then take turns at reading the
// sockets and hand our calls over: a thread hop for every small call, and a server that is never
// idle.
class HealthService {
 public:
  HealthService();
  ~HealthService();

  grpc::Service& service();
  void Serve(const Site& site);

  // Reports NOT_SERVING from now on, and ends the watches.
  void StopServing() { stopping_.request_stop(); }

 private:
  class Generated;

  Task<absl::StatusOr<grpc::ByteBuffer>> Check(grpc::ByteBuffer& message) const;
  Detached ServeWatch(Site site);

  const std::unique_ptr<Generated> generated_;
  UnaryMethod check_;
  std::stop_source stopping_;
};

}  // namespace tensorwire::rpc
