#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "core/task.h"
#include "core/thread_pool.h"
#include "kernels/backend.h"
#include "server/engine/lru_cache.h"

namespace tensorwire::engine {

using SharedKernel = std::shared_ptr<const Kernel>;

// Compiles each kernel once, however many calls want it, on threads of its own and outside its
// lock. Failures are not remembered. Thread-safe.
class KernelCache {
 public:
  // Calls that had to wait resume on `workers`.
  KernelCache(Backend& backend, std::size_t capacity, ThreadPool& workers)
      : backend_(backend), workers_(workers), cache_(capacity), compilers_("tw-compile", 2) {}

  Task<absl::StatusOr<SharedKernel>> Get(const plan::Stage& stage);

  std::int64_t compiles() const { return compiles_; }

 private:
  struct Waiter {
    absl::StatusOr<SharedKernel> kernel;
    Event woken;
  };

  SharedKernel FindOrJoin(const plan::Stage& stage, Waiter& waiter);
  void Compile(const std::string& key, const plan::Stage& stage);

  Backend& backend_;
  ThreadPool& workers_;
  std::atomic<std::int64_t> compiles_ = 0;
  std::mutex mutex_;
  LruCache<SharedKernel> cache_;
  std::map<std::string, std::vector<Waiter*>> compiling_;
  ThreadPool compilers_;
};

}  // namespace tensorwire::engine
