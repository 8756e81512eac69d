#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "kernels/cuda/disk_cache.h"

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

  // Its release, patch level and build, in its own words. Takes a small compile.
  absl::StatusOr<std::string> Version() const;

 private:
  struct Api;
  explicit Compiler(std::shared_ptr<const Api> api) : api_(std::move(api)) {}

  std::shared_ptr<const Api> api_;
};

// Compiles only what a DiskCache lacks. A hit makes no call to NVRTC. Thread-safe.
class CachingCompiler {
 public:
  struct Code {
    std::vector<char> bytes;
    bool is_from_disk = false;
  };

  // Without `options` it keeps nothing. With them it compiles once, for NVRTC's version, and so
  // fails if NVRTC is broken, which hits would hide.
  static absl::StatusOr<CachingCompiler> Create(Compiler compiler,
                                                const std::optional<DiskCache::Options>& options);

  absl::StatusOr<Code> Compile(const std::string& source, Target target) const;

 private:
  explicit CachingCompiler(Compiler compiler) : compiler_(std::move(compiler)) {}

  Compiler compiler_;
  std::string toolchain_;             // A digest of NVRTC's version and the headers.
  std::unique_ptr<DiskCache> cache_;  // May be null.
};

}  // namespace tensorwire::cuda
