#include "client/load/text.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/str_format.h>

#include "core/memory.h"

namespace tensorwire::load {

std::string FormatCount(std::int64_t count) {
  std::string text = std::to_string(count);
  for (std::size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string FormatNumber(double value) {
  if (value <= 0 || value >= 99.95) return FormatCount(std::llround(value));
  // 9.996 rounds to 10.0, which has one decimal fewer.
  const int decimals = 2 - static_cast<int>(std::floor(std::log10(value / 0.9995)));
  return absl::StrFormat("%.*f", std::clamp(decimals, 0, 6), value);
}

std::string FormatShort(double value) {
  return value >= 1000 ? FormatNumber(value) : absl::StrFormat("%.4g", value);
}

std::string FormatTime(Microseconds time) {
  if (time.count() < 999.5) return FormatNumber(time.count()) + " µs";
  if (time.count() < 999'500) return FormatNumber(time.count() / 1e3) + " ms";
  return FormatNumber(time.count() / 1e6) + " s";
}

std::string SizeLabel(const Mix& mix) {
  return mix.size() == 1 ? FormatBytes(mix.front().operand_bytes) : "mix";
}

std::string LoadLabel(const Pattern& pattern) {
  if (pattern.rate) return FormatShort(*pattern.rate) + "/s";
  return FormatCount(pattern.concurrency) + (pattern.concurrency == 1 ? " caller" : " callers");
}

std::string RunLabel(const Mix& mix, const Pattern& pattern) {
  return SizeLabel(mix) + ", " + LoadLabel(pattern);
}

}  // namespace tensorwire::load
