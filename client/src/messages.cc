#include "client/src/messages.h"

#include <climits>
#include <utility>

#include <google/protobuf/wrappers.pb.h>
#include <tensorwire/v1/service.pb.h>

#include "client/src/destinations.h"
#include "client/src/packing.h"
#include "core/copy.h"
#include "core/layout.h"
#include "core/memory.h"
#include "core/status.h"
#include "core/wire/convert.h"

namespace tensorwire::client {
namespace {

// Copying a shorter run costs less than tracking a piece for it.
constexpr std::size_t kShortestBorrowedRun = 16_KiB;

wire::Pieces PiecesOf(const TensorView& elements, Loan& loan) {
  const std::size_t bytes = elements.size() * SizeOf(elements.dtype());
  Runs runs(elements);
  wire::Pieces pieces;
  if (runs.bytes() < kShortestBorrowedRun) {
    auto* const copy = const_cast<std::uint8_t*>(pieces.emplace_back(bytes).begin());
    CopyElements(elements, MutableTensorView(elements.dtype(), copy, elements.shape()));
    return pieces;
  }
  for (std::size_t done = 0; done < bytes; done += runs.bytes()) {
    pieces.push_back(loan.Lend({elements.data() + runs.Next(), runs.bytes()}));
  }
  return pieces;
}

// Fills what an EvaluateRequest and a DescribeRequest have in common.
template <class Proto>
void SetProgram(const Request& request, Proto& proto) {
  proto.set_program(request.program);
  for (const Input& input : request.inputs) {
    v1::Input& added = *proto.add_inputs();
    added.set_name(input.name);
    if (const TensorView* view = input.value.tensor()) {
      wire::ToProto(TensorType{view->dtype(), view->shape()}, *added.mutable_tensor());
    } else {
      wire::ToProto(*input.value.number(), *added.mutable_number());
    }
  }
  for (const Destination& destination : request.destinations) {
    proto.add_outputs()->set_dtype(wire::ToProto(ViewOf(destination).dtype()));
  }
}

absl::Status BadResponse(const absl::Status& cause) {
  return absl::InternalError(
      absl::StrFormat("the server's response is wrong: %s", cause.message()));
}

absl::StatusOr<wire::Payloads> Parse(grpc::ByteBuffer& message,
                                     google::protobuf::MessageLite& proto) {
  absl::StatusOr<wire::Payloads> payloads = wire::Decode(message, proto);
  if (!payloads.ok()) return BadResponse(payloads.status());
  return payloads;
}

// For a v1::Tensor or a v1::TensorType.
absl::StatusOr<TensorType> ReadType(const auto& proto) {
  absl::StatusOr<TensorType> type = wire::TypeFromProto(proto);
  const absl::Status valid =
      type.ok() ? CheckedByteSize(type->dtype, type->shape).status() : type.status();
  if (!valid.ok()) return BadResponse(valid);
  return type;
}

}  // namespace

absl::StatusOr<grpc::ByteBuffer> EncodeEvaluate(const Request& request, Loan& loan,
                                                std::uint64_t id, bool stop_on_error) {
  v1::EvaluateRequest proto;
  SetProgram(request, proto);
  proto.set_id(id);
  proto.set_stop_on_error(stop_on_error);
  absl::InlinedVector<wire::Pieces, 2> payloads;
  std::size_t bytes = 0;
  for (int i = 0; i < proto.inputs_size(); ++i) {
    const TensorView* view = request.inputs[i].value.tensor();
    if (view == nullptr) continue;
    const Packing packing = Pack(*view);
    bytes += packing.elements.size() * SizeOf(view->dtype());
    if (bytes > INT_MAX - wire::kMaxHeaderBytes) {
      return ResourceExhausted(
          "the inputs have %s or more, and this call cannot be cut into chunks",
          FormatBytes(bytes));
    }
    v1::Tensor& tensor = *proto.mutable_inputs(i)->mutable_tensor();
    tensor.mutable_strides()->Add(packing.strides.begin(), packing.strides.end());
    tensor.set_offset(packing.offset);
    tensor.set_payload(static_cast<std::uint32_t>(payloads.size()));
    payloads.push_back(PiecesOf(packing.elements, loan));
  }
  return wire::Encode(proto, payloads);
}

grpc::ByteBuffer EncodeDescribe(const Request& request) {
  v1::DescribeRequest proto;
  SetProgram(request, proto);
  return wire::Encode(proto);
}

absl::StatusOr<Response> DecodeEvaluate(grpc::ByteBuffer& message) {
  v1::EvaluateResponse proto;
  Response response;
  TW_ASSIGN_OR_RETURN(response.payloads, Parse(message, proto));
  response.id = proto.id();
  response.status = {static_cast<absl::StatusCode>(proto.status().code()),
                     proto.status().message()};
  response.times = {std::chrono::nanoseconds(proto.times().queue_nanos()),
                    std::chrono::nanoseconds(proto.times().copy_nanos()),
                    std::chrono::nanoseconds(proto.times().kernel_nanos())};
  const std::span<const std::size_t> sizes = response.payloads.sizes();
  for (const v1::Tensor& output : proto.outputs()) {
    TW_ASSIGN_OR_RETURN(TensorType type, ReadType(output));
    if (output.payload() >= sizes.size() ||
        sizes[output.payload()] != CheckedByteSize(type.dtype, type.shape).value()) {
      return BadResponse(InvalidArgument("output %d of shape %s does not match its payload",
                                         response.types.size(), ToString(type.shape)));
    }
    response.types.push_back(std::move(type));
    response.payload_of.push_back(output.payload());
  }
  return response;
}

absl::StatusOr<DescribeResponse> DecodeDescribe(grpc::ByteBuffer& message) {
  v1::DescribeResponse proto;
  TW_RETURN_IF_ERROR(Parse(message, proto).status());
  if (proto.outputs().empty()) return BadResponse(InvalidArgument("it has no outputs"));
  DescribeResponse response{{.chunkable = proto.chunkable()},
                            static_cast<std::size_t>(proto.max_message_bytes())};
  for (const v1::TensorType& output : proto.outputs()) {
    TW_ASSIGN_OR_RETURN(TensorType type, ReadType(output));
    response.description.outputs.push_back(std::move(type));
  }
  return response;
}

absl::StatusOr<std::vector<OpInfo>> DecodeListOps(grpc::ByteBuffer& message) {
  v1::ListOpsResponse proto;
  TW_RETURN_IF_ERROR(Parse(message, proto).status());
  std::vector<OpInfo> ops;
  for (const v1::Op& op : proto.ops()) {
    ops.push_back({.name = op.name(),
                   .aliases = {op.aliases().begin(), op.aliases().end()},
                   .summary = op.summary(),
                   .arity = op.arity(),
                   .accuracy_note = op.accuracy_note(),
                   .useful_low = op.useful_low(),
                   .useful_high = op.useful_high()});
    for (const v1::OpSignature& signature : op.signatures()) {
      const absl::StatusOr<DType> input = wire::FromProto(signature.input());
      const absl::StatusOr<DType> output = wire::FromProto(signature.output());
      // A newer server may know dtypes that this client does not.
      if (input.ok() && output.ok()) {
        ops.back().signatures.push_back({*input, *output, signature.max_ulp()});
      }
    }
  }
  return ops;
}

absl::StatusOr<ServerInfo> DecodeServerInfo(grpc::ByteBuffer& message) {
  v1::GetServerInfoResponse proto;
  TW_RETURN_IF_ERROR(Parse(message, proto).status());
  const v1::Limits& limits = proto.limits();
  return ServerInfo{.version = proto.version(),
                    .instance_id = proto.instance_id(),
                    .backend = proto.backend(),
                    .device = proto.device(),
                    .limits = {.max_message_bytes = limits.max_message_bytes(),
                               .host_memory_bytes = limits.host_memory_bytes(),
                               .memory_bytes = limits.memory_bytes(),
                               .max_program_bytes = limits.max_program_bytes(),
                               .max_program_nodes = limits.max_program_nodes(),
                               .max_program_nesting = limits.max_program_nesting(),
                               .max_inputs = limits.max_inputs(),
                               .max_outputs = limits.max_outputs(),
                               .max_rank = limits.max_rank(),
                               .max_elements = limits.max_elements()},
                    .usage = {.host_memory_bytes = proto.usage().host_memory_bytes(),
                              .memory_bytes = proto.usage().memory_bytes()}};
}

absl::StatusOr<bool> DecodeHealth(grpc::ByteBuffer& message) {
  // On the wire the two messages are the same: one varint in field 1. Linking the health protocol
  // itself would abort any program that links its own copy.
  constexpr int kServing = 1;
  google::protobuf::Int32Value status;
  TW_RETURN_IF_ERROR(Parse(message, status).status());
  return status.value() == kServing;
}

}  // namespace tensorwire::client
