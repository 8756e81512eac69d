#include "core/overload.h"

#include <cstdint>
#include <string>
#include <utility>

#include <absl/strings/cord.h>
#include <absl/strings/numbers.h>

#include "tensorwire/reason.h"

namespace tensorwire {

absl::Status Overloaded(std::string_view message, std::chrono::milliseconds retry_after) {
  absl::Status status = absl::ResourceExhaustedError({message.data(), message.size()});
  status.SetPayload(kRetryHintKey, absl::Cord(std::to_string(retry_after.count())));
  return WithReason(Reason::kOverloaded, std::move(status));
}

std::optional<std::chrono::milliseconds> RetryAfter(const absl::Status& status) {
  const auto hint = status.GetPayload(kRetryHintKey);
  std::int64_t millis = 0;
  if (!hint || !absl::SimpleAtoi(std::string(*hint), &millis)) return std::nullopt;
  return std::chrono::milliseconds(millis);
}

}  // namespace tensorwire
