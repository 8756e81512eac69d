#include "server/rpc/tensor_service.h"

#include <algorithm>
#include <utility>
#include <vector>

#include <tensorwire/v1/service.pb.h>
#include <tensorwire/version.h>

#include "core/memory.h"
#include "core/overload.h"
#include "core/status.h"
#include "core/wire/convert.h"
#include "kernels/plan/functions.h"
#include "kernels/plan/limits.h"
#include "server/rpc/invocation.h"
#include "server/rpc/resident_service.h"

namespace tensorwire::rpc {
namespace {

absl::StatusOr<std::size_t> ResponseBytes(const Invocation& invocation, const plan::Plan& plan,
                                          std::size_t limit) {
  constexpr std::size_t kMostHeaderBytes = 192;  // For the response, and again for each output.
  std::size_t bytes = kMostHeaderBytes * (1 + plan.outputs.size());
  for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
    if (!invocation.ComesBack(i)) continue;
    bytes += plan.buffers[plan.outputs[i].buffer].bytes;
    if (bytes <= limit) continue;
    return ResourceExhausted(
        "the response would have %s or more (output %d has shape %s), and one message may have %s; "
        "cut the call into chunks, or keep the result resident and download it",
        FormatBytes(bytes), i, ToString(plan.outputs[i].type.shape), FormatBytes(limit));
  }
  return bytes;
}

// Gives the kept results their handles.
grpc::ByteBuffer EncodeResults(std::uint64_t id, const Invocation& invocation,
                               const engine::Job& job, const engine::JobTimes& times,
                               engine::TensorStore& store) {
  v1::EvaluateResponse response;
  response.set_id(id);
  response.mutable_times()->set_queue_nanos(times.queue.count());
  response.mutable_times()->set_copy_nanos(times.copy.count());
  response.mutable_times()->set_kernel_nanos(times.kernel.count());
  std::vector<wire::Pieces> payloads;
  for (std::size_t i = 0; i < job.plan.outputs.size(); ++i) {
    const plan::Plan::Output& output = job.plan.outputs[i];
    if (const std::optional<engine::Ttl> ttl = invocation.KeptFor(i)) {
      ToProto(store.Publish(job.tensors[output.buffer], *ttl), *response.add_kept());
    }
    if (!invocation.ComesBack(i)) continue;
    v1::Tensor& tensor = *response.add_outputs();
    wire::ToProto(output.type, tensor);
    tensor.set_payload(static_cast<std::uint32_t>(payloads.size()));
    const engine::Buffer& buffer = job.buffers[output.buffer];
    payloads.push_back({wire::Borrow(buffer.bytes(), buffer.data)});
  }
  return wire::Encode(response, payloads);
}

grpc::ByteBuffer EncodeFailure(std::uint64_t id, const absl::Status& status) {
  v1::EvaluateResponse response;
  response.set_id(id);
  response.mutable_status()->set_code(static_cast<int>(status.code()));
  response.mutable_status()->set_message(std::string(status.message()));
  if (const auto wait = RetryAfter(status))
    response.mutable_status()->set_retry_after_millis(wait->count());
  return wire::Encode(response);
}

void ToProto(const plan::Op& op, v1::Op& proto) {
  proto.set_name(op.traits.name);
  if (*op.traits.alias != '\0') proto.add_aliases(op.traits.alias);
  proto.set_summary(op.traits.summary);
  proto.set_arity(op.traits.arity);
  proto.set_accuracy_note(op.traits.accuracy_note);
  proto.set_useful_low(op.traits.useful_range.low);
  proto.set_useful_high(op.traits.useful_range.high);
  for (const DType dtype : AllDTypes()) {
    const std::optional<DType> computed = plan::ComputeDType(op, dtype);
    if (!computed) continue;
    v1::OpSignature& signature = *proto.add_signatures();
    signature.set_input(wire::ToProto(dtype));
    signature.set_output(wire::ToProto(op.result(*computed).value()));
    signature.set_max_ulp(plan::MaxUlp(op, dtype));
  }
}

}  // namespace

