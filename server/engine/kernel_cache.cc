#include "server/engine/kernel_cache.h"

#include <algorithm>
#include <utility>

#include <absl/container/inlined_vector.h>

#include "core/status.h"

namespace tensorwire::engine {

// The kernels that one call wants. The call waits until none is awaited, so its stages outlive
// their compiles.
struct KernelCache::Order {
  std::span<const plan::Stage> stages;
  const CallContext& context;
  absl::InlinedVector<std::string, 2> keys = {};
  std::vector<SharedKernel> kernels = {};
  std::vector<std::size_t> unstarted = {};  // Stages.
  int awaited = 0;                          // Stages whose kernels some thread is compiling.
  int threads = 0;                          // That it has set to work itself.
  absl::Status status = {};
  Event done = {};
};

KernelCache::KernelCache(Backend& backend, std::size_t capacity, int threads, ThreadPool& workers)
    : backend_(backend),
      workers_(workers),
      kept_free_(std::max(threads / 5, 1)),
      cache_(capacity),
      free_threads_(threads),
      compilers_("tw-compile", threads) {}

Task<absl::StatusOr<std::vector<SharedKernel>>> KernelCache::Get(
    std::span<const plan::Stage> stages, const CallContext& context) {
  Order order{stages, context};
  if (!FillOrQueue(order)) co_await order.done;
  TW_CO_RETURN_IF_ERROR(order.status);
  co_return std::move(order.kernels);
}

// True if the cache had them all.
bool KernelCache::FillOrQueue(Order& order) {
  for (const plan::Stage& stage : order.stages) order.keys.push_back(backend_.KernelKey(stage));
  order.kernels.resize(order.keys.size());
  const std::lock_guard lock(mutex_);
  for (std::size_t i = 0; i < order.keys.size(); ++i) {
    order.kernels[i] = cache_.Find(order.keys[i]);
    if (order.kernels[i] == nullptr) order.unstarted.push_back(i);
  }
  if (order.unstarted.empty()) return true;
  orders_.push_back(&order);
  Dispatch();
  return false;
}

void KernelCache::Dispatch() {
  while (!orders_.empty()) {
    const auto neediest = std::ranges::min_element(orders_, {}, &Order::threads);
    Order& order = **neediest;
    if (free_threads_ <= (order.threads > 0 ? kept_free_ : 0)) return;
    orders_.erase(neediest);
    StartNext(order);
    if (!order.unstarted.empty()) orders_.push_back(&order);
    WakeIfDone(order);
  }
}

void KernelCache::StartNext(Order& order) {
  order.status.Update(order.context.Check());
  if (!order.status.ok()) return order.unstarted.clear();
  const std::size_t stage = order.unstarted.back();
  order.unstarted.pop_back();
  order.kernels[stage] = cache_.Find(order.keys[stage]);
  if (order.kernels[stage] != nullptr) return;

  std::vector<Recipient>& recipients = compiling_[order.keys[stage]];
  recipients.push_back({&order, stage});
  ++order.awaited;
  if (recipients.size() > 1) return;
  ++order.threads;
  --free_threads_;
  compilers_.Post([this, &order, stage] { Compile(order, stage); });
}

void KernelCache::Compile(Order& order, std::size_t stage) {
  ++compiles_;
  const absl::StatusOr<SharedKernel> kernel = backend_.Compile(order.stages[stage]);
  SharedKernel displaced;
  const std::lock_guard lock(mutex_);
  --order.threads;
  ++free_threads_;
  if (kernel.ok()) displaced = cache_.Insert(order.keys[stage], *kernel);
  const auto recipients = compiling_.extract(order.keys[stage]);
  for (const Recipient& recipient : recipients.mapped()) {
    recipient.order->kernels[recipient.stage] = kernel.value_or(nullptr);
    recipient.order->status.Update(kernel.status());
    --recipient.order->awaited;
    WakeIfDone(*recipient.order);
  }
  Dispatch();
}

// The order may be gone when this returns.
void KernelCache::WakeIfDone(Order& order) {
  if (order.awaited == 0 && order.unstarted.empty()) workers_.Post([&order] { order.done.Set(); });
}

}  // namespace tensorwire::engine
