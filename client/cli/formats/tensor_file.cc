#include "client/cli/formats/tensor_file.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <set>
#include <string_view>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "client/cli/formats/npy.h"
#include "client/cli/formats/npz.h"
#include "client/cli/formats/safetensors.h"
#include "core/status.h"

namespace tensorwire::cli {
namespace {

struct PathAndKey {
  std::string path;
  std::optional<std::string> key;
};

// Prefers a reading in which the file exists.
PathAndKey SplitKey(const std::string& name) {
  std::error_code unused;
  if (std::filesystem::exists(name, unused)) return {name};
  std::optional<PathAndKey> first;
  for (std::size_t colon = name.find(':'); colon != std::string::npos;
       colon = name.find(':', colon + 1)) {
    PathAndKey split{name.substr(0, colon), name.substr(colon + 1)};
    if (std::filesystem::is_regular_file(split.path, unused)) return split;
    if (!first && FormatOfName(split.path)) first = std::move(split);
  }
  return first.value_or(PathAndKey{name});
}

// Says what a file is, if it is one that people take for a tensor file.
std::optional<std::string_view> DescribeForeign(std::string_view start) {
  constexpr auto kSignatures = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"\x1f\x8b\x08", "compressed with gzip"},
      {"\x89HDF", "an HDF5 file"},
      {"\x80\x02", "a Python pickle"},
      {"\x80\x03", "a Python pickle"},
      {"\x80\x04", "a Python pickle"},
      {"\x80\x05", "a Python pickle"},
      {"\xff\xfe", "text, like CSV"},
      {"version https://git-lfs", "a Git LFS pointer (git lfs pull fetches the file)"},
  });
  if (start.empty()) return "empty";
  for (const auto& [signature, description] : kSignatures) {
    if (start.starts_with(signature)) return description;
  }
  const auto is_text = [](unsigned char c) { return c >= ' ' || absl::ascii_isspace(c); };
  if (std::ranges::all_of(start, is_text)) return "text, like CSV";
  return std::nullopt;
}

// What is in a file counts for more than its name.
absl::StatusOr<FileFormat> DetectFormat(const std::string& path, std::span<const std::byte> file) {
  const std::string_view start(reinterpret_cast<const char*>(file.data()),
                               std::min(file.size(), std::size_t{256}));
  if (start.starts_with(kNpyMagic)) return FileFormat::kNpy;
  // A zip archive's first member, or the end of one that has none.
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return FileFormat::kNpz;
  // The high bytes of the header's length, and the header's first character.
  if (start.find(std::string_view("\0\0\0\0{", 5)) == 4) return FileFormat::kSafetensors;

  const std::optional<std::string_view> foreign = DescribeForeign(start);
  if (const std::optional<FileFormat> named = FormatOfName(path); named && !foreign) return *named;
  return InvalidArgument("the file is %s; give a .npy, .npz or .safetensors file",
                         foreign.value_or("in an unknown format"));
}

absl::StatusOr<FileLayout> LayOut(const std::string& path, std::span<const TensorType> results) {
  if (FormatOfName(path) == FileFormat::kSafetensors) return LayOutSafetensors(results);
  if (results.size() != 1) {
    return InvalidArgument(
        "the program has %d results, and a .npy file holds one; give -o for each, or write a "
        ".safetensors file",
        results.size());
  }
  TW_ASSIGN_OR_RETURN(const std::string header, NpyHeader(results[0]));
  TW_ASSIGN_OR_RETURN(const std::size_t size, CheckedByteSize(results[0].dtype, results[0].shape));
  return FileLayout{.header = header, .offsets = {header.size()}, .size = header.size() + size};
}

}  // namespace

std::optional<FileFormat> FormatOfName(const std::string& name) {
  if (absl::EndsWithIgnoreCase(name, ".npy")) return FileFormat::kNpy;
  if (absl::EndsWithIgnoreCase(name, ".npz")) return FileFormat::kNpz;
  if (absl::EndsWithIgnoreCase(name, ".safetensors")) return FileFormat::kSafetensors;
  return std::nullopt;
}

absl::StatusOr<InputFile> InputFile::Open(const std::string& name, std::optional<DType> raw_dtype) {
  const auto [path, key] = SplitKey(name);
  absl::StatusOr<MappedFile> mapped = MappedFile::Open(path);
  if (!mapped.ok()) return Within(path, mapped.status());
  InputFile file(*std::move(mapped), key);
  TW_RETURN_IF_ERROR(Within(path, file.Read(raw_dtype)));
  return file;
}

