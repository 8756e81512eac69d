#include "client/src/transport/refusal.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include <absl/strings/cord.h>
#include <absl/strings/numbers.h>

#include "client/src/transport/grpc_wording.h"
#include "core/metadata.h"
#include "core/overload.h"
#include "core/status.h"
#include "core/wire/convert.h"

namespace tensorwire::client {
namespace {

constexpr char kShedKey[] = "tensorwire-shed";

std::optional<std::string> Trailer(const grpc::ClientContext& call, const char* key) {
  const auto& trailers = call.GetServerTrailingMetadata();
  const auto found = trailers.find(key);
  if (found == trailers.end()) return std::nullopt;
  return std::string(found->second.data(), found->second.size());
}

}  // namespace

absl::Status ReadFailure(const grpc::Status& status, const grpc::ClientContext& call) {
  return WithNamedReason(Trailer(call, kReasonKey).value_or(""), wire::FromGrpc(status));
}

absl::Status WithNamedReason(std::string_view name, absl::Status status) {
  const std::optional<Reason> reason = status.ok() ? std::nullopt : ReasonNamed(name);
  if (!reason) return status;
  return WithReason(*reason, std::move(status));
}

absl::Status Reworded(const absl::Status& status, const std::string& message) {
  absl::Status reworded(status.code(), message);
  status.ForEachPayload(
      [&](absl::string_view key, const absl::Cord& value) { reworded.SetPayload(key, value); });
  return reworded;
}

absl::Status RefusedFor(std::int64_t millis, const absl::Status& refusal) {
  constexpr std::chrono::milliseconds kLongest = std::chrono::hours(1);
  return Overloaded(std::string(refusal.message()),
                    std::min(std::chrono::milliseconds(millis), kLongest));
}

absl::Status ClassifyRefusal(const absl::Status& refusal, const grpc::ClientContext& call) {
  if (const std::optional<std::string> hint = Trailer(call, kRetryHintKey)) {
    std::int64_t millis = -1;
    return absl::SimpleAtoi(*hint, &millis) && millis >= 0 ? RefusedFor(millis, refusal) : refusal;
  }
  if (ReasonOf(refusal) == Reason::kOverloaded) return RefusedFor(0, refusal);
  if (ReasonOf(refusal)) return refusal;
  if (IsPastGrpcMessageLimit(refusal)) return WithReason(Reason::kMessageTooLarge, refusal);
  absl::Status shed = Within("the server is overloaded, and dropped the call", refusal);
  shed.SetPayload(kShedKey, absl::Cord());
  return shed;
}

bool WasShed(const absl::Status& status) { return status.GetPayload(kShedKey).has_value(); }

bool IsOverload(const absl::Status& status) {
  return RetryAfter(status).has_value() || WasShed(status);
}

bool IsDraining(const absl::Status& status) { return ReasonOf(status) == Reason::kDraining; }

bool MayRunLater(const absl::Status& status) {
  return ReasonOf(status) == Reason::kOverloaded || IsDraining(status);
}

}  // namespace tensorwire::client
