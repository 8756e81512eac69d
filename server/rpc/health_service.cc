#include "server/rpc/health_service.h"

#include <chrono>

#include <grpc/health/v1/health.grpc.pb.h>
#include <grpcpp/alarm.h>

#include "core/status.h"
#include "core/wire/codec.h"

namespace tensorwire::rpc {
namespace {

using grpc::health::v1::Health;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

HealthCheckResponse StatusOf(const HealthCheckRequest& request, bool stopping) {
  HealthCheckResponse response;
  if (!request.service().empty() && request.service() != "tensorwire.v1.TensorService") {
    response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  } else {
    response.set_status(stopping ? HealthCheckResponse::NOT_SERVING : HealthCheckResponse::SERVING);
  }
  return response;
}

}  // namespace

class HealthService::Generated
    : public Health::WithRawMethod_Check<Health::WithAsyncMethod_Watch<Health::Service>> {};

HealthService::HealthService()
    : generated_(std::make_unique<Generated>()),
      check_{"Health.Check", std::bind_front(&Generated::RequestCheck, generated_.get()),
             [this](grpc::ByteBuffer& message, const engine::CallContext& /*context*/) {
               return Check(message);
             }} {}

HealthService::~HealthService() = default;

grpc::Service& HealthService::service() { return *generated_; }

void HealthService::Serve(const Site& site) {
  ServeUnary(site, check_);
  ServeWatch(site);
}

Task<absl::StatusOr<grpc::ByteBuffer>> HealthService::Check(grpc::ByteBuffer& message) const {
  HealthCheckRequest request;
  TW_CO_RETURN_IF_ERROR(wire::Decode(message, request).status());
  const HealthCheckResponse response = StatusOf(request, stopping_.stop_requested());
  if (response.status() == HealthCheckResponse::SERVICE_UNKNOWN) {
    co_return absl::NotFoundError("unknown service " + Quote(request.service()));
  }
  co_return wire::Encode(response);
}

Detached HealthService::ServeWatch(Site site) {
  const auto call = std::make_shared<Call>(site);
  grpc::ServerAsyncWriter<HealthCheckResponse> writer(&call->grpc_context());
  HealthCheckRequest request;
  wire::Operation accepted;
  generated_->RequestWatch(&call->grpc_context(), &request, &writer, &site.queue, &site.queue,
                           &accepted);
  const bool serving = co_await accepted;
  if (!serving) co_return;
  ServeWatch(site);
  call->Begin();

  wire::Operation written;
  writer.Write(StatusOf(request, stopping_.stop_requested()), &written);
  co_await written;

  // The status changes once. An alarm that never rings waits for that, or for the client to leave.
  grpc::Alarm alarm;
  wire::Operation interrupted;
  alarm.Set(&site.queue, std::chrono::system_clock::time_point::max(), &interrupted);
  const std::stop_callback on_cancel(call->context().stop, [&] { alarm.Cancel(); });
  const std::stop_callback on_stop(stopping_.get_token(), [&] { alarm.Cancel(); });
  co_await interrupted;

  wire::Operation finished;
  writer.WriteAndFinish(StatusOf(request, true), {}, grpc::Status::OK, &finished);
  co_await finished;
}

}  // namespace tensorwire::rpc
