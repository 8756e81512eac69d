#include "client/cli/formats/npz.h"

#include <zip.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/cleanup/cleanup.h>

#include "client/cli/formats/npy.h"
#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::cli {
namespace {

struct CloseZip {
  void operator()(zip_t* archive) const { zip_discard(archive); }
  void operator()(zip_file_t* member) const { zip_fclose(member); }
};
using ZipArchive = std::unique_ptr<zip_t, CloseZip>;
using ZipMember = std::unique_ptr<zip_file_t, CloseZip>;

absl::Status DamagedArchive(std::string_view symptom) {
  return InvalidArgument("the archive is damaged or cut off (%s)", symptom);
}

absl::StatusOr<ZipArchive> OpenArchive(std::span<const std::byte> file) {
  zip_error_t error;
  zip_error_init(&error);
  const absl::Cleanup finisher = [&error] { zip_error_fini(&error); };
  zip_source_t* const source = zip_source_buffer_create(file.data(), file.size(), 0, &error);
  if (source == nullptr) return ResourceExhausted("%s", zip_error_strerror(&error));
  ZipArchive archive(zip_open_from_source(source, ZIP_RDONLY, &error));
  if (archive != nullptr) return archive;
  zip_source_free(source);  // Only an archive that opens takes it over.
  if (zip_error_code_zip(&error) == ZIP_ER_NOZIP) return DamagedArchive("it has no directory");
  return DamagedArchive(zip_error_strerror(&error));
}

// The index of each array's member, by its key. As in NumPy, the last of one name counts.
absl::StatusOr<std::map<std::string, zip_uint64_t>> ListArrays(zip_t* archive) {
  constexpr std::string_view kExtension = ".npy";
  std::map<std::string, zip_uint64_t> arrays;
  const auto count = static_cast<zip_uint64_t>(zip_get_num_entries(archive, 0));
  for (zip_uint64_t index = 0; index < count; ++index) {
    const char* const text = zip_get_name(archive, index, 0);
    if (text == nullptr) return DamagedArchive(zip_strerror(archive));
    const std::string_view name = text;
    // macOS keeps each file's attributes in that folder, under a name with the same ending.
    if (!name.ends_with(kExtension) || name.starts_with("__MACOSX/")) continue;
    arrays[std::string(name.substr(0, name.size() - kExtension.size()))] = index;
  }
  if (arrays.empty() && count > 0) {
    return InvalidArgument(
        "the file is a zip archive without .npy files; if it is from torch.save, save its tensors "
        "as .safetensors");
  }
  return arrays;
}

// The size of a member once it is extracted, if its bytes in the archive can hold that much.
absl::StatusOr<std::size_t> CheckedMemberSize(zip_t* archive, zip_uint64_t index,
                                              std::size_t archive_size) {
  // At best, deflate spends 2 bits on a run of 258 bytes.
  constexpr std::uint64_t kBestDeflateRatio = 1032;
  zip_stat_t facts;
  if (zip_stat_index(archive, index, 0, &facts) != 0) return DamagedArchive(zip_strerror(archive));
  if (facts.encryption_method != ZIP_EM_NONE) {
    return InvalidArgument("it is encrypted; unzip it to get a .npy file");
  }
  if (facts.comp_method != ZIP_CM_STORE && facts.comp_method != ZIP_CM_DEFLATE) {
    return InvalidArgument(
        "it is compressed with zip method %d, and not with deflate as numpy.savez_compressed does; "
        "unzip it to get a .npy file",
        facts.comp_method);
  }
  const std::uint64_t held = std::min<std::uint64_t>(facts.comp_size, archive_size);
  if (facts.size > held * (facts.comp_method == ZIP_CM_STORE ? 1 : kBestDeflateRatio)) {
    return DamagedArchive(absl::StrFormat("it claims %d bytes from only %d", facts.size, held));
  }
  return facts.size;
}

absl::Status ReadExactly(zip_file_t* member, std::span<std::byte> room) {
  constexpr std::size_t kPiece = 1_MiB;  // Stays in the cache until its CRC is computed.
  while (!room.empty()) {
    const zip_int64_t count = zip_fread(member, room.data(), std::min(room.size(), kPiece));
    if (count < 0) return DamagedArchive(zip_file_strerror(member));
    if (count == 0) return DamagedArchive("the data is shorter than its stated size");
    room = room.subspan(count);
  }
  return absl::OkStatus();
}

// libzip compares the CRC only in the read that finds the end.
absl::Status ReadEnd(zip_file_t* member) {
  std::byte extra{};
  const zip_int64_t count = zip_fread(member, &extra, 1);
  if (count < 0) return DamagedArchive(zip_file_strerror(member));
  if (count > 0) return DamagedArchive("the data is longer than its stated size");
  return absl::OkStatus();
}

absl::StatusOr<NpzMember> Extract(zip_t* archive, zip_uint64_t index, std::size_t archive_size,
                                  std::optional<DType> raw_dtype) {
  TW_ASSIGN_OR_RETURN(const std::size_t size, CheckedMemberSize(archive, index, archive_size));
  const ZipMember member(zip_fopen_index(archive, index, 0));
  if (member == nullptr) return DamagedArchive(zip_strerror(archive));

  std::vector<std::byte> start(std::min(size, kLongestNpyHeader));
  TW_RETURN_IF_ERROR(ReadExactly(member.get(), start));
  TW_RETURN_IF_ERROR(CheckNpyHeader(start, size, raw_dtype));

  TW_ASSIGN_OR_RETURN(Tensor npy,
                      Tensor::Allocate(DType::kUInt8, {static_cast<std::int64_t>(size)}));
  std::ranges::copy(start, npy.bytes().begin());
  TW_RETURN_IF_ERROR(ReadExactly(member.get(), npy.bytes().subspan(start.size())));
  TW_RETURN_IF_ERROR(ReadEnd(member.get()));
  TW_ASSIGN_OR_RETURN(StoredTensor stored, ParseNpy(npy.bytes(), raw_dtype));
  return NpzMember{std::move(npy), std::move(stored)};
}

}  // namespace

absl::StatusOr<NpzMember> ReadNpz(std::span<const std::byte> file,
                                  const std::optional<std::string>& key,
                                  std::optional<DType> raw_dtype) {
  TW_ASSIGN_OR_RETURN(const ZipArchive archive, OpenArchive(file));
  TW_ASSIGN_OR_RETURN(const auto arrays, ListArrays(archive.get()));
  std::vector<std::string> keys;
  keys.reserve(arrays.size());
  for (const auto& [name, index] : arrays) keys.push_back(name);
  TW_ASSIGN_OR_RETURN(const std::size_t chosen, FindKey(keys, key));

  absl::StatusOr<NpzMember> member =
      Extract(archive.get(), arrays.at(keys[chosen]), file.size(), raw_dtype);
  if (!member.ok()) return Within("tensor " + Quote(keys[chosen]), member.status());
  member->stored.tensors_in_file = keys.size();
  return member;
}

}  // namespace tensorwire::cli