TensorService::TensorService(engine::Engine& engine, const Activity& activity)
    : engine_(engine),
      activity_(activity),
      max_message_bytes_(engine.inbox().max_message_bytes()) {}

Reply TensorService::Evaluate(Exchange& exchange) {
  v1::EvaluateRequest request;
  TW_CO_ASSIGN_OR_RETURN(wire::Payloads payloads, wire::Decode(exchange.message, request));
  co_return co_await Run(request, payloads, exchange, nullptr);
}

Reply TensorService::Run(const v1::EvaluateRequest& request, wire::Payloads& payloads,
                         Exchange& exchange, Turn* turn) {
  TW_CO_ASSIGN_OR_RETURN(const Invocation invocation,
                         Invocation::Read(request, engine_, exchange.context));
  TW_CO_ASSIGN_OR_RETURN(plan::Plan plan, invocation.Lower(payloads.sizes()));
  const auto asked = static_cast<std::size_t>(request.max_response_bytes());
  const std::size_t limit = asked > 0 ? std::min(asked, max_message_bytes_) : max_message_bytes_;
  TW_CO_ASSIGN_OR_RETURN(const std::size_t response_bytes, ResponseBytes(invocation, plan, limit));
  TW_CO_ASSIGN_OR_RETURN(std::vector<engine::SharedTensor> tensors,
                         invocation.TensorsFor(plan, engine_.tensors(), exchange.context));

  Task<absl::StatusOr<engine::Job>> admission =
      engine_.Admit(std::move(plan), exchange.context, std::move(tensors));
  TW_CO_ASSIGN_OR_RETURN(const engine::Job job, co_await admission);
  if (turn != nullptr) turn->Pass(response_bytes);
  // Even filling a large job's buffers would hold up the thread that reads the network.
  if (job.size == engine::JobSize::kLarge) co_await engine_.EnterWorker();
  for (std::size_t i = 0; i < payloads.sizes().size(); ++i) {
    payloads.CopyTo(i, job.buffers[i].data.get());
  }
  payloads = {};  // Frees gRPC's copy.
  exchange.ticket.reset();

  TW_CO_ASSIGN_OR_RETURN(exchange.times, co_await engine_.Run(job, exchange.context));
  // Nobody would learn the handles.
  if (invocation.KeepsAny()) TW_CO_RETURN_IF_ERROR(CheckStillHeard(exchange.context));
  co_return EncodeResults(request.id(), invocation, job, exchange.times, engine_.tensors());
}

StreamHandler TensorService::NewEvaluateStream() {
  return
      [this, stopped_by = std::optional<std::uint64_t>()](Exchange& exchange, Turn& turn) mutable {
        return RunOnStream(exchange, turn, stopped_by);
      };
}

// Only the request whose turn it is touches `stopped_by`.
Task<grpc::ByteBuffer> TensorService::RunOnStream(Exchange& exchange, Turn& turn,
                                                  std::optional<std::uint64_t>& stopped_by) {
  v1::EvaluateRequest request;
  absl::StatusOr<wire::Payloads> payloads = wire::Decode(exchange.message, request);
  exchange.status.Update(payloads.status());
  if (stopped_by) {
    exchange.status = absl::AbortedError(
        absl::StrFormat("not run: request %d failed, with stop_on_error", *stopped_by));
    co_return EncodeFailure(request.id(), exchange.status);
  }
  if (exchange.status.ok()) {
    Turn* const early_turn = request.stop_on_error() ? nullptr : &turn;
    absl::StatusOr<grpc::ByteBuffer> response =
        co_await Run(request, *payloads, exchange, early_turn);
    if (response.ok()) co_return *std::move(response);
    exchange.status = response.status();
  }
  if (request.stop_on_error()) stopped_by = request.id();
  co_return EncodeFailure(request.id(), exchange.status);
}

