#pragma once

#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace tensorwire::cuda {

// NVRTC, loaded at run time so that a CUDA build starts without it. Needs no GPU. Thread-safe.
class Compiler {
 public:
  // FAILED_PRECONDITION if the library cannot be found.
  static absl::StatusOr<Compiler> Load();

  // Machine code for a compute capability, such as 90. `source` may include the DeviceHeaders.
  absl::StatusOr<std::vector<char>> Compile(const std::string& source, int architecture) const;

 private:
  struct Api;
  explicit Compiler(std::shared_ptr<const Api> api) : api_(std::move(api)) {}

  std::shared_ptr<const Api> api_;
};

}  // namespace tensorwire::cuda
