#include "client/cli/formats/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

#include <absl/strings/str_join.h>

#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::cli {
namespace {

struct TypeCode {
  std::string_view code;
  DType dtype;
};

constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {"b1", DType::kBool},
    {"i1", DType::kInt8},
    {"i2", DType::kInt16},
    {"i4", DType::kInt32},
    {"i8", DType::kInt64},
    {"u1", DType::kUInt8},
    {"u2", DType::kUInt16},
    {"u4", DType::kUInt32},
    {"u8", DType::kUInt64},
    {"f2", DType::kFloat16},
    {"f4", DType::kFloat32},
    {"f8", DType::kFloat64},
    {"c8", DType::kComplex64},
    {"c16", DType::kComplex128},
});

std::string_view WithoutByteOrder(std::string_view descr) {
  return descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
}

absl::StatusOr<DType> DTypeOf(std::string_view descr, std::optional<DType> raw_dtype) {
  if (const std::optional<DType> dtype = DTypeOfDescr(descr)) return *dtype;
  const std::string_view code = WithoutByteOrder(descr);
  if (code == "V2" && raw_dtype == DType::kBFloat16) return DType::kBFloat16;

  const auto refuse = [descr](std::string_view content, std::string_view fix) {
    return InvalidArgument("the array holds %s (dtype %s); %s", content, Quote(descr), fix);
  };
  constexpr std::string_view kConvert = "convert it with astype('float64') before saving";
  if (code == "V2") return refuse("raw bytes", "if they are bfloat16, add --dtype bfloat16");
  if (code == "V1" || code == "f1") {
    return refuse("raw bytes",
                  "if they are 8-bit floats, save them as .safetensors, which records their kind");
  }
  switch (code.empty() ? '\0' : code.front()) {
    case 'O':
      return refuse("pickled Python objects", kConvert);
    case 'S':
    case 'U':
      return refuse("strings", kConvert);
    case 'M':
    case 'm':
      return refuse("dates or times", "convert it with astype('int64') before saving");
    case 'V':
      return refuse("raw bytes", kConvert);
    default:
      return refuse("an unsupported type",
                    "use bool, an integer, float16 to float64, complex64 or complex128");
  }
}

struct Header {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;
};

