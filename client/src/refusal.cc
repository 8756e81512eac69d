#include "client/src/refusal.h"

#include <algorithm>
#include <chrono>
#include <string>

#include <absl/strings/cord.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include "core/overload.h"
#include "core/status.h"

namespace tensorwire::client {
namespace {

constexpr char kShedKey[] = "tensorwire-shed";

}  // namespace

absl::Status RefusedFor(std::int64_t millis, const absl::Status& refusal) {
  constexpr std::chrono::milliseconds kLongest = std::chrono::hours(1);
  return Overloaded(std::string(refusal.message()),
                    std::min(std::chrono::milliseconds(millis), kLongest));
}

absl::Status ClassifyRefusal(const absl::Status& refusal, const grpc::ClientContext& call) {
  const auto& trailers = call.GetServerTrailingMetadata();
  if (const auto hint = trailers.find(kRetryHintKey); hint != trailers.end()) {
    std::int64_t millis = -1;
    const bool readable = absl::SimpleAtoi({hint->second.data(), hint->second.size()}, &millis);
    return readable && millis >= 0 ? RefusedFor(millis, refusal) : refusal;
  }
  // gRPC's own limit on a message comes without a hint too.
  if (absl::StrContains(refusal.message(), "larger than max")) return refusal;
  absl::Status shed = Within("the server is overloaded, and dropped the call", refusal);
  shed.SetPayload(kShedKey, absl::Cord());
  return shed;
}

bool WasShed(const absl::Status& status) { return status.GetPayload(kShedKey).has_value(); }

bool IsOverload(const absl::Status& status) {
  return RetryAfter(status).has_value() || WasShed(status);
}

}  // namespace tensorwire::client
