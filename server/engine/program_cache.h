#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include <absl/status/statusor.h>

#include "kernels/plan/program.h"
#include "server/engine/lru_cache.h"

namespace tensorwire::engine {

// plan::Check, remembered. Thread-safe.
class ProgramCache {
 public:
  explicit ProgramCache(std::size_t capacity) : cache_(capacity) {}

  absl::StatusOr<std::shared_ptr<const plan::Program>> Get(const plan::Source& source);

 private:
  std::mutex mutex_;
  LruCache<std::shared_ptr<const plan::Program>> cache_;
};

}  // namespace tensorwire::engine
