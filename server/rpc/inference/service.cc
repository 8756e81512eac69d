#include "server/rpc/inference/service.h"

#include <inference/inference.pb.h>

#include <chrono>
#include <memory>
#include <string>
#include <utility>

#include <tensorwire/version.h>

#include "core/memory.h"
#include "core/status.h"
#include "core/wire/codec.h"
#include "server/rpc/calls/drivers.h"
#include "server/rpc/inference/datatypes.h"
#include "server/rpc/inference/models.h"
#include "server/rpc/inference/translate.h"
#include "server/rpc/services/evaluation.h"

namespace tensorwire::rpc {
namespace {

using inference::ModelInferRequest;
using inference::ModelInferResponse;
using inference::ModelRequest;

constexpr char kPlatform[] = "tensorwire";

// Parsed, the rest may take many times the bytes that were counted for it.
ModelInferRequest WhatTheResponseNeeds(const ModelInferRequest& request) {
  ModelInferRequest kept;
  kept.set_model_name(request.model_name());
  kept.set_id(request.id());
  for (const auto& output : request.outputs()) kept.add_outputs()->set_name(output.name());
  return kept;
}

class InferenceService {
 public:
  InferenceService(engine::Engine& engine, std::stop_token unhealthy)
      : engine_(engine), unhealthy_(std::move(unhealthy)) {}

  Reply ModelInfer(Exchange& exchange) {
    ModelInferRequest request;
    ModelInferResponse response;
    co_return co_await Infer(request, response, exchange);
  }

  // The handler never opens its gate early, since perf_analyzer takes responses to come in order.
  Task<grpc::ByteBuffer> InferOnStream(Exchange& exchange, bool failure_ends_stream) {
    ModelInferRequest request;
    ModelInferResponse response;
    (*response.mutable_parameters())["triton_final_response"].set_bool_param(true);
    const absl::StatusOr<grpc::ByteBuffer> answer = co_await Infer(request, response, exchange);
    inference::ModelStreamInferResponse outer;
    if (answer.ok()) co_return wire::Nest(outer, *answer, outer.kInferResponseFieldNumber);
    exchange.status = answer.status();
    exchange.ends_stream = failure_ends_stream;
    outer.set_error_message(std::string(answer.status().message()));
    outer.mutable_infer_response()->set_id(request.id());
    co_return wire::Encode(outer);
  }

  absl::Status ServerLive(const inference::ServerLiveRequest& /*request*/,
                          inference::ServerLiveResponse& response) {
    response.set_live(!engine_.lost().stop_requested());
    return absl::OkStatus();
  }

  absl::Status ServerReady(const inference::ServerReadyRequest& /*request*/,
                           inference::ServerReadyResponse& response) {
    response.set_ready(!unhealthy_.stop_requested());
    return absl::OkStatus();
  }

  absl::Status ServerMetadata(const inference::ServerMetadataRequest& /*request*/,
                              inference::ServerMetadataResponse& response) {
    response.set_name(kPlatform);
    response.set_version(kVersion);
    for (const char* extension : {"model_configuration", "parameters", "statistics"})
      response.add_extensions(extension);
    return absl::OkStatus();
  }

  absl::Status ModelReady(const ModelRequest& request, inference::ModelReadyResponse& response) {
    response.set_ready(!unhealthy_.stop_requested() &&
                       models_.Find(request.name(), request.version()).ok());
    return absl::OkStatus();
  }

  absl::Status ModelMetadata(const ModelRequest& request,
                             inference::ModelMetadataResponse& response) {
    TW_ASSIGN_OR_RETURN(const Model* model, models_.Find(request.name(), request.version()));
    const auto describe = [](const Model::Port& port, auto& tensor) {
      tensor.set_name(port.name);
      tensor.set_datatype(DatatypeOf(port.dtype).value());
      tensor.add_shape(-1);
    };
    response.set_name(request.name());
    response.add_versions(kModelVersion);
    response.set_platform(kPlatform);
    for (const Model::Port& port : model->inputs) describe(port, *response.add_inputs());
    describe(model->output, *response.add_outputs());
    return absl::OkStatus();
  }

  absl::Status ModelConfig(const ModelRequest& request, inference::ModelConfigResponse& response) {
    TW_ASSIGN_OR_RETURN(const Model* model, models_.Find(request.name(), request.version()));
    const auto describe = [](const Model::Port& port, auto& tensor) {
      inference::DataType type{};
      tensor.set_name(port.name);
      if (inference::DataType_Parse("TYPE_" + DatatypeOf(port.dtype).value(), &type))
        tensor.set_data_type(type);
      tensor.add_dims(-1);
    };
    inference::ModelConfigResponse::Config& config = *response.mutable_config();
    config.set_name(request.name());
    config.set_platform(kPlatform);
    config.set_backend(kPlatform);
    for (const Model::Port& port : model->inputs) describe(port, *config.add_input());
    describe(model->output, *config.add_output());
    return absl::OkStatus();
  }

