#include "kernels/lang/literal.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <limits>
#include <numbers>
#include <string>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "core/status.h"

namespace tensorwire::lang {
namespace {

// As in Python, an underscore stands between digits, and a decimal integer has no leading zero.
bool IsSpelledLikePython(std::string_view text, int base) {
  const auto is_digit = [&](std::size_t i) {
    return i < text.size() &&
           (base == 10 ? absl::ascii_isdigit(text[i]) : absl::ascii_isalnum(text[i]));
  };
  for (std::size_t i = 1; i < text.size(); ++i) {
    const bool between_digits = is_digit(i - 1) && is_digit(i + 1);
    if (text[i] == '_' && !between_digits) return false;
  }
  const bool is_decimal_integer = text.find_first_not_of("0123456789_") == std::string_view::npos;
  return !is_decimal_integer || text[0] != '0' ||
         text.find_first_not_of("0_") == std::string_view::npos;
}

}  // namespace

std::optional<ir::Scalar> FindConstant(std::string_view name) {
  if (name == "True" || name == "true") return ir::ScalarFrom(true);
  if (name == "False" || name == "false") return ir::ScalarFrom(false);
  if (name == "inf") return ir::ScalarFrom(std::numeric_limits<double>::infinity());
  if (name == "nan") return ir::ScalarFrom(std::numeric_limits<double>::quiet_NaN());
  return std::nullopt;
}

std::optional<double> FindMathConstant(std::string_view name) {
  if (name == "pi") return std::numbers::pi;
  return name == "e" ? std::optional(std::numbers::e) : std::nullopt;
}

absl::StatusOr<ir::Scalar> ParseNumber(const Token& token, bool negative) {
  std::string digits = absl::AsciiStrToLower(std::string(token.text));
  std::erase(digits, '_');
  int base = 10;
  for (const auto& [prefix, prefix_base] : {std::pair{"0x", 16}, {"0o", 8}, {"0b", 2}}) {
    if (digits.starts_with(prefix)) base = prefix_base;
  }
  if (base != 10) digits.erase(0, 2);
  const auto malformed = [&] {
    return ir::ErrorAt(token.position, Quote(token.text) + " is not a number");
  };
  if (!IsSpelledLikePython(token.text, base)) return malformed();

  if (base == 10 && digits.find_first_of(".ej") != std::string::npos) {
    const bool imaginary = digits.ends_with('j');
    if (imaginary) digits.pop_back();
    double value = 0;
    if (!absl::SimpleAtod(digits, &value)) return malformed();
    const double sign = negative ? -1 : 1;
    // As in Python, -2j is the opposite of 0+2j, so its real part is -0.
    return imaginary ? ir::Scalar::Of(DType::kComplex128, std::array{sign * 0, sign * value})
                     : ir::ScalarFrom(sign * value);
  }
  constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63;
  std::uint64_t magnitude = 0;
  const char* const end = digits.data() + digits.size();
  const auto [rest, error] = std::from_chars(digits.data(), end, magnitude, base);
  if (rest != end || error == std::errc::invalid_argument) return malformed();
  if (error != std::errc() || (negative && magnitude > kSignBit)) {
    return ir::ErrorAt(token.position, Quote(token.text) + " does not fit in " +
                                           (negative ? "int64" : "uint64") + "; write a float");
  }
  return negative ? ir::Scalar::Of(DType::kInt64, -magnitude) : ir::ScalarFrom(magnitude);
}

bool IsReserved(std::string_view name) {
  constexpr auto kKeywords = std::to_array<std::string_view>(
      {"None",  "and",    "as",   "assert", "async",  "await",    "break", "class", "continue",
       "def",   "del",    "elif", "else",   "except", "finally",  "for",   "from",  "global",
       "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",   "or",    "pass",
       "raise", "return", "try",  "while",  "with",   "yield"});
  return FindConstant(name) || std::ranges::find(kKeywords, name) != kKeywords.end();
}

}  // namespace tensorwire::lang
