#include "client/cli/formats/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <random>
#include <string>
#include <string_view>
#include <system_error>
#include <tuple>

#include <absl/cleanup/cleanup.h>

#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::cli {
namespace {

namespace fs = std::filesystem;

// Through these links, a file that has no name can be given one.
constexpr char kOpenFiles[] = "/proc/self/fd";

absl::Status SystemError(std::string_view action, int error = errno) {
  return absl::FailedPreconditionError(
      absl::StrFormat("cannot %s: %s", action, std::generic_category().message(error)));
}

absl::Status CheckRegular(const struct stat& facts) {
  if (S_ISREG(facts.st_mode)) return absl::OkStatus();
  if (S_ISDIR(facts.st_mode)) return InvalidArgument("it is a directory, not a file");
  return InvalidArgument("it is a pipe or a device; only regular files can be mapped");
}

absl::StatusOr<std::unique_ptr<std::byte, Unmap>> Map(int descriptor, std::size_t size,
                                                      int protection) {
  if (size == 0) return std::unique_ptr<std::byte, Unmap>();
  void* data = mmap(nullptr, size, protection, MAP_SHARED, descriptor, 0);
  if (data == MAP_FAILED) return SystemError("map it");
  return std::unique_ptr<std::byte, Unmap>(static_cast<std::byte*>(data), Unmap{size});
}

fs::path TemporaryBeside(const fs::path& target) {
  std::random_device random;
  return target.parent_path() / absl::StrFormat(".tensorwire-%08x%08x", random(), random());
}

}  // namespace

void Unmap::operator()(std::byte* data) const { munmap(data, size); }

absl::StatusOr<MappedFile> MappedFile::Open(const fs::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return SystemError("read it");
  const absl::Cleanup closer = [descriptor] { close(descriptor); };

  MappedFile file;
  file.path_ = path;
  if (fstat(descriptor, &file.opened_) != 0) return SystemError("read it");
  TW_RETURN_IF_ERROR(CheckRegular(file.opened_));
  TW_ASSIGN_OR_RETURN(file.data_, Map(descriptor, file.opened_.st_size, PROT_READ));
  return file;
}

absl::Status MappedFile::CheckUnchanged() const {
  const auto version = [](const struct stat& facts) {
    return std::tuple(facts.st_size, facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec);
  };
  struct stat now{};
  const bool same_file = stat(path_.c_str(), &now) == 0 && now.st_dev == opened_.st_dev &&
                         now.st_ino == opened_.st_ino;
  if (!same_file || version(now) == version(opened_)) return absl::OkStatus();
  return absl::AbortedError("the file changed while it was read; try again once it is complete");
}

void ExitWhenAMappedFileShrinks() {
  std::signal(SIGBUS, [](int) {
    constexpr char kMessage[] =
        "tensorwire: a file was cut short, or its disk failed, while it was in use\n";
    std::ignore = write(STDERR_FILENO, kMessage, sizeof kMessage - 1);
    _exit(1);
  });
}

absl::StatusOr<std::unique_ptr<PendingFile>> PendingFile::Create(const fs::path& path,
                                                                 std::size_t size) {
  std::unique_ptr<PendingFile> file(new PendingFile);
  TW_ASSIGN_OR_RETURN(file->target_, ResolveLinks(path));

  struct stat old{};
  file->replaces_ = stat(file->target_.c_str(), &old) == 0;
  if (file->replaces_) {
    TW_RETURN_IF_ERROR(CheckRegular(old));
    // A rename would not ask.
    if (access(file->target_.c_str(), W_OK) != 0) return SystemError("write it");
  }

  TW_RETURN_IF_ERROR(file->OpenTemporary());
  if (file->replaces_) {
    if (fchown(file->descriptor_, old.st_uid, old.st_gid) != 0) {
      std::ignore = fchown(file->descriptor_, static_cast<uid_t>(-1), old.st_gid);
    }
    if (fchmod(file->descriptor_, old.st_mode & ACCESSPERMS) != 0) {
      return SystemError("keep its permissions");
    }
  }
  if (const int error = posix_fallocate(file->descriptor_, 0, static_cast<off_t>(size))) {
    return SystemError("reserve " + FormatBytes(size) + " for it", error);
  }
  TW_ASSIGN_OR_RETURN(file->data_, Map(file->descriptor_, size, PROT_READ | PROT_WRITE));
  return file;
}

absl::Status PendingFile::OpenTemporary() {
  const fs::path directory = target_.parent_path();
  if (access(kOpenFiles, X_OK) == 0) {
    descriptor_ = open(directory.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, DEFFILEMODE);
    if (descriptor_ >= 0) return absl::OkStatus();
  }
  const fs::path name = TemporaryBeside(target_);
  const std::string action = "create a file in " + directory.string();
  descriptor_ = open(name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, DEFFILEMODE);
  if (descriptor_ < 0) return SystemError(action);
  temporary_ = name;
  return absl::OkStatus();
}

PendingFile::~PendingFile() {
  data_.reset();
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status PendingFile::Seal() {
  data_ = std::unique_ptr<std::byte, Unmap>();
  // The old contents go only once the new are on the disk. A new file has nothing to lose.
  if (replaces_ && fdatasync(descriptor_) != 0) return SystemError("write it");
  // A network file system writes back, and reports its errors, whenever a descriptor is closed.
  if (close(dup(descriptor_)) != 0) return SystemError("write it");
  if (!temporary_.empty()) return absl::OkStatus();

  const fs::path name = TemporaryBeside(target_);
  const std::string link = absl::StrFormat("%s/%d", kOpenFiles, descriptor_);
  if (linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    return SystemError("write it");
  }
  temporary_ = name;
  return absl::OkStatus();
}

absl::Status PendingFile::Commit() {
  if (rename(temporary_.c_str(), target_.c_str()) != 0) return SystemError("write it");
  temporary_.clear();
  return absl::OkStatus();
}

absl::StatusOr<fs::path> ResolveLinks(fs::path path) {
  std::error_code error;
  path = fs::absolute(path, error);
  // weakly_canonical refuses a loop, but stops at a link to a file that does not exist yet.
  for (int links = 0; !error && links < 40; ++links) {
    path = fs::weakly_canonical(path, error);
    if (error) break;
    if (std::error_code missing; !fs::is_symlink(path, missing)) return path;
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return SystemError("write it", error ? error.value() : ELOOP);
}

}  // namespace tensorwire::cli
