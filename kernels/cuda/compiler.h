#pragma once

#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace tensorwire::cuda {

struct Target {
  int capability = 0;
  // For a GPU that is newer than NVRTC: PTX, from which the driver makes the machine code.
  bool is_ptx = false;
};

// NVRTC, loaded at run time so that a CUDA build starts without it. Needs no GPU. Thread-safe.
class Compiler {
 public:
  // FAILED_PRECONDITION if the library cannot be found.
  static absl::StatusOr<Compiler> Load();

  // What to compile to for a GPU of this compute capability, such as 90. FAILED_PRECONDITION if the
  // GPU is older than any that NVRTC knows.
  absl::StatusOr<Target> TargetFor(int capability) const;

  // Code for the driver to load. `source` may include the DeviceHeaders.
  absl::StatusOr<std::vector<char>> Compile(const std::string& source, Target target) const;

 private:
  struct Api;
  explicit Compiler(std::shared_ptr<const Api> api) : api_(std::move(api)) {}

  std::shared_ptr<const Api> api_;
};

}  // namespace tensorwire::cuda
