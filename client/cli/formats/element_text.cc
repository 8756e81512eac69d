#include "client/cli/formats/element_text.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "core/status.h"

namespace tensorwire::cli {
namespace {

// An IEEE binary format that is narrower than double.
struct NarrowFormat {
  int exponent_bits;
  int fraction_bits;

  int LeastExponent() const { return 2 - (1 << (exponent_bits - 1)); }
  std::uint64_t SignBit() const { return std::uint64_t{1} << (exponent_bits + fraction_bits); }
  std::uint64_t Infinity() const { return SignBit() - (std::uint64_t{1} << fraction_bits); }

  // The bits of the nearest value, ties to even.
  std::uint64_t Round(double value) const {
    const std::uint64_t sign = std::signbit(value) ? SignBit() : 0;
    if (std::isnan(value)) return sign | Infinity() | (std::uint64_t{1} << (fraction_bits - 1));
    if (std::isinf(value)) return sign | Infinity();
    if (value == 0) return sign;
    const int exponent = std::max(std::ilogb(value), LeastExponent());
    const double steps = std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
    // The leading bit of `steps`, and a carry out of it, add to the exponent field.
    const std::uint64_t base = static_cast<std::uint64_t>(exponent - LeastExponent())
                               << fraction_bits;
    return sign | std::min(base + static_cast<std::uint64_t>(steps), Infinity());
  }
};

NarrowFormat FormatOf(DType dtype) {
  if (dtype == DType::kFloat16) return {5, 10};
  return dtype == DType::kBFloat16 ? NarrowFormat{8, 7} : NarrowFormat{8, 23};
}

bool IsSigned(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kInt64; }

template <class T>
T Load(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return value;
}

// The doubles at or below and at or above a decimal. They are equal if it is exact.
struct Bracket {
  double low;
  double high;
};

Bracket BracketOf(const std::string& decimal) {
  std::fesetround(FE_DOWNWARD);
  const double low = std::strtod(decimal.c_str(), nullptr);
  std::fesetround(FE_UPWARD);
  const double high = std::strtod(decimal.c_str(), nullptr);
  std::fesetround(FE_TONEAREST);
  return {low, high};
}

// Of two neighbouring doubles, the odd one is never a tie in a narrower format, so it rounds as
// everything between them does.
std::uint64_t RoundDecimal(const std::string& decimal, const NarrowFormat& format) {
  const auto [low, high] = BracketOf(decimal);
  return format.Round((std::bit_cast<std::uint64_t>(low) & 1) != 0 ? low : high);
}

absl::StatusOr<std::uint64_t> FloatBits(const std::string& decimal, DType dtype) {
  std::uint64_t bits = 0;
  bool infinite = false;
  if (dtype == DType::kFloat64) {
    const double value = std::strtod(decimal.c_str(), nullptr);
    bits = std::bit_cast<std::uint64_t>(value);
    infinite = std::isinf(value);
  } else {
    const NarrowFormat format = FormatOf(dtype);
    bits = RoundDecimal(decimal, format);
    infinite = (bits & ~format.SignBit()) == format.Infinity();
  }
  if (infinite && decimal.find("inf") == std::string::npos) {
    return InvalidArgument("%s is too large for %s", Quote(decimal), NameOf(dtype));
  }
  return bits;
}

absl::StatusOr<std::uint64_t> IntegerBits(const Numeral& numeral, DType dtype) {
  const auto width = dtype == DType::kBool ? 1 : static_cast<int>(8 * SizeOf(dtype));
  const std::uint64_t highest = ~std::uint64_t{0} >> (64 - width + (IsSigned(dtype) ? 1 : 0));
  const std::uint64_t deepest = IsSigned(dtype) ? highest + 1 : 0;

  std::string digits = numeral.real;
  if (numeral.kind >= DTypeKind::kFloat) {
    const auto [low, high] = BracketOf(digits);
    if (low != high || low != std::trunc(low)) {
      return InvalidArgument("%s is not exactly an integer, which %s needs", Quote(digits),
                             NameOf(dtype));
    }
    digits = absl::StrFormat("%.0f", low);
  }
  const bool negative = digits.starts_with('-');
  std::uint64_t magnitude = 0;
  if (!absl::SimpleAtoi(digits.substr(negative ? 1 : 0), &magnitude) ||
      magnitude > (negative ? deepest : highest)) {
    return InvalidArgument("%s does not fit in %s, which holds %d to %d", Quote(numeral.real),
                           NameOf(dtype), static_cast<std::int64_t>(0 - deepest), highest);
  }
  return negative ? 0 - magnitude : magnitude;
}

// Python allows an underscore between two digits.
std::string WithoutUnderscores(std::string_view text) {
  std::string kept;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool groups = text[i] == '_' && i > 0 && i + 1 < text.size() &&
                        absl::ascii_isdigit(text[i - 1]) && absl::ascii_isdigit(text[i + 1]);
    if (!groups) kept += text[i];
  }
  return kept;
}

// Takes a signed real number off the front of lower-case `text`. Empty if there is none.
std::string TakeReal(std::string_view& text) {
  const std::size_t sign = text.starts_with('+') || text.starts_with('-') ? 1 : 0;
  const std::string_view digits = text.substr(sign);
  if (digits.starts_with('-') || digits.starts_with("nan(")) return "";
  double unused = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), unused).ptr;
  if (end == digits.data()) return "";
  std::string taken(text.substr(0, end - text.data()));
  text.remove_prefix(taken.size());
  return taken;
}

