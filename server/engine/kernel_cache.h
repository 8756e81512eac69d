#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "core/task.h"
#include "core/thread_pool.h"
#include "kernels/backend.h"
#include "server/engine/call_context.h"
#include "server/engine/lru_cache.h"

namespace tensorwire::engine {

using SharedKernel = std::shared_ptr<const Kernel>;

// Compiles each kernel once, however many calls want it, on threads of its own and outside its
// lock. Failures are not remembered. Thread-safe.
//
// The kernels of one call compile side by side. A free thread goes to the call that has the fewest,
// and the last free ones only to calls that have none.
class KernelCache {
 public:
  // Calls that had to wait resume on `workers`.
  KernelCache(Backend& backend, std::size_t capacity, int threads, ThreadPool& workers);

  // One for each stage. A call that is given up starts no more compiles.
  Task<absl::StatusOr<std::vector<SharedKernel>>> Get(std::span<const plan::Stage> stages,
                                                      const CallContext& context);

  std::int64_t compiles() const { return compiles_; }

 private:
  struct Order;
  struct Recipient {
    Order* order;
    std::size_t stage;
  };

  bool FillOrQueue(Order& order);
  void Compile(Order& order, std::size_t stage);

  // These run under the lock.
  void Dispatch();
  void StartNext(Order& order);
  void WakeIfDone(Order& order);

  Backend& backend_;
  ThreadPool& workers_;
  const int kept_free_;
  std::atomic<std::int64_t> compiles_ = 0;
  std::mutex mutex_;
  LruCache<SharedKernel> cache_;
  std::vector<Order*> orders_;  // Those with stages that are not started. They take turns.
  std::map<std::string, std::vector<Recipient>> compiling_;
  int free_threads_;
  ThreadPool compilers_;
};

}  // namespace tensorwire::engine
