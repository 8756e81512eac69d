#include "server/engine/kernel_cache.h"

#include <utility>

namespace tensorwire::engine {

Task<absl::StatusOr<SharedKernel>> KernelCache::Get(const plan::Stage& stage) {
  Waiter waiter;
  SharedKernel kernel = FindOrJoin(stage, waiter);
  if (kernel != nullptr) co_return kernel;
  co_await waiter.woken;
  co_return std::move(waiter.kernel);
}

SharedKernel KernelCache::FindOrJoin(const plan::Stage& stage, Waiter& waiter) {
  std::string key = backend_.KernelKey(stage);
  const std::lock_guard lock(mutex_);
  if (SharedKernel kernel = cache_.Find(key)) return kernel;
  std::vector<Waiter*>& waiters = compiling_[key];
  waiters.push_back(&waiter);
  // The stage lives as long as its call waits.
  if (waiters.size() == 1) {
    compilers_.Post([this, key = std::move(key), &stage] { Compile(key, stage); });
  }
  return nullptr;
}

void KernelCache::Compile(const std::string& key, const plan::Stage& stage) {
  ++compiles_;
  const absl::StatusOr<SharedKernel> kernel = backend_.Compile(stage);
  SharedKernel displaced;
  const std::lock_guard lock(mutex_);
  if (kernel.ok()) displaced = cache_.Insert(key, *kernel);
  const auto waiters = compiling_.extract(key);
  for (Waiter* waiter : waiters.mapped()) {
    waiter->kernel = kernel;
    workers_.Post([waiter] { waiter->woken.Set(); });
  }
}

}  // namespace tensorwire::engine
