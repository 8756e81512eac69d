// What the command's tests share.

#pragma once

#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <string>

#include <absl/strings/str_format.h>
#include <gtest/gtest.h>

#include "client/cli/formats/print.h"
#include "client/cli/formats/tensor_file.h"
#include "tests/support/process.h"

namespace tensorwire::cli {

// A file that tests/cli/data/make_fixtures.py wrote.
inline std::string Fixture(const std::string& name) {
  return testing::SourcePath("tests/cli/data/" + name);
}

inline std::string ReadBytes(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

// "int64 [1, 2]".
inline std::string Show(const TensorView& view) {
  return absl::StrFormat("%s %s", NameOf(view.dtype()), FormatTensor(view));
}

inline std::string Show(const absl::Status& status) {
  return absl::StrFormat("error: %s", status.message());
}

inline std::string ShowFile(const std::string& name, std::optional<DType> raw_dtype = {}) {
  const absl::StatusOr<InputFile> file = InputFile::Open(name, raw_dtype);
  return file.ok() ? Show(file->view()) : Show(file.status());
}

// Gives each test an empty folder.
class FolderTest : public ::testing::Test {
 protected:
  std::string Path(const std::string& name) const { return folder_.path() / name; }

  // Returns the file's path.
  std::string Write(const std::string& name, const std::string& bytes) const {
    std::ofstream(Path(name), std::ios::binary) << bytes;
    return Path(name);
  }

  std::set<std::string> Listing() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_.path())) {
      names.insert(entry.path().filename());
    }
    return names;
  }

 private:
  testing::TempDirectory folder_;
};

}  // namespace tensorwire::cli
