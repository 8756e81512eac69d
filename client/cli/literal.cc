#include "client/cli/literal.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include "client/cli/element_text.h"
#include "core/status.h"

namespace tensorwire::cli {
namespace {

constexpr std::string_view kSpaces = " \t\r\n";
constexpr std::string_view kWordEnds = " \t\r\n,[]()";

void SkipSpaces(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
}

std::string TakeWord(std::string_view& text) {
  SkipSpaces(text);
  const std::string_view word = text.substr(0, text.find_first_of(kWordEnds));
  text.remove_prefix(word.size());
  return std::string(word);
}

// Collects the numerals of a literal in row-major order, and finds its shape.
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  absl::StatusOr<Shape> ParseAll() {
    TW_ASSIGN_OR_RETURN(Shape shape, ParseItem(0));
    SkipSpaces(rest_);
    if (rest_.empty()) return shape;
    return InvalidArgument(
        "%s follows the value; a list goes in one pair of brackets, as in [1, 2.5], and a number "
        "has a decimal point and no thousands separator",
        Quote(rest_));
  }

  const std::vector<Numeral>& numerals() const { return numerals_; }

 private:
  bool Take(char symbol) {
    SkipSpaces(rest_);
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  absl::StatusOr<Shape> ParseItem(std::size_t depth) {
    if (depth > kMaxRank + 1) return TooDeep();  // The innermost level may be "(3+4j)".
    if (Take('[')) return ParseList(']', depth);
    if (Take('(')) return ParseList(')', depth);
    TW_RETURN_IF_ERROR(ParseNumeral());
    return Shape{};
  }

  absl::StatusOr<Shape> ParseList(char closer, std::size_t depth) {
    Shape shape;
    std::int64_t count = 0;
    std::int64_t commas = 0;
    bool spaced = false;
    bool after_comma = true;
    while (!Take(closer)) {
      if (rest_.empty()) {
        return InvalidArgument("the list has no closing '%c'; if it has spaces, put it in quotes",
                               closer);
      }
      spaced |= !after_comma;
      TW_ASSIGN_OR_RETURN(Shape item, ParseItem(depth + 1));
      if (count > 0 && item != shape) {
        return InvalidArgument("the list is ragged: item %d has shape %s, and those before it %s",
                               count + 1, ToString(item), ToString(shape));
      }
      shape = std::move(item);
      ++count;
      after_comma = Take(',');
      commas += after_comma ? 1 : 0;
    }
    if (spaced && commas > 0) {
      return InvalidArgument(
          "the list separates some items with commas and others with spaces; use one or the "
          "other, and a point for decimals");
    }
    if (closer == ')' && count == 1 && commas == 0) return shape;  // As in Python, only a group.
    if (shape.size() == kMaxRank) return TooDeep();
    shape.insert(shape.begin(), count);
    return shape;
  }

  absl::Status ParseNumeral() {
    std::string word = TakeWord(rest_);
    if (word.empty()) {
      if (rest_.empty()) return InvalidArgument("the value is missing");
      return InvalidArgument("expected a number at %s", Quote(rest_));
    }
    TW_RETURN_IF_ERROR(JoinImaginaryPart(word));
    if (std::optional<Numeral> numeral = ReadNumeral(word)) {
      numerals_.push_back(*std::move(numeral));
      return absl::OkStatus();
    }
    if (word == "...") return InvalidArgument("the list is a summary: '...' hides some of it");
    return InvalidArgument("%s is not a number like 3, -0.5, 1e-3, inf, True or 3+4j%s",
                           Quote(word),
                           word.find(';') != std::string::npos ? "; separate items with ','" : "");
  }

  // People write "3 + 4j", and NumPy pads its columns as "3. +4.j".
  absl::Status JoinImaginaryPart(std::string& word) {
    std::string_view ahead = rest_;
    std::string next = TakeWord(ahead);
    const bool lone_sign = next == "+" || next == "-";
    if (lone_sign) next += TakeWord(ahead);
    const bool is_signed = next.starts_with('+') || next.starts_with('-');
    if (!is_signed || !ReadNumeral(word + next)) return absl::OkStatus();
    if (!lone_sign && word.find_first_not_of("+-0123456789") == std::string::npos) {
      return InvalidArgument("%s could be one number or two; remove the space, or add a comma",
                             Quote(word + " " + next));
    }
    word += next;
    rest_ = ahead;
    return absl::OkStatus();
  }

  static absl::Status TooDeep() {
    return InvalidArgument("the list is nested too deeply; the limit is %d dimensions", kMaxRank);
  }

  std::string_view rest_;
  std::vector<Numeral> numerals_;
};

DType NaturalDType(const std::vector<Numeral>& numerals) {
  if (numerals.empty()) return DType::kFloat64;
  switch (std::ranges::max(numerals, {}, &Numeral::kind).kind) {
    case DTypeKind::kBool:
      return DType::kBool;
    case DTypeKind::kFloat:
      return DType::kFloat64;
    case DTypeKind::kComplex:
      return DType::kComplex128;
    case DTypeKind::kInteger:
      break;
  }
  const auto needs_uint64 = [](const Numeral& numeral) {
    std::uint64_t value = 0;
    return absl::SimpleAtoi(numeral.real, &value) && !std::in_range<std::int64_t>(value);
  };
  return std::ranges::any_of(numerals, needs_uint64) ? DType::kUInt64 : DType::kInt64;
}

template <class T>
absl::StatusOr<Literal> ToNumber(const Numeral& numeral) {
  T value{};
  TW_RETURN_IF_ERROR(StoreElement(numeral, kDTypeOf<T>, reinterpret_cast<std::byte*>(&value)));
  return Literal(Number(value));
}

}  // namespace

absl::StatusOr<Literal> ParseLiteral(std::string_view text, std::optional<DType> dtype) {
  // The minus sign and the no-break space come with numbers pasted from documents.
  const std::string plain =
      absl::StrReplaceAll(std::string(text), {{"\u2212", "-"}, {"\u00a0", " "}});
  Parser parser(plain);
  TW_ASSIGN_OR_RETURN(Shape shape, parser.ParseAll());
  const std::vector<Numeral>& numerals = parser.numerals();

  if (shape.empty()) {
    const Numeral& numeral = numerals.front();
    if (numeral.kind == DTypeKind::kBool) return ToNumber<bool>(numeral);
    if (numeral.kind == DTypeKind::kInteger) return ToNumber<std::int64_t>(numeral);
    if (numeral.kind == DTypeKind::kFloat) return ToNumber<double>(numeral);
  }

  TW_ASSIGN_OR_RETURN(Tensor tensor,
                      Tensor::Allocate(dtype.value_or(NaturalDType(numerals)), std::move(shape)));
  std::byte* element = tensor.bytes().data();
  for (const Numeral& numeral : numerals) {
    TW_RETURN_IF_ERROR(StoreElement(numeral, tensor.dtype(), element));
    element += SizeOf(tensor.dtype());
  }
  return Literal(std::move(tensor));
}

}  // namespace tensorwire::cli
