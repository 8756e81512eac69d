// Between an inference and the evaluation that carries it out.

#pragma once

#include <inference/inference.pb.h>

#include <absl/status/statusor.h>
#include <grpcpp/support/byte_buffer.h>

#include "core/wire/codec.h"
#include "server/rpc/inference/models.h"
#include "server/rpc/services/evaluation.h"

namespace tensorwire::rpc {

// Inputs that came as lists of numbers are added to `payloads`.
absl::StatusOr<v1::EvaluateRequest> ToEvaluateRequest(const inference::ModelInferRequest& request,
                                                      const Model& model, wire::Payloads& payloads);

// Fills in `response`, and encodes it with the outputs that were asked for.
absl::StatusOr<grpc::ByteBuffer> EncodeInference(const inference::ModelInferRequest& request,
                                                 const Evaluation& evaluation,
                                                 inference::ModelInferResponse& response);

}  // namespace tensorwire::rpc