// The double that prints as the shortest decimal which rounds to `value` in its own dtype.
double Shorten(double value, DType dtype) {
  if (!std::isfinite(value) || value == 0) return value;
  const NarrowFormat format = FormatOf(dtype);
  const double magnitude = std::abs(value);
  for (int decimals = 0;; ++decimals) {
    std::string nearest = absl::StrFormat("%.*e", decimals, magnitude);
    std::erase(nearest, '.');
    const std::size_t mark = nearest.find('e');
    const std::int64_t digits = std::stoll(nearest.substr(0, mark));
    const int exponent = std::stoi(nearest.substr(mark + 1)) - decimals;
    // More rounds down to a power of two than up to it, so the next decimal may do instead.
    for (const std::int64_t candidate : {digits, digits + 1}) {
      const std::string decimal = absl::StrCat(candidate, "e", exponent);
      if (RoundDecimal(decimal, format) == format.Round(magnitude)) {
        return std::copysign(std::strtod(decimal.c_str(), nullptr), value);
      }
    }
  }
}

double LoadFloat(DType dtype, const std::byte* element) {
  switch (dtype) {
    case DType::kFloat16:
      return static_cast<float>(Load<Float16>(element));
    case DType::kBFloat16:
      return static_cast<float>(Load<BFloat16>(element));
    case DType::kFloat32:
      return Load<float>(element);
    default:
      return Load<double>(element);
  }
}

// Like Python's repr: always with a point or an exponent, so that it reads back as a float.
std::string FormatFloat(DType dtype, const std::byte* element) {
  const double exact = LoadFloat(dtype, element);
  const double value = dtype == DType::kFloat64 ? exact : Shorten(exact, dtype);
  if (std::isnan(value)) return "nan";
  const bool fixed = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  char buffer[32];
  std::string text(buffer, std::to_chars(std::begin(buffer), std::end(buffer), value, format).ptr);
  if (fixed && text.find('.') == std::string::npos) text += ".0";
  return text;
}

std::string FormatInteger(DType dtype, const std::byte* element) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, SizeOf(dtype));
  if (!IsSigned(dtype)) return absl::StrCat(bits);
  const std::size_t unused = 64 - (8 * SizeOf(dtype));
  return absl::StrCat(static_cast<std::int64_t>(bits << unused) >> unused);
}

}  // namespace

std::optional<Numeral> ReadNumeral(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(WithoutUnderscores(text));
  if (lower == "true") return Numeral{DTypeKind::kBool, "1"};
  if (lower == "false") return Numeral{DTypeKind::kBool, "0"};

  std::string_view rest = lower;
  const std::string first = TakeReal(rest);
  if (first.empty()) return std::nullopt;
  if (rest.empty()) {
    const bool whole = first.find_first_of(".en") == std::string::npos;
    return Numeral{whole ? DTypeKind::kInteger : DTypeKind::kFloat, first};
  }
  if (rest == "j") return Numeral{DTypeKind::kComplex, "0", first};
  if (!rest.starts_with('+') && !rest.starts_with('-')) return std::nullopt;
  const std::string second = TakeReal(rest);
  if (rest != "j") return std::nullopt;
  return Numeral{DTypeKind::kComplex, first, second};
}

absl::Status StoreElement(const Numeral& numeral, DType dtype, std::byte* element) {
  const DType part = PartOf(dtype);
  if (KindOf(dtype) == DTypeKind::kComplex) {
    TW_ASSIGN_OR_RETURN(const std::uint64_t imag, FloatBits(numeral.imag, part));
    std::memcpy(element + SizeOf(part), &imag, SizeOf(part));
  } else if (numeral.kind == DTypeKind::kComplex) {
    return InvalidArgument("%s has no room for the imaginary part %s", NameOf(dtype),
                           Quote(numeral.imag + "j"));
  }
  const bool is_float = KindOf(part) == DTypeKind::kFloat;
  TW_ASSIGN_OR_RETURN(const std::uint64_t real,
                      is_float ? FloatBits(numeral.real, part) : IntegerBits(numeral, part));
  std::memcpy(element, &real, SizeOf(part));
  return absl::OkStatus();
}

absl::StatusOr<Numeral> RoundTo(const Numeral& numeral, DType dtype) {
  std::byte element[2 * sizeof(double)] = {};
  TW_RETURN_IF_ERROR(StoreElement(numeral, dtype, element));
  const DTypeKind kind = KindOf(dtype);
  if (kind < DTypeKind::kFloat) return Numeral{kind, FormatInteger(dtype, element)};
  // No double has more than 767 significant digits, and %g drops the zeros that follow.
  const DType part = PartOf(dtype);
  return Numeral{kind, absl::StrFormat("%.767g", LoadFloat(part, element)),
                 absl::StrFormat("%.767g", LoadFloat(part, element + SizeOf(part)))};
}

std::string FormatElement(DType dtype, const std::byte* element) {
  switch (KindOf(dtype)) {
    case DTypeKind::kBool:
      return *element != std::byte{0} ? "True" : "False";
    case DTypeKind::kInteger:
      return FormatInteger(dtype, element);
    case DTypeKind::kFloat:
      return FormatFloat(dtype, element);
    case DTypeKind::kComplex:
      break;
  }
  const DType part = PartOf(dtype);
  const std::string imag = FormatFloat(part, element + SizeOf(part));
  return absl::StrCat(FormatFloat(part, element), imag.starts_with('-') ? "" : "+", imag, "j");
}

DType PartOf(DType dtype) {
  switch (dtype) {
    case DType::kComplex32:
      return DType::kFloat16;
    case DType::kComplex64:
      return DType::kFloat32;
    case DType::kComplex128:
      return DType::kFloat64;
    default:
      return dtype;
  }
}

}  // namespace tensorwire::cli
