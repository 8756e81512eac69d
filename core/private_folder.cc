#include "core/private_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace tensorwire {
namespace {

bool IsPrivate(const Descriptor& opened, PrivateFolder::Forbid forbid) {
  struct stat about{};
  return fstat(opened.get(), &about) == 0 && about.st_uid == geteuid() &&
         (about.st_mode & static_cast<mode_t>(forbid)) == 0;
}

}  // namespace

std::filesystem::path XdgFolder(const char* variable, std::string_view below_home) {
  if (const char* folder = std::getenv(variable); folder != nullptr && *folder == '/') {
    return folder;
  }
  const char* const home = std::getenv("HOME");
  struct stat about{};
  if (home == nullptr || *home != '/' || stat(home, &about) != 0 || about.st_uid != geteuid()) {
    return {};
  }
  return std::filesystem::path(home) / below_home;
}

absl::StatusOr<PrivateFolder> PrivateFolder::Open(const std::filesystem::path& path,
                                                  Forbid forbid) {
  // Some file systems refuse to make a folder that exists, so only opening it decides.
  absl::Status not_made;
  std::filesystem::path partial;
  for (const std::filesystem::path& part : path) {
    partial /= part;
    if (mkdir(partial.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
      not_made.Update(LastFileError());
    }
  }
  Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!folder) {
    if (!not_made.ok()) return not_made;
    if (errno == ENOTDIR) return absl::FailedPreconditionError("it is a link or a file");
    return LastFileError();
  }
  if (!IsPrivate(folder, forbid)) {
    return absl::FailedPreconditionError("it is not this user's alone");
  }
  return PrivateFolder(std::move(folder), forbid);
}

absl::StatusOr<Descriptor> PrivateFolder::OpenFile(const std::string& name) const {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  Descriptor file(
      openat(descriptor(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file) return LastFileError();
  if (!IsPrivate(file, forbid_)) {
    return absl::FailedPreconditionError("its " + name + " is not this user's alone");
  }
  return file;
}

absl::StatusOr<Descriptor> PrivateFolder::CreateFile(const std::string& name,
                                                     std::string_view contents) const {
  Descriptor file(openat(descriptor(), name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                         S_IRUSR | S_IWUSR));
  if (!file) return LastFileError();
  while (!contents.empty()) {
    const ssize_t written = write(file.get(), contents.data(), contents.size());
    if (written < 0) {
      absl::Status error = LastFileError();
      unlinkat(descriptor(), name.c_str(), 0);
      return error;
    }
    contents.remove_prefix(written);
  }
  return file;
}

absl::Status LastFileError() {
  return absl::FailedPreconditionError(std::generic_category().message(errno));
}

}  // namespace tensorwire
