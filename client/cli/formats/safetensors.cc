#include "client/cli/formats/safetensors.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <numeric>
#include <string_view>
#include <utility>

#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::cli {
namespace {

using Json = nlohmann::json;

struct TypeName {
  std::string_view name;
  DType dtype;
  Encoding encoding = Encoding::kNative;
};

constexpr auto kTypeNames = std::to_array<TypeName>({
    {"BOOL", DType::kBool},
    {"I8", DType::kInt8},
    {"I16", DType::kInt16},
    {"I32", DType::kInt32},
    {"I64", DType::kInt64},
    {"U8", DType::kUInt8},
    {"U16", DType::kUInt16},
    {"U32", DType::kUInt32},
    {"U64", DType::kUInt64},
    {"F16", DType::kFloat16},
    {"BF16", DType::kBFloat16},
    {"F32", DType::kFloat32},
    {"F64", DType::kFloat64},
    {"C64", DType::kComplex64},
    // Last, so that uint8 is written as U8.
    {"F8_E4M3", DType::kUInt8, Encoding::kFloat8E4M3},
    {"F8_E5M2", DType::kUInt8, Encoding::kFloat8E5M2},
});

// The file starts with the size of the table.
constexpr std::size_t kLengthBytes = sizeof(std::uint64_t);

struct Entry {
  std::string key;
  std::string dtype;
  Shape shape;
  std::size_t begin;  // Counted from the end of the table.
  std::size_t end;
};

// Takes the table and its length off the front of `file`.
absl::StatusOr<Json> TakeTable(std::string_view& file) {
  constexpr std::size_t kLongestTable = 32_MiB;
  if (file.size() <= kLengthBytes) {
    return InvalidArgument("the file is cut off in its header, after %d bytes", file.size());
  }
  if (file[kLengthBytes] != '{') {
    return InvalidArgument("not a safetensors file: it starts with %s", Quote(file.substr(0, 16)));
  }
  std::uint64_t length = 0;
  std::memcpy(&length, file.data(), kLengthBytes);
  file.remove_prefix(kLengthBytes);
  if (length > file.size()) {
    return InvalidArgument("the file is cut off: its header needs %d bytes, and it has %d", length,
                           file.size());
  }
  if (length > kLongestTable) {
    return InvalidArgument("the header has %d bytes; the limit is %d", length, kLongestTable);
  }
  Json table = Json::parse(file.substr(0, length), nullptr, /*allow_exceptions=*/false);
  if (!table.is_object()) return InvalidArgument("the header is damaged: it is not valid JSON");
  file.remove_prefix(length);
  return table;
}

absl::StatusOr<Shape> ReadCounts(const Json& entry, const char* field) {
  const auto is_count = [](const Json& item) {
    return item.is_number_unsigned() && std::in_range<std::int64_t>(item.get<std::uint64_t>());
  };
  const auto list = entry.find(field);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_count)) {
    return InvalidArgument("'%s' is not a list of integers from 0 to 2^63 - 1", field);
  }
  Shape counts;
  for (const Json& item : *list) counts.push_back(item.get<std::int64_t>());
  return counts;
}

absl::StatusOr<Entry> ReadEntry(const std::string& key, const Json& entry) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) return InvalidArgument("it has no 'dtype'");
  TW_ASSIGN_OR_RETURN(Shape shape, ReadCounts(entry, "shape"));
  TW_ASSIGN_OR_RETURN(const Shape offsets, ReadCounts(entry, "data_offsets"));
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    return InvalidArgument("'data_offsets' is not a start and an end that follows it");
  }
  return Entry{key, dtype->get<std::string>(), std::move(shape),
               static_cast<std::size_t>(offsets[0]), static_cast<std::size_t>(offsets[1])};
}

// The format wants every byte of the data to belong to exactly one tensor.
absl::Status CheckOffsets(std::vector<Entry> entries, std::size_t data_size) {
  std::ranges::sort(entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  std::size_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      return InvalidArgument("the offsets %s: tensor %s starts at %d, and should start at %d",
                             entry.begin < end ? "overlap" : "leave a gap", Quote(entry.key),
                             entry.begin, end);
    }
    end = entry.end;
  }
  if (end == data_size) return absl::OkStatus();
  return InvalidArgument("the file %s: its offsets cover %d bytes of data, and it has %d",
                         end > data_size ? "is cut off" : "goes on after its tensors", end,
                         data_size);
}

