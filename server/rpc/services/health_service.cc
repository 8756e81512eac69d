#include "server/rpc/services/health_service.h"

#include <chrono>
#include <utility>

#include <grpc/health/v1/health.pb.h>
#include <grpcpp/alarm.h>

#include "core/status.h"
#include "core/wire/codec.h"
#include "server/rpc/calls/drivers.h"

namespace tensorwire::rpc {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

HealthCheckResponse StatusOf(const HealthCheckRequest& request, bool unhealthy) {
  HealthCheckResponse response;
  const std::string& name = request.service();
  if (!name.empty() && name != "tensorwire.v1.TensorService" &&
      name != "inference.GRPCInferenceService") {
    response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  } else {
    response.set_status(unhealthy ? HealthCheckResponse::NOT_SERVING
                                  : HealthCheckResponse::SERVING);
  }
  return response;
}

Reply CheckHealth(std::stop_token unhealthy, Exchange& exchange) {
  HealthCheckRequest request;
  TW_CO_RETURN_IF_ERROR(wire::Decode(exchange.message, request).status());
  const HealthCheckResponse response = StatusOf(request, unhealthy.stop_requested());
  if (response.status() == HealthCheckResponse::SERVICE_UNKNOWN) {
    co_return absl::NotFoundError("unknown service " + Quote(request.service()));
  }
  co_return wire::Encode(response);
}

// Waits for `event`, or for the client to leave. Either cancels an alarm that is set never to ring.
Task<bool> WaitFor(std::stop_token event, Call& call) {
  grpc::Alarm alarm;
  wire::Operation interrupted;
  alarm.Set(call.state().queue, std::chrono::system_clock::time_point::max(), &interrupted);
  const std::stop_callback on_cancel(call.context().stop, [&] { alarm.Cancel(); });
  const std::stop_callback on_event(event, [&] { alarm.Cancel(); });
  co_return co_await interrupted;
}

Task<absl::Status> WatchHealth(std::stop_token unhealthy, std::shared_ptr<Call> call) {
  Exchange exchange{call->context()};
  Task<absl::Status> receiving = call->Receive(exchange);
  TW_CO_RETURN_IF_ERROR(co_await receiving);
  HealthCheckRequest request;
  TW_CO_RETURN_IF_ERROR(wire::Decode(exchange.message, request).status());
  exchange.reservation.reset();
  const bool was_healthy = !unhealthy.stop_requested();
  const grpc::ByteBuffer first = wire::Encode(StatusOf(request, !was_healthy));
  Task<bool> writing = call->Write(first);
  co_await writing;

  // The status changes once. The watch then stays open, since a client would only start another.
  if (was_healthy) {
    Task<bool> changing = WaitFor(unhealthy, *call);
    co_await changing;
    const grpc::ByteBuffer last = wire::Encode(StatusOf(request, true));
    Task<bool> telling = call->Write(last);
    co_await telling;
  }
  Task<bool> closing = WaitFor(call->state().closing.get_token(), *call);
  co_await closing;
  co_return absl::OkStatus();
}

}  // namespace

void AddHealthService(ServerState& state, std::stop_token unhealthy) {
  Method check = UnaryMethod("HealthCheck", std::bind_front(&CheckHealth, unhealthy));
  check.needs_token = false;
  state.methods["/grpc.health.v1.Health/Check"] = std::move(check);
  state.methods["/grpc.health.v1.Health/Watch"] = {
      .name = "HealthWatch",
      .drive = std::bind_front(&WatchHealth, unhealthy),
      .is_stream = true,
      .needs_token = false};
}

}  // namespace tensorwire::rpc