// Reads a Python dict like {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  // All fields of the result are set.
  absl::StatusOr<Header> Parse() {
    Header header;
    if (!Take("{")) return Expected("'{'");
    while (!Take("}")) {
      TW_RETURN_IF_ERROR(ParseField(header));
      if (!Take(",") && !rest_.starts_with('}')) return Expected("',' or '}'");
    }
    SkipSpaces();
    if (!rest_.empty()) return Expected("its end");
    if (!header.descr || !header.fortran_order || !header.shape) {
      return InvalidArgument("the header lacks one of 'descr', 'fortran_order' and 'shape'");
    }
    return header;
  }

 private:
  absl::Status ParseField(Header& header) {
    TW_ASSIGN_OR_RETURN(const std::string_view key, ParseString());
    if (!Take(":")) return Expected("':'");
    if (key == "descr") {
      if (Take("[")) {
        return InvalidArgument("the array has a structured dtype; save one field of it at a time");
      }
      TW_ASSIGN_OR_RETURN(header.descr, ParseString());
    } else if (key == "fortran_order") {
      header.fortran_order = Take("True");
      if (!*header.fortran_order && !Take("False")) return Expected("True or False");
    } else if (key == "shape") {
      TW_ASSIGN_OR_RETURN(header.shape, ParseShape());
    } else {
      return InvalidArgument("the header has an unknown key, %s", Quote(key));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string_view> ParseString() {
    const char quote = Take("'") ? '\'' : '"';
    if (quote == '"' && !Take("\"")) return Expected("a string");
    const std::size_t end = rest_.find(quote);
    if (end == std::string_view::npos) return Expected("a closing quote");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  absl::StatusOr<Shape> ParseShape() {
    Shape shape;
    if (!Take("(")) return Expected("'('");
    while (!Take(")")) {
      std::int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (error != std::errc()) return Expected("an extent that fits in 64 bits");
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(extent);
      Take("L");  // Python 2 marks long integers.
      if (!Take(",") && !rest_.starts_with(')')) return Expected("',' or ')'");
    }
    return shape;
  }

  void SkipSpaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool Take(std::string_view token) {
    SkipSpaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  absl::Status Expected(std::string_view what) const {
    return InvalidArgument("the header is damaged: expected %s at %s", what,
                           Quote(rest_.substr(0, std::min(rest_.find("  "), std::size_t{24}))));
  }

  std::string_view rest_;
};

// Takes the magic, the version and the header off the front of `file`, and returns the header.
absl::StatusOr<std::string_view> TakeHeader(std::string_view& file) {
  constexpr std::size_t kLengthAt = kNpyMagic.size() + 2;
  const auto cut_off = [size = file.size()] {
    return InvalidArgument("the file is cut off in its header, after %d bytes", size);
  };

  if (!kNpyMagic.starts_with(file.substr(0, kNpyMagic.size()))) {
    return InvalidArgument("not a .npy file: it starts with %s", Quote(file.substr(0, 16)));
  }
  if (file.size() < kLengthAt) return cut_off();
  const auto major = static_cast<std::uint8_t>(file[kLengthAt - 2]);
  const auto minor = static_cast<std::uint8_t>(file[kLengthAt - 1]);
  if (major < 1 || major > 3 || minor != 0) {
    return InvalidArgument(".npy version %d.%d is not 1.0, 2.0 or 3.0", major, minor);
  }

  const std::size_t header_at = kLengthAt + (major == 1 ? 2 : 4);
  if (file.size() < header_at) return cut_off();
  std::uint32_t length = 0;
  std::memcpy(&length, &file[kLengthAt], header_at - kLengthAt);
  if (header_at + length > kLongestNpyHeader) {
    return InvalidArgument("the header has %d bytes; the limit is %d", header_at + length,
                           kLongestNpyHeader);
  }
  if (length > file.size() - header_at) return cut_off();
  const std::string_view header = file.substr(header_at, length);
  file.remove_prefix(header_at + length);
  return header;
}

Strides ColumnMajorStrides(Shape shape) {
  std::ranges::reverse(shape);
  Strides strides = RowMajorStrides(shape);
  std::ranges::reverse(strides);
  return strides;
}

// The view points to the end of the header, however few of the elements `start` has.
absl::StatusOr<StoredTensor> ParseStart(std::span<const std::byte> start, std::size_t file_size,
                                        std::optional<DType> raw_dtype) {
  std::string_view data(reinterpret_cast<const char*>(start.data()), start.size());
  TW_ASSIGN_OR_RETURN(const std::string_view text, TakeHeader(data));
  TW_ASSIGN_OR_RETURN(const Header header, HeaderParser(text).Parse());
  TW_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(*header.descr, raw_dtype));
  const Shape& shape = *header.shape;
  TW_ASSIGN_OR_RETURN(const std::size_t size, CheckedByteSize(dtype, shape));

  const std::size_t data_size = data.size() + (file_size - start.size());
  if (data_size < size) {
    return InvalidArgument("the file is cut off: %s %s needs %d bytes of data, and it has %d",
                           NameOf(dtype), ToString(shape), size, data_size);
  }
  if (data.substr(std::min(size, data.size())).starts_with(kNpyMagic)) {
    return InvalidArgument("the file holds several arrays; save each in a file of its own");
  }
  if (data_size > size) {
    return InvalidArgument("the file goes on after its array: %s %s needs %d bytes, and it has %d",
                           NameOf(dtype), ToString(shape), size, data_size);
  }
  Strides strides = *header.fortran_order ? ColumnMajorStrides(shape) : Strides{};
  const bool big_endian = header.descr->starts_with('>') && SizeOf(dtype) > 1;
  return StoredTensor{.view = TensorView(dtype, data.data(), shape, std::move(strides)),
                      .encoding = big_endian ? Encoding::kBigEndian : Encoding::kNative};
}

}  // namespace

absl::StatusOr<StoredTensor> ParseNpy(std::span<const std::byte> file,
                                      std::optional<DType> raw_dtype) {
  return ParseStart(file, file.size(), raw_dtype);
}

absl::Status CheckNpyHeader(std::span<const std::byte> start, std::size_t file_size,
                            std::optional<DType> raw_dtype) {
  return ParseStart(start, file_size, raw_dtype).status();
}

std::optional<DType> DTypeOfDescr(std::string_view descr) {
  const auto* found = std::ranges::find(kTypeCodes, WithoutByteOrder(descr), &TypeCode::code);
  if (found == kTypeCodes.end()) return std::nullopt;
  return found->dtype;
}

absl::StatusOr<std::string> NpyHeader(const TensorType& type) {
  const auto* found = std::ranges::find(kTypeCodes, type.dtype, &TypeCode::dtype);
  if (found == kTypeCodes.end()) {
    return InvalidArgument(".npy has no %s; %s", NameOf(type.dtype),
                           type.dtype == DType::kBFloat16
                               ? "write a .safetensors file, or add --out-dtype float32"
                               : "add --out-dtype complex64");
  }
  std::string dict =
      absl::StrFormat("{'descr': '%c%s', 'fortran_order': False, 'shape': (%s%s), }",
                      SizeOf(type.dtype) == 1 ? '|' : '<', found->code,
                      absl::StrJoin(type.shape, ", "), type.shape.size() == 1 ? "," : "");

  constexpr std::size_t kPrefix = kNpyMagic.size() + 4;
  dict.resize(RoundUp(kPrefix + dict.size() + 1, std::size_t{64}) - kPrefix, ' ');
  dict.back() = '\n';
  std::string header(kNpyMagic);
  header += {1, 0, static_cast<char>(dict.size() & 0xff), static_cast<char>(dict.size() >> 8)};
  return header + dict;
}

}  // namespace tensorwire::cli
