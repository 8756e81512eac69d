#include "client/cli/formats/literal.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "client/cli/formats/element_text.h"
#include "client/cli/formats/pasted_text.h"
#include "client/cli/formats/repr.h"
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

DType NaturalDType(std::span<const Numeral> numerals) {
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
    std::int64_t unused = 0;
    return !numeral.real.starts_with('-') && !absl::SimpleAtoi(numeral.real, &unused);
  };
  return std::ranges::any_of(numerals, needs_uint64) ? DType::kUInt64 : DType::kInt64;
}

// The dtype of an array(...) or tensor(...) that does not state one.
DType ImpliedDType(const Repr& repr, std::span<const Numeral> numerals) {
  const DType natural = NaturalDType(numerals);
  if (repr.single_precision && natural == DType::kFloat64) return DType::kFloat32;
  if (repr.single_precision && natural == DType::kComplex128) return DType::kComplex64;
  return natural;
}

// What the text says about a value, besides its numerals.
struct Outline {
  Shape shape;
  std::optional<DType> dtype;  // Only if all of the value states the same.
};

// Collects the numerals of a literal in row-major order, and finds its outline.
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  absl::StatusOr<Outline> ParseAll() {
    if (rest_.find("...") != std::string::npos) {
      return InvalidArgument(
          "the list is a summary: '...' stands for items that were left out; print all of it with "
          "tolist(), or save it in a .npy file");
    }
    Take("Parameter containing:");  // PyTorch's heading for a model's weights.
    TW_ASSIGN_OR_RETURN(Outline outline, ParseLoneItem(0));
    SkipSpaces(rest_);
    if (rest_.empty()) return outline;
    return InvalidArgument(
        "%s follows the value; a list goes in one pair of brackets, as in [1, 2.5], and a number "
        "has a decimal point and no thousands separator",
        Quote(rest_));
  }

  const std::vector<Numeral>& numerals() const { return numerals_; }

 private:
  bool Take(std::string_view symbol) {
    SkipSpaces(rest_);
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  // The items of a list are checked together instead, since a neighbour may explain a leading zero.
  absl::StatusOr<Outline> ParseLoneItem(std::size_t depth) {
    std::string_view ahead = rest_;
    TW_RETURN_IF_ERROR(CheckLeadingZero(TakeWord(ahead)));
    return ParseItem(depth);
  }

  absl::StatusOr<Outline> ParseItem(std::size_t depth) {
    // Each dimension may be inside a call, and an element may be "np.complex64((3+4j))".
    if (depth > 2 * (kMaxRank + 1)) return TooDeep();
    if (Take("[")) return ParseList("]", depth);
    if (Take("(")) return ParseList(")", depth);
    const std::string word = TakeWord(rest_);
    if (word.empty()) {
      if (rest_.empty()) return InvalidArgument("the value is missing");
      return InvalidArgument("expected a number at %s", Quote(rest_));
    }
    if (absl::ascii_isalpha(word[0]) && rest_.starts_with('(')) return ParseRepr(word, depth);
    TW_RETURN_IF_ERROR(ParseNumeral(word));
    return Outline{};
  }

  absl::StatusOr<Outline> ParseList(std::string_view closer, std::size_t depth) {
    Outline outline;
    std::vector<std::string_view> items;
    bool has_commas = false;
    bool spaced = false;
    bool after_comma = true;
    while (!Take(closer)) {
      if (rest_.empty()) {
        return InvalidArgument("the list has no closing '%s'; if it has spaces, put it in quotes",
                               closer);
      }
      spaced |= !after_comma;
      const char* const start = rest_.data();
      TW_ASSIGN_OR_RETURN(const Outline item, ParseItem(depth + 1));
      if (items.empty()) outline = item;
      if (item.dtype != outline.dtype) outline.dtype.reset();
      if (item.shape != outline.shape) {
        return InvalidArgument("the list is ragged: item %d has shape %s, and those before it %s",
                               items.size() + 1, ToString(item.shape), ToString(outline.shape));
      }
      items.emplace_back(start, rest_.data());
      after_comma = Take(",");
      has_commas |= after_comma;
    }
    if (spaced && has_commas) {
      return InvalidArgument(
          "the list is ambiguous: it separates some items with commas and others with spaces; use "
          "one or the other, with no thousands separator and no decimal comma");
    }
    TW_RETURN_IF_ERROR(CheckSeparators(items));
    // As in Python, this is only a group.
    if (closer == ")" && items.size() == 1 && !has_commas) return outline;
    if (outline.shape.size() == kMaxRank) return TooDeep();
    outline.shape.insert(outline.shape.begin(), std::ssize(items));
    return outline;
  }

  absl::StatusOr<Outline> ParseRepr(std::string_view name, std::size_t depth) {
    TW_ASSIGN_OR_RETURN(Repr repr, ReprNamed(name));
    Take("(");
    const std::size_t first = numerals_.size();
    TW_ASSIGN_OR_RETURN(Outline outline, ParseLoneItem(depth + 1));
    TW_RETURN_IF_ERROR(TakeKeywords(rest_, repr));

    const std::span numerals = std::span(numerals_).subspan(first);
    if (repr.shape && *repr.shape != outline.shape) {
      // Whatever its shape, an empty array prints as [].
      if (!numerals.empty() || std::ranges::count(*repr.shape, 0) == 0) {
        return InvalidArgument("the list has shape %s, and says that it has %s",
                               ToString(outline.shape), ToString(*repr.shape));
      }
      outline.shape = *repr.shape;
    }
    outline.dtype = repr.dtype.value_or(outline.dtype.value_or(ImpliedDType(repr, numerals)));
    for (Numeral& numeral : numerals) {
      TW_ASSIGN_OR_RETURN(numeral, RoundTo(numeral, *outline.dtype));
    }
    return outline;
  }

  absl::Status ParseNumeral(std::string word) {
    TW_RETURN_IF_ERROR(JoinImaginaryPart(word));
    const std::size_t sign = word.starts_with('-') ? 1 : 0;  // As in -np.inf.
    const std::string bare = word.substr(0, sign).append(WithoutModule(word.substr(sign)));
    if (std::optional<Numeral> numeral = ReadNumeral(bare)) {
      numerals_.push_back(*std::move(numeral));
      return absl::OkStatus();
    }
    std::string_view hint;
    if (word.find(';') != std::string::npos) {
      hint = "; separate items with ',', and use a point for decimals";
    } else if (std::ranges::count(word, '.') > 1 || word.find('\'', 1) < word.size() - 1) {
      hint = "; leave out thousands separators";
    }
    return InvalidArgument("%s is not a number like 3, -0.5, 1e-3, inf, True or 3+4j%s",
                           Quote(word), hint);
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

template <class T>
absl::StatusOr<Literal> ToNumber(const Numeral& numeral) {
  T value{};
  TW_RETURN_IF_ERROR(StoreElement(numeral, kDTypeOf<T>, reinterpret_cast<std::byte*>(&value)));
  return Literal(Number(value));
}

}  // namespace

absl::StatusOr<Literal> ParseLiteral(std::string_view text, std::optional<DType> dtype) {
  TW_ASSIGN_OR_RETURN(const std::string plain, ToPlainText(text));
  Parser parser(plain);
  TW_ASSIGN_OR_RETURN(const Outline outline, parser.ParseAll());
  const std::vector<Numeral>& numerals = parser.numerals();

  if (outline.shape.empty() && !outline.dtype) {
    const Numeral& numeral = numerals.front();
    if (numeral.kind == DTypeKind::kBool) return ToNumber<bool>(numeral);
    if (NaturalDType(numerals) == DType::kUInt64) return ToNumber<std::uint64_t>(numeral);
    if (numeral.kind == DTypeKind::kInteger) return ToNumber<std::int64_t>(numeral);
    if (numeral.kind == DTypeKind::kFloat) return ToNumber<double>(numeral);
  }

  if (!dtype) dtype = outline.dtype.value_or(NaturalDType(numerals));
  TW_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(*dtype, outline.shape));
  std::byte* element = tensor.bytes().data();
  for (const Numeral& numeral : numerals) {
    TW_RETURN_IF_ERROR(StoreElement(numeral, tensor.dtype(), element));
    element += SizeOf(tensor.dtype());
  }
  return Literal(std::move(tensor));
}

}  // namespace tensorwire::cli