absl::StatusOr<StoredTensor> Locate(const Entry& entry, std::string_view data) {
  const auto* type = std::ranges::find(kTypeNames, entry.dtype, &TypeName::name);
  if (type == kTypeNames.end()) {
    return InvalidArgument("dtype %s is not supported; convert it to F16, BF16 or F32",
                           Quote(entry.dtype));
  }
  TW_ASSIGN_OR_RETURN(const std::size_t size, CheckedByteSize(type->dtype, entry.shape));
  if (size != entry.end - entry.begin) {
    return InvalidArgument("%s %s needs %d bytes, and its offsets cover %d", type->name,
                           ToString(entry.shape), size, entry.end - entry.begin);
  }
  return StoredTensor{TensorView(type->dtype, data.data() + entry.begin, entry.shape),
                      type->encoding};
}

}  // namespace

absl::StatusOr<StoredTensor> ParseSafetensors(std::span<const std::byte> file,
                                              const std::optional<std::string>& key) {
  std::string_view data(reinterpret_cast<const char*>(file.data()), file.size());
  TW_ASSIGN_OR_RETURN(const Json table, TakeTable(data));

  std::vector<std::string> keys;
  std::vector<Entry> entries;
  for (const auto& [name, value] : table.get_ref<const Json::object_t&>()) {
    if (name == "__metadata__") continue;
    absl::StatusOr<Entry> entry = ReadEntry(name, value);
    if (!entry.ok()) return Within("tensor " + Quote(name), entry.status());
    keys.push_back(name);
    entries.push_back(*std::move(entry));
  }
  TW_RETURN_IF_ERROR(CheckOffsets(entries, data.size()));

  TW_ASSIGN_OR_RETURN(const std::size_t chosen, FindKey(keys, key));
  absl::StatusOr<StoredTensor> stored = Locate(entries[chosen], data);
  if (!stored.ok()) return Within("tensor " + Quote(keys[chosen]), stored.status());
  stored->tensors_in_file = keys.size();
  return stored;
}

absl::StatusOr<FileLayout> LayOutSafetensors(std::span<const TensorType> types) {
  // Padding between tensors is not allowed, but with the widest first they all stay aligned.
  std::vector<std::size_t> order(types.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [types](std::size_t i) { return std::pair(SizeOf(types[i].dtype), ~i); });

  FileLayout layout{.offsets = std::vector<std::size_t>(types.size())};
  Json table = Json::object();
  for (const std::size_t i : order) {
    const auto& [dtype, shape] = types[i];
    const auto* type = std::ranges::find(kTypeNames, dtype, &TypeName::dtype);
    if (type == kTypeNames.end()) {
      return InvalidArgument(".safetensors has no %s; %sadd --out-dtype complex64", NameOf(dtype),
                             dtype == DType::kComplex128 ? "write a .npy file, or " : "");
    }
    TW_ASSIGN_OR_RETURN(const std::size_t size, CheckedByteSize(dtype, shape));
    layout.offsets[i] = layout.size;
    layout.size += size;
    if (!std::in_range<std::int64_t>(layout.size)) {
      return InvalidArgument("the results together overflow a 64-bit byte count");
    }
    table[types.size() == 1 ? "result" : absl::StrCat("result", i)] = {
        {"dtype", type->name},
        {"shape", std::vector(shape.begin(), shape.end())},
        {"data_offsets", {layout.offsets[i], layout.size}}};
  }

  const std::string text = table.dump();
  layout.header = std::string(kLengthBytes, '\0') + text;
  layout.header.resize(RoundUp(layout.header.size(), std::size_t{64}), ' ');
  const std::uint64_t length = layout.header.size() - kLengthBytes;
  std::memcpy(layout.header.data(), &length, kLengthBytes);
  for (std::size_t& offset : layout.offsets) offset += layout.header.size();
  layout.size += layout.header.size();
  return layout;
}

}  // namespace tensorwire::cli
