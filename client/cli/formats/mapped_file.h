// Files as memory, so that their size is not limited by the machine's.

#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

#include <absl/status/statusor.h>

namespace tensorwire::cli {

// Unmaps a file.
struct Unmap {
  std::size_t size;
  void operator()(std::byte* data) const;
};

// A regular file, mapped for reading. Moving it does not move the bytes. Its errors, like those of
// PendingFile, leave it to the caller to name the file.
class MappedFile {
 public:
  static absl::StatusOr<MappedFile> Open(const std::filesystem::path& path);

  std::span<const std::byte> bytes() const { return {data_.get(), data_.get_deleter().size}; }
  const std::filesystem::path& path() const { return path_; }

  // The mapping shows what others write to the file, so the bytes that were read from it belong
  // together only if this succeeds afterwards. Renaming or deleting the file does no harm.
  absl::Status CheckUnchanged() const;

 private:
  MappedFile() = default;

  std::filesystem::path path_;
  struct stat opened_{};
  std::unique_ptr<std::byte, Unmap> data_;
};

// Touching a mapped page that its file has lost raises SIGBUS. After this call, that ends the
// process with a message and an exit status of 1.
void ExitWhenAMappedFileShrinks();

// A file that is written in memory and then takes the place of `path`, all at once. Until Commit,
// `path` is as it was, and destroying this leaves nothing behind. On file systems with O_TMPFILE,
// neither does killing the process.
class PendingFile {
 public:
  // Reserves all `size` bytes on the disk, so that writing them cannot fail. A symbolic link is
  // followed, and an existing file lends its permissions and, where that is allowed, its owner.
  static absl::StatusOr<std::unique_ptr<PendingFile>> Create(const std::filesystem::path& path,
                                                             std::size_t size);

  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  std::span<std::byte> bytes() { return {data_.get(), data_.get_deleter().size}; }

  // Ends the writing, and does all that is slow or likely to fail. To replace several files, seal
  // them all before committing any.
  absl::Status Seal();
  absl::Status Commit();

 private:
  PendingFile() = default;

  absl::Status OpenTemporary();

  std::filesystem::path target_;
  std::filesystem::path temporary_;  // Empty while the file has no name.
  bool replaces_ = false;
  int descriptor_ = -1;
  std::unique_ptr<std::byte, Unmap> data_;
};

// The file that writing to `path` would change, whether or not it exists.
absl::StatusOr<std::filesystem::path> ResolveLinks(std::filesystem::path path);

}  // namespace tensorwire::cli