absl::Status InputFile::Read(std::optional<DType> raw_dtype) {
  TW_ASSIGN_OR_RETURN(const StoredTensor stored, Find(raw_dtype));
  tensors_in_file_ = stored.tensors_in_file;
  view_ = stored.view;
  if (stored.encoding == Encoding::kNative) return absl::OkStatus();
  TW_ASSIGN_OR_RETURN(loaded_, Decode(stored));
  view_ = TensorView(loaded_->dtype(), loaded_->bytes().data(), view_.shape(), view_.strides());
  return absl::OkStatus();
}

absl::StatusOr<StoredTensor> InputFile::Find(std::optional<DType> raw_dtype) {
  TW_ASSIGN_OR_RETURN(const FileFormat format, DetectFormat(file_.path(), file_.bytes()));
  if (format == FileFormat::kSafetensors) return ParseSafetensors(file_.bytes(), key_);
  if (format == FileFormat::kNpz) {
    TW_ASSIGN_OR_RETURN(NpzMember member, ReadNpz(file_.bytes(), key_, raw_dtype));
    loaded_ = std::move(member.npy);
    return member.stored;
  }
  if (key_) return InvalidArgument("a .npy file has no keys; leave out %s", Quote(":" + *key_));
  return ParseNpy(file_.bytes(), raw_dtype);
}

absl::Status InputFile::CheckUnchanged() const {
  return Within(file_.path().string(), file_.CheckUnchanged());
}

absl::Status InputFile::CheckReplaceable(const std::string& path,
                                         std::span<const InputFile> inputs) {
  std::size_t held = 0;
  std::set<std::optional<std::string>> keys;
  for (const InputFile& input : inputs) {
    if (std::error_code unused; !std::filesystem::equivalent(path, input.file_.path(), unused)) {
      continue;
    }
    held = input.tensors_in_file_;
    keys.insert(input.key_);
  }
  if (keys.size() >= held) return absl::OkStatus();
  return InvalidArgument(
      "the results would replace the whole file, and lose the %d of its %d tensors that are not "
      "inputs; write to another file",
      held - keys.size(), held);
}

absl::StatusOr<OutputFiles> OutputFiles::Create(const std::vector<std::string>& paths,
                                                std::span<const TensorType> results,
                                                std::span<const InputFile> inputs) {
  if (paths.size() != 1 && paths.size() != results.size()) {
    return InvalidArgument("there are %d output files, and the program has %d result%s",
                           paths.size(), results.size(), results.size() == 1 ? "" : "s");
  }
  OutputFiles files;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const auto share = paths.size() == 1 ? results : results.subspan(i, 1);
    TW_RETURN_IF_ERROR(Within(paths[i], InputFile::CheckReplaceable(paths[i], inputs)));
    TW_RETURN_IF_ERROR(Within(paths[i], files.Add(paths[i], share)));
  }
  return files;
}

absl::Status OutputFiles::Add(const std::string& path, std::span<const TensorType> results) {
  TW_ASSIGN_OR_RETURN(const FileLayout layout, LayOut(path, results));
  TW_ASSIGN_OR_RETURN(std::unique_ptr<PendingFile> pending, PendingFile::Create(path, layout.size));
  std::byte* const start = pending->bytes().data();
  std::memcpy(start, layout.header.data(), layout.header.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    views_.emplace_back(results[i].dtype, start + layout.offsets[i], results[i].shape);
  }
  files_.push_back({path, std::move(pending)});
  return absl::OkStatus();
}

absl::Status OutputFiles::Seal() {
  views_.clear();
  for (const auto& [path, pending] : files_) TW_RETURN_IF_ERROR(Within(path, pending->Seal()));
  return absl::OkStatus();
}

absl::Status OutputFiles::Commit() {
  std::string written;
  for (const auto& [path, pending] : files_) {
    const absl::Status status = Within(path, pending->Commit());
    if (!status.ok()) return {status.code(), absl::StrCat(status.message(), written)};
    absl::StrAppend(&written, "; ", path, " has its new contents");
  }
  return absl::OkStatus();
}

}  // namespace tensorwire::cli
