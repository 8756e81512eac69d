#include "client/cli/formats/repr.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "client/cli/formats/npy.h"
#include "core/status.h"

namespace tensorwire::cli {
namespace {

std::string_view Trimmed(std::string_view text, std::string_view padding = " \t\r\n") {
  text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
  return text.substr(0, text.find_last_not_of(padding) + 1);
}

// Reads float32, torch.float32, 'float32', dtype(bfloat16), '>f4' or Python's float.
std::optional<DType> DTypeInRepr(std::string_view text) {
  if (text.starts_with("dtype(")) text = text.substr(text.find('('));
  const std::string_view name = WithoutModule(Trimmed(text, "()'\""));
  if (name == "int") return DType::kInt64;
  if (name == "float") return DType::kFloat64;
  if (name == "complex") return DType::kComplex128;
  const std::optional<DType> named = DTypeNamed(name);
  return named ? named : DTypeOfDescr(name);
}

absl::StatusOr<Shape> ShapeInRepr(std::string_view text) {
  Shape shape;
  const std::string owned(text);
  for (const absl::string_view digits :
       absl::StrSplit(owned, absl::ByAnyChar("(), \t\r\n"), absl::SkipEmpty())) {
    std::int64_t extent = 0;
    if (!absl::SimpleAtoi(digits, &extent)) return InvalidArgument("%s is no shape", Quote(text));
    shape.push_back(extent);
  }
  TW_RETURN_IF_ERROR(CheckedByteSize(DType::kBool, shape).status());
  return shape;
}

// Takes all up to the next comma or closing parenthesis that is in no parentheses of its own.
std::string_view TakeArgument(std::string_view& text) {
  std::size_t end = 0;
  for (std::size_t depth = 0; end < text.size(); ++end) {
    if (depth == 0 && (text[end] == ',' || text[end] == ')')) break;
    if (text[end] == '(') ++depth;
    if (text[end] == ')') --depth;
  }
  const std::string_view argument = text.substr(0, end);
  text.remove_prefix(end);
  return Trimmed(argument);
}

absl::Status ReadKeyword(std::string_view argument, Repr& repr) {
  constexpr auto kNotAboutValues =
      std::to_array<std::string_view>({"device", "grad_fn", "requires_grad", "weak_type"});
  const std::size_t equals = argument.find('=');
  if (equals == std::string::npos) {
    return InvalidArgument(
        "%s follows the value in parentheses; a list goes in brackets, and a number has a decimal "
        "point and no thousands separator",
        Quote(argument));
  }
  const std::string_view name = Trimmed(argument.substr(0, equals));
  const std::string_view value = Trimmed(argument.substr(equals + 1));
  if (name == "dtype") {
    repr.dtype = DTypeInRepr(value);
    if (!repr.dtype) return InvalidArgument("dtype %s is not supported", Quote(value));
  } else if (name == "shape" || name == "size") {
    TW_ASSIGN_OR_RETURN(repr.shape, ShapeInRepr(value));
  } else if (std::ranges::count(kNotAboutValues, name) == 0) {
    return InvalidArgument("%s is not understood; give the values alone", Quote(argument));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Repr> ReprNamed(std::string_view name) {
  const std::string_view type = WithoutModule(name);
  if (type == "array" || type == "matrix" || type == "memmap") return Repr{};
  if (type == "tensor" || type == "Array") return Repr{.single_precision = true};
  if (const std::optional<DType> dtype = DTypeNamed(type)) return Repr{.dtype = dtype};
  return InvalidArgument(
      "%s is not array, tensor or a supported scalar type like np.float32; give the values alone, "
      "as in [1, 2.5]",
      Quote(name));
}

absl::Status TakeKeywords(std::string_view& text, Repr& repr) {
  std::string_view argument = TakeArgument(text);
  if (!argument.empty()) return InvalidArgument("expected ',' or ')' at %s", Quote(argument));
  while (text.starts_with(',')) {
    text.remove_prefix(1);
    argument = TakeArgument(text);
    if (!argument.empty()) TW_RETURN_IF_ERROR(ReadKeyword(argument, repr));
  }
  if (text.empty()) {
    return InvalidArgument("the value has no closing ')'; if it has spaces, put it in quotes");
  }
  text.remove_prefix(1);
  return absl::OkStatus();
}

std::string_view WithoutModule(std::string_view word) {
  for (const std::string_view prefix : {"np.", "numpy.", "torch.", "jnp.", "math."}) {
    if (!word.starts_with(prefix)) continue;
    word.remove_prefix(prefix.size());
    if (word.ends_with('_')) word.remove_suffix(1);
    break;
  }
  return word;
}

}  // namespace tensorwire::cli