Reply TensorService::Describe(Exchange& exchange) {
  v1::DescribeRequest request;
  TW_CO_RETURN_IF_ERROR(wire::Decode(exchange.message, request).status());
  TW_CO_ASSIGN_OR_RETURN(const Invocation invocation,
                         Invocation::Read(request, engine_, exchange.context));
  TW_CO_ASSIGN_OR_RETURN(const plan::Description description, invocation.Describe());
  v1::DescribeResponse response;
  for (const TensorType& output : description.outputs)
    wire::ToProto(output, *response.add_outputs());
  response.set_chunkable(description.chunkable);
  response.set_max_message_bytes(static_cast<std::int64_t>(max_message_bytes_));
  co_return wire::Encode(response);
}

Reply TensorService::ListOps(Exchange& /*exchange*/) {
  v1::ListOpsResponse response;
  for (const plan::Op& op : plan::Catalogue()) ToProto(op, *response.add_ops());
  for (const plan::Function& function : plan::AllFunctions()) {
    v1::Function& proto = *response.add_functions();
    proto.set_name(std::string(function.name));
    proto.set_parameters(std::string(function.parameters));
    proto.set_summary(std::string(function.summary));
  }
  co_return wire::Encode(response);
}

Reply TensorService::GetServerInfo(Exchange& exchange) {
  v1::GetServerInfoResponse response;
  response.set_version(kVersion);
  response.set_instance_id(engine_.tensors().instance_id());
  response.set_backend(engine_.backend_info().name);
  response.set_device(engine_.backend_info().device);
  response.set_caller(exchange.context.caller);
  const engine::State state = engine_.state();

  v1::Limits& limits = *response.mutable_limits();
  limits.set_max_message_bytes(static_cast<std::int64_t>(max_message_bytes_));
  limits.set_host_memory_bytes(static_cast<std::int64_t>(engine_.host_pool().capacity()));
  limits.set_memory_bytes(static_cast<std::int64_t>(engine_.budget().limit()));
  limits.set_max_program_bytes(plan::kMaxProgramBytes);
  limits.set_max_program_nodes(plan::kMaxProgramNodes);
  limits.set_max_program_nesting(plan::kMaxProgramNesting);
  limits.set_max_inputs(plan::kMaxInputs);
  limits.set_max_outputs(plan::kMaxOutputs);
  limits.set_max_rank(kMaxRank);
  limits.set_max_elements(plan::kMaxElements);
  limits.set_max_resident_tensors(static_cast<std::int64_t>(engine_.tensors().max_tensors()));
  limits.set_max_ttl_millis(engine::kMaxTtl.count());
  limits.set_receive_bytes(static_cast<std::int64_t>(state.inbox.limit));
  limits.set_executors(static_cast<int>(state.small_executors.limit + state.large_executors.limit));
  if (const auto quota = exchange.context.memory_quota)
    limits.set_caller_memory_bytes(static_cast<std::int64_t>(*quota));

  v1::Usage& usage = *response.mutable_usage();
  usage.set_host_memory_bytes(static_cast<std::int64_t>(state.host_memory.used));
  usage.set_memory_bytes(static_cast<std::int64_t>(state.backend_memory.used));
  usage.set_resident_tensors(static_cast<std::int64_t>(state.residents.tensors));
  usage.set_resident_bytes(static_cast<std::int64_t>(state.residents.bytes));
  usage.set_compiles(state.kernels.compiles);
  // This call's own request is left out, so that an idle server shows zeros.
  exchange.ticket.reset();
  usage.set_receive_bytes(static_cast<std::int64_t>(engine_.inbox().used()));
  usage.set_calls_in_flight(activity_.calls - 1);
  usage.set_open_streams(activity_.streams);
  usage.set_waiting_requests(static_cast<std::int64_t>(state.waiting.Total()));
  usage.set_busy_executors(
      static_cast<int>(state.small_executors.used + state.large_executors.used));
  usage.set_caller_memory_bytes(
      static_cast<std::int64_t>(engine_.budget().UsedBy(exchange.context.caller)));
  usage.set_uptime_millis((std::chrono::steady_clock::now() - activity_.started) /
                          std::chrono::milliseconds(1));
  co_return wire::Encode(response);
}

}  // namespace tensorwire::rpc
