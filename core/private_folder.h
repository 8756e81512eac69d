// Folders in which one user keeps files that other users must not change, or must not read.

#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "core/sockets.h"

namespace tensorwire {

// An XDG base folder: `variable`, or else `below_home` in the user's home. Empty if there is no
// home, or if it is another user's, as under sudo.
std::filesystem::path XdgFolder(const char* variable, std::string_view below_home);

// Ownership is checked on what has been opened, so swapping a path after the check gains nothing.
// Links are refused. Errors are FAILED_PRECONDITION, and leave it to the caller to name the path.
class PrivateFolder {
 public:
  // What other users must be unable to do, to the folder and to its files.
  enum class Forbid : mode_t { kWriting = S_IWGRP | S_IWOTH, kEverything = S_IRWXG | S_IRWXO };

  // Makes the folder, and any above it, if they are missing.
  static absl::StatusOr<PrivateFolder> Open(const std::filesystem::path& path, Forbid forbid);

  // Opens a file for reading.
  absl::StatusOr<Descriptor> OpenFile(const std::string& name) const;

  // Makes a new file for this user alone. If it cannot be written whole, none is left.
  absl::StatusOr<Descriptor> CreateFile(const std::string& name, std::string_view contents) const;

  int descriptor() const { return folder_.get(); }

 private:
  PrivateFolder(Descriptor folder, Forbid forbid) : folder_(std::move(folder)), forbid_(forbid) {}

  Descriptor folder_;
  Forbid forbid_;
};

// What `errno` says, as FAILED_PRECONDITION.
absl::Status LastFileError();

}  // namespace tensorwire
