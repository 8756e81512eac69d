#include "client/src/exchange.h"

#include <string>
#include <utility>

#include "client/src/destinations.h"
#include "client/src/methods.h"
#include "core/copy.h"
#include "core/layout.h"
#include "core/status.h"

namespace tensorwire::client {
namespace {

Task<absl::StatusOr<grpc::ByteBuffer>> Send(Transport& transport, const Request& request,
                                            Loan& loan, Traffic traffic, const Scope& scope) {
  TW_CO_ASSIGN_OR_RETURN(const grpc::ByteBuffer message, EncodeEvaluate(request, loan));
  co_return co_await transport.Call(methods::kEvaluate, message, traffic, scope);
}

}  // namespace

Task<absl::StatusOr<Result>> EvaluateWhole(Transport& transport, const Request& request,
                                           Traffic traffic, const Scope& scope) {
  Loan loan;
  absl::StatusOr<grpc::ByteBuffer> message =
      co_await Send(transport, request, loan, traffic, scope);
  co_await loan.End(*scope.queue);
  TW_CO_RETURN_IF_ERROR(message.status());
  TW_CO_ASSIGN_OR_RETURN(const Response response, DecodeEvaluate(*message));
  co_return Deliver(response, request.destinations);
}

Task<absl::StatusOr<DescribeResponse>> Describe(Transport& transport, const Request& request,
                                                const Scope& scope) {
  const grpc::ByteBuffer sent = EncodeDescribe(request);
  TW_CO_ASSIGN_OR_RETURN(grpc::ByteBuffer message,
                         co_await transport.Call(methods::kDescribe, sent, Traffic::kCalls, scope));
  co_return DecodeDescribe(message);
}

absl::StatusOr<Result> Deliver(const Response& response,
                               std::span<const Destination> destinations) {
  TW_RETURN_IF_ERROR(response.status);
  TW_ASSIGN_OR_RETURN(Targets targets, Targets::Prepare(response.types, destinations));

  // A target that is broadcast, or has only short runs, is filled from a contiguous copy.
  constexpr std::size_t kShortestRun = 128;
  std::vector<std::optional<Tensor>> staged(response.types.size());
  for (std::size_t i = 0; i < staged.size(); ++i) {
    const TensorType& type = response.types[i];
    const MutableTensorView& target = targets.views()[i];
    const bool has_runs = IsRowMajor(target) || Runs(target).bytes() >= kShortestRun;
    if (has_runs && target.size() == ElementCount(type.shape)) continue;
    TW_ASSIGN_OR_RETURN(staged[i], Tensor::Allocate(type.dtype, type.shape));
  }
  for (std::size_t i = 0; i < staged.size(); ++i) {
    const MutableTensorView& target = targets.views()[i];
    if (target.size() == 0) continue;
    const MutableTensorView first = staged[i] ? staged[i]->mutable_view() : target;
    Runs runs(first);
    response.payloads.CopyTo(response.payload_of[i], runs.bytes(),
                             [&] { return first.data() + runs.Next(); });
    if (staged[i]) CopyElements(first, target);
  }
  return Result{std::move(targets).Commit(), response.times};
}

}  // namespace tensorwire::client