  absl::Status ModelStatistics(const ModelRequest& request,
                               inference::ModelStatisticsResponse& response) {
    const auto add = [&](const std::string& name, const Model& model) {
      inference::ModelStatisticsResponse::Model sums = model.statistics.Get();
      if (request.name().empty() && sums.last_inference() == 0) return;
      sums.set_name(name);
      sums.set_version(kModelVersion);
      *response.add_model_stats() = std::move(sums);
    };
    if (request.name().empty()) {
      for (const auto& [name, model] : models_.all()) add(name, model);
      return absl::OkStatus();
    }
    TW_ASSIGN_OR_RETURN(const Model* model, models_.Find(request.name(), request.version()));
    add(request.name(), *model);
    return absl::OkStatus();
  }

  absl::Status RepositoryIndex(const inference::RepositoryIndexRequest& /*request*/,
                               inference::RepositoryIndexResponse& response) {
    for (const auto& [name, model] : models_.all()) {
      inference::RepositoryIndexResponse::ModelIndex& entry = *response.add_models();
      entry.set_name(name);
      entry.set_version(kModelVersion);
      entry.set_state("READY");
    }
    return absl::OkStatus();
  }

 private:
  Reply Infer(ModelInferRequest& request, ModelInferResponse& response, Exchange& exchange) {
    const auto start = std::chrono::steady_clock::now();
    absl::StatusOr<wire::Payloads> payloads =
        wire::Decode(exchange.message, request, ModelInferRequest::kRawInputContentsFieldNumber);
    TW_CO_RETURN_IF_ERROR(exchange.status);
    if (!payloads.ok()) {
      co_return InvalidArgument("%s (here the payloads are raw_input_contents)",
                                payloads.status().message());
    }
    TW_CO_ASSIGN_OR_RETURN(Model* const model,
                           models_.Find(request.model_name(), request.model_version()));
    absl::StatusOr<grpc::ByteBuffer> answer =
        co_await Run(*model, request, *payloads, response, exchange);
    if (!answer.ok()) exchange.times.reset();
    model->statistics.Add(std::chrono::steady_clock::now() - start, exchange.times);
    co_return answer;
  }

  Reply Run(const Model& model, ModelInferRequest& request, wire::Payloads& payloads,
            ModelInferResponse& response, Exchange& exchange) {
    // Translating reads the program's whole text.
    if (model.takes_program() && payloads.header_bytes() > 16_KiB) co_await engine_.EnterWorker();
    TW_CO_ASSIGN_OR_RETURN(const v1::EvaluateRequest translated,
                           ToEvaluateRequest(request, model, payloads));
    request = WhatTheResponseNeeds(request);
    TW_CO_ASSIGN_OR_RETURN(const Evaluation done,
                           co_await RunRequest(engine_, translated, payloads, exchange));
    co_return EncodeInference(request, done, response);
  }

  engine::Engine& engine_;
  const std::stop_token unhealthy_;
  Models models_;
};

// For the RPCs that answer at once.
template <class Request, class Response>
Reply AnswerQuery(InferenceService& service,
                  absl::Status (InferenceService::*fill)(const Request&, Response&),
                  Exchange& exchange) {
  Request request;
  TW_CO_RETURN_IF_ERROR(wire::Decode(exchange.message, request).status());
  Response response;
  TW_CO_RETURN_IF_ERROR((service.*fill)(request, response));
  co_return wire::Encode(response);
}

}  // namespace

void AddInferenceService(ServerState& state, engine::Engine& engine, std::stop_token unhealthy) {
  const auto service = std::make_shared<InferenceService>(engine, std::move(unhealthy));
  const auto add = [&](Method method) -> Method& {
    return state.Add("inference.GRPCInferenceService", std::move(method));
  };
  const auto look = [&](const char* name, auto fill) -> Method& {
    return add(UnaryMethod(name, [service, fill](Exchange& exchange) {
      return AnswerQuery(*service, fill, exchange);
    }));
  };
  look("ServerLive", &InferenceService::ServerLive).needs_token = false;
  look("ServerReady", &InferenceService::ServerReady).needs_token = false;
  look("ServerMetadata", &InferenceService::ServerMetadata);
  look("ModelReady", &InferenceService::ModelReady);
  look("ModelMetadata", &InferenceService::ModelMetadata);
  look("ModelConfig", &InferenceService::ModelConfig);
  look("ModelStatistics", &InferenceService::ModelStatistics);
  look("RepositoryIndex", &InferenceService::RepositoryIndex);
  add(UnaryMethod("ModelInfer", std::bind_front(&InferenceService::ModelInfer, service)))
      .takes_tensors = true;

  const auto new_handler = [service](const Call& call) -> StreamHandler {
    const bool failure_ends_stream = call.Header("triton_grpc_error") == "true";
    return [service, failure_ends_stream](Exchange& exchange, ReadGate& /*turn*/) {
      return service->InferOnStream(exchange, failure_ends_stream);
    };
  };
  add(StreamMethod("ModelStreamInfer", new_handler, MostUnansweredBytes(state)));
}

}  // namespace tensorwire::rpc
