#include "client/cli/common/duration.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

#include "core/status.h"

namespace tensorwire::cli {
namespace {

constexpr absl::Duration kDay = absl::Hours(24);

// Abseil's units, and before them any number of days.
std::optional<absl::Duration> ParseWithUnits(const std::string& text) {
  const std::size_t mark = text.find('d');
  double days = 0;
  if (mark != std::string::npos && !absl::SimpleAtod(text.substr(0, mark), &days))
    return std::nullopt;
  const std::string rest = mark == std::string::npos ? text : text.substr(mark + 1);
  absl::Duration duration;
  if (!rest.empty() && !absl::ParseDuration(rest, &duration)) return std::nullopt;
  if (text.empty() || std::isnan(days)) return std::nullopt;
  return days * kDay + duration;
}

}  // namespace

absl::StatusOr<std::chrono::nanoseconds> ParseDuration(std::string_view text) {
  // Far enough from the limit of 64-bit nanoseconds to be added to the time of day.
  constexpr absl::Duration kLongest = absl::Hours(24 * 365 * 100);

  const std::string copy(text);
  absl::Duration duration;
  if (double seconds = 0; absl::SimpleAtod(copy, &seconds)) {
    duration = seconds > 0 ? absl::Seconds(seconds) : absl::ZeroDuration();
  } else if (const auto parsed = ParseWithUnits(absl::StrReplaceAll(copy, {{" ", ""}}))) {
    duration = *parsed;
  } else {
    return InvalidArgument("%s is not a time; give seconds, or add a unit: 500ms, 30s, 2m, 1h, 7d",
                           Quote(text));
  }
  if (duration < absl::Nanoseconds(1)) {
    return InvalidArgument("%s is not a positive time", Quote(text));
  }
  return absl::ToChronoNanoseconds(std::min(duration, kLongest));
}

std::string FormatDuration(std::chrono::milliseconds duration) {
  absl::Duration rest;
  const std::int64_t days = absl::IDivDuration(absl::FromChrono(duration), kDay, &rest);
  if (days == 0) return duration.count() == 0 ? "0s" : absl::FormatDuration(rest);
  return absl::StrFormat("%dd%s", days,
                         rest == absl::ZeroDuration() ? "" : absl::FormatDuration(rest));
}

}  // namespace tensorwire::cli
