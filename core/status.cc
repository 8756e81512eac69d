#include "core/status.h"

#include <absl/strings/escaping.h>

namespace tensorwire {

absl::Status Within(std::string_view context, const absl::Status& status) {
  if (status.ok()) return status;
  absl::Status within(status.code(), absl::StrFormat("%s: %s", context, status.message()));
  status.ForEachPayload(
      [&](absl::string_view key, const absl::Cord& value) { within.SetPayload(key, value); });
  return within;
}

std::string Quote(std::string_view text) {
  constexpr std::size_t kLongest = 64;
  const std::string start(text.substr(0, kLongest));
  return absl::StrFormat("'%s%s'", absl::CHexEscape(start), text.size() > kLongest ? "..." : "");
}

}  // namespace tensorwire
