#include "client/cli/tensor_file.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <string_view>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "client/cli/element_text.h"
#include "client/cli/npy.h"
#include "client/cli/safetensors.h"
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
      {"PK\x03\x04", "a zip archive, like .npz or .pt (unzip a .npz to get .npy files)"},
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
  // The high bytes of the header's length, and the header's first character.
  if (start.find(std::string_view("\0\0\0\0{", 5)) == 4) return FileFormat::kSafetensors;

  const std::optional<std::string_view> foreign = DescribeForeign(start);
  if (const std::optional<FileFormat> named = FormatOfName(path); named && !foreign) return *named;
  return InvalidArgument("the file is %s; give a .npy file (numpy.save) or a .safetensors file",
                         foreign.value_or("in an unknown format"));
}

template <std::size_t kWordSize>
void ReverseEachWord(const std::byte* from, std::span<std::byte> to) {
  for (std::size_t at = 0; at < to.size(); at += kWordSize) {
    std::reverse_copy(from + at, from + at + kWordSize, &to[at]);
  }
}

// `view` is dense. The elements keep their order in memory, so its strides still apply.
absl::StatusOr<Tensor> SwapBytes(const TensorView& view) {
  TW_ASSIGN_OR_RETURN(Tensor swapped, Tensor::Allocate(view.dtype(), view.shape()));
  const std::size_t word_size = SizeOf(PartOf(view.dtype()));
  if (word_size == 2) ReverseEachWord<2>(view.data(), swapped.bytes());
  if (word_size == 4) ReverseEachWord<4>(view.data(), swapped.bytes());
  if (word_size == 8) ReverseEachWord<8>(view.data(), swapped.bytes());
  return swapped;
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
  if (absl::EndsWithIgnoreCase(name, ".safetensors")) return FileFormat::kSafetensors;
  return std::nullopt;
}

absl::StatusOr<InputFile> InputFile::Open(const std::string& name) {
  const auto [path, key] = SplitKey(name);
  absl::StatusOr<InputFile> file = Read(path, key);
  if (!file.ok()) return Within(path, file.status());
  return file;
}

absl::StatusOr<InputFile> InputFile::Read(const std::string& path,
                                          const std::optional<std::string>& key) {
  TW_ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path));
  TW_ASSIGN_OR_RETURN(const FileFormat format, DetectFormat(path, file.bytes()));
  if (format == FileFormat::kSafetensors) {
    TW_ASSIGN_OR_RETURN(TensorView view, ParseSafetensors(file.bytes(), key));
    return InputFile(std::move(file), std::move(view));
  }

  if (key) return InvalidArgument("a .npy file has no keys; leave out %s", Quote(":" + *key));
  TW_ASSIGN_OR_RETURN(const NpyArray array, ParseNpy(file.bytes()));
  if (!array.big_endian) return InputFile(std::move(file), array.view);
  TW_ASSIGN_OR_RETURN(Tensor swapped, SwapBytes(array.view));
  TensorView view(swapped.dtype(), swapped.bytes().data(), swapped.shape(), array.view.strides());
  return InputFile(std::move(swapped), std::move(view));
}

absl::StatusOr<OutputFiles> OutputFiles::Create(const std::vector<std::string>& paths,
                                                std::span<const TensorType> results) {
  if (paths.size() != 1 && paths.size() != results.size()) {
    return InvalidArgument("there are %d output files, and the program has %d result%s",
                           paths.size(), results.size(), results.size() == 1 ? "" : "s");
  }
  OutputFiles files;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const auto share = paths.size() == 1 ? results : results.subspan(i, 1);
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
  for (const auto& [path, pending] : files_) TW_RETURN_IF_ERROR(Within(path, pending->Commit()));
  return absl::OkStatus();
}

}  // namespace tensorwire::cli
