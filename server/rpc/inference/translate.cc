#include "server/rpc/inference/translate.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>

#include "core/status.h"
#include "core/wire/convert.h"
#include "kernels/ir/limits.h"
#include "server/rpc/inference/datatypes.h"

namespace tensorwire::rpc {
namespace {

using inference::InferParameter;
using inference::InferTensor;
using inference::ModelInferRequest;
using InferParameters = google::protobuf::Map<std::string, InferParameter>;

// Ignoring either would give the caller something other than it expects.
absl::Status RefuseExtensions(const InferParameters& parameters) {
  for (const char* name : {"shared_memory_region", "classification"}) {
    if (!parameters.empty() && parameters.contains(name))
      return InvalidArgument("this server does not support the parameter %s", name);
  }
  return absl::OkStatus();
}

absl::Status CheckPort(const InferTensor& tensor, DType dtype, const Model& model) {
  const auto port = std::ranges::find(model.inputs, tensor.name(), &Model::Port::name);
  if (port == model.inputs.end() && !model.takes_program()) {
    return InvalidArgument("the model has no such input; it computes %s", model.program);
  }
  if (port == model.inputs.end() || model.takes_any_dtype || dtype == port->dtype)
    return absl::OkStatus();
  return InvalidArgument("it is %s, and this model takes %s; the one with no suffix takes any",
                         tensor.datatype(), DatatypeOf(port->dtype).value());
}

absl::Status AddTensor(const InferTensor& tensor, const Model& model, bool is_raw,
                       wire::Payloads& payloads, v1::EvaluateRequest& translated) {
  TW_RETURN_IF_ERROR(RefuseExtensions(tensor.parameters()));
  TW_ASSIGN_OR_RETURN(const DType dtype, DTypeOfDatatype(tensor.datatype()));
  TW_RETURN_IF_ERROR(CheckPort(tensor, dtype, model));
  if (!is_raw) {
    TW_ASSIGN_OR_RETURN(grpc::Slice bytes, PackContents(tensor, dtype));
    payloads.Append(std::move(bytes));
  } else if (tensor.contents().ByteSizeLong() > 0) {
    return InvalidArgument("it has contents, and the request also has raw_input_contents");
  }
  v1::Input& input = *translated.add_inputs();
  input.set_name(tensor.name());
  input.mutable_tensor()->set_dtype(wire::ToProto(dtype));
  *input.mutable_tensor()->mutable_shape() = tensor.shape();
  input.mutable_tensor()->set_payload(translated.inputs_size() - 1);
  return absl::OkStatus();
}

absl::Status ReadValue(const InferParameter& parameter, v1::Input& input) {
  if (parameter.has_bool_param()) {
    input.mutable_number()->set_boolean(parameter.bool_param());
  } else if (parameter.has_double_param()) {
    input.mutable_number()->set_real(parameter.double_param());
  } else if (parameter.has_int64_param()) {
    input.mutable_number()->set_integer(parameter.int64_param());
  } else if (parameter.has_uint64_param()) {
    input.mutable_number()->set_unsigned_integer(parameter.uint64_param());
  } else if (parameter.string_param().starts_with('@')) {
    input.mutable_resident()->set_handle(parameter.string_param().substr(1));
  } else {
    return InvalidArgument("it is neither a bool, an integer, a double nor a string @HANDLE");
  }
  return absl::OkStatus();
}

// Clients and gateways add parameters of their own, so only those that the program names count.
absl::Status AddProgram(const InferParameters& parameters, v1::EvaluateRequest& translated) {
  const auto program = parameters.find("program");
  if (program == parameters.end() || !program->second.has_string_param()) {
    return InvalidArgument(
        "this model needs the string parameter `program`, such as \"erfinv(x)\"");
  }
  const std::string& text = program->second.string_param();
  translated.set_program(text);
  const auto in_name = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  std::map<std::string, const InferParameter*> named;  // In order, for the cache of programs.
  for (auto start = text.begin(); start != text.end();) {
    const auto end = std::find_if_not(start, text.end(), in_name);
    const auto found = parameters.find(std::string(start, end));
    if (found != parameters.end() && found != program) named[found->first] = &found->second;
    start = std::find_if(end, text.end(), in_name);
  }
  for (const v1::Input& tensor : translated.inputs()) named.erase(tensor.name());
  for (const auto& [name, parameter] : named) {
    v1::Input& input = *translated.add_inputs();
    input.set_name(name);
    const absl::Status read = ReadValue(*parameter, input);
    if (!read.ok()) return Within("parameter " + Quote(name), read);
  }
  return absl::OkStatus();
}

std::string OutputName(int index) { return index == 0 ? "out" : "out" + std::to_string(index); }

std::string OutputNames(int count) {
  if (count > 3) return "out, and out1 to " + OutputName(count - 1);
  std::string names = OutputName(0);
  for (int i = 1; i < count; ++i) names += ", " + OutputName(i);
  return names;
}

// Each once, so that the response is no larger than was allowed for.
absl::StatusOr<std::vector<int>> RequestedOutputs(const ModelInferRequest& request, int count) {
  std::vector<int> indices;
  if (request.outputs().empty()) {
    indices.resize(count);
    std::iota(indices.begin(), indices.end(), 0);
    return indices;
  }
  absl::flat_hash_map<std::string, int> index_of;
  for (int i = 0; i < count; ++i) index_of[OutputName(i)] = i;
  std::vector<bool> is_listed(count);
  for (const auto& output : request.outputs()) {
    const auto found = index_of.find(output.name());
    if (found == index_of.end()) {
      return InvalidArgument("there is no output %s, only %s", Quote(output.name()),
                             OutputNames(count));
    }
    if (!is_listed[found->second]) indices.push_back(found->second);
    is_listed[found->second] = true;
  }
  return indices;
}

}  // namespace

absl::StatusOr<v1::EvaluateRequest> ToEvaluateRequest(const ModelInferRequest& request,
                                                      const Model& model,
                                                      wire::Payloads& payloads) {
  if (request.inputs_size() > static_cast<int>(ir::kMaxInputs)) {
    return ir::ProgramTooLarge("the request has %d inputs; the limit is %d", request.inputs_size(),
                               ir::kMaxInputs);
  }
  if (request.outputs_size() > static_cast<int>(ir::kMaxOutputs)) {
    return ir::ProgramTooLarge("the request asks for %d outputs; the limit is %d",
                               request.outputs_size(), ir::kMaxOutputs);
  }
  const auto raw = static_cast<int>(payloads.sizes().size());
  v1::EvaluateRequest translated;
  for (const InferTensor& tensor : request.inputs()) {
    const absl::Status added = AddTensor(tensor, model, raw > 0, payloads, translated);
    if (!added.ok()) return Within("input " + Quote(tensor.name()), added);
  }
  if (raw > 0 && raw != request.inputs_size()) {
    return InvalidArgument("the request has %d inputs, but %d raw_input_contents",
                           request.inputs_size(), raw);
  }
  for (const auto& output : request.outputs())
    TW_RETURN_IF_ERROR(RefuseExtensions(output.parameters()));
  if (model.takes_program()) {
    TW_RETURN_IF_ERROR(AddProgram(request.parameters(), translated));
    return translated;
  }
  for (const Model::Port& port : model.inputs) {
    if (std::ranges::count(request.inputs(), port.name, &InferTensor::name) > 0) continue;
    return InvalidArgument("the input %s is missing; the model computes %s", Quote(port.name),
                           model.program);
  }
  translated.set_program(model.program);
  return translated;
}

absl::StatusOr<grpc::ByteBuffer> EncodeInference(const ModelInferRequest& request,
                                                 const Evaluation& evaluation,
                                                 inference::ModelInferResponse& response) {
  TW_ASSIGN_OR_RETURN(const std::vector<int> indices,
                      RequestedOutputs(request, evaluation.response.outputs_size()));
  response.set_model_name(request.model_name());
  response.set_model_version(kModelVersion);
  response.set_id(request.id());
  std::vector<wire::Pieces> payloads;
  for (const int index : indices) {
    const v1::Tensor& result = evaluation.response.outputs(index);
    const std::optional<std::string> datatype = DatatypeOf(wire::FromProto(result.dtype()).value());
    if (!datatype) {
      return InvalidArgument(
          "%s is complex, which this protocol cannot carry; ask for its real() and imag()",
          OutputName(index));
    }
    InferTensor& output = *response.add_outputs();
    output.set_name(OutputName(index));
    output.set_datatype(*datatype);
    *output.mutable_shape() = result.shape();
    payloads.push_back(evaluation.payloads[result.payload()]);
  }
  return wire::Encode(response, payloads,
                      inference::ModelInferResponse::kRawOutputContentsFieldNumber);
}

}  // namespace tensorwire::rpc
