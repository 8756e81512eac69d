#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "core/task.h"
#include "kernels/backend.h"
#include "server/engine/memory/buffer.h"
#include "server/engine/queues/tenant_usage.h"
#include "server/engine/queues/wait_queue.h"

namespace tensorwire::engine {

// Hands out the inputs and outputs of calls in flight from one region, which is pinned once because
// pinning takes longer than a call. Thread-safe. It outlives its buffers.
class HostPool {
 public:
  HostPool(Memory region, std::size_t bytes, std::size_t max_waiting, ThreadPool& workers);

  // Waits until it can give all of them. A call never holds some while it waits for others, so
  // calls cannot deadlock. One tenant gets half of the pool for large jobs and an eighth for small
  // ones, or one job of any size. RESOURCE_EXHAUSTED at once if they could never fit.
  Task<absl::StatusOr<std::vector<Buffer>>> Reserve(std::span<const std::size_t> sizes,
                                                    SizeClass size_class,
                                                    const CallContext& context);

  std::size_t capacity() const { return capacity_; }
  std::size_t used() const { return used_; }
  const WaitQueue& queue() const { return queue_; }

 private:
  bool TakeAll(std::span<const std::size_t> sizes, std::span<std::size_t> offsets)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(queue_);
  std::optional<std::size_t> Take(std::size_t size) ABSL_EXCLUSIVE_LOCKS_REQUIRED(queue_);
  void GiveBack(std::size_t offset, std::size_t size) ABSL_EXCLUSIVE_LOCKS_REQUIRED(queue_);
  Buffer Wrap(std::size_t offset, std::size_t size, TenantUsage::Share share);

  const Memory region_;
  const std::size_t capacity_;
  WaitQueue queue_;
  std::array<TenantUsage, 2> usage_;  // By SizeClass.
  std::map<std::size_t, std::size_t> free_
      ABSL_GUARDED_BY(queue_);  // Offset to size; never two that touch.
  std::atomic<std::size_t> used_ = 0;
};

}  // namespace tensorwire::engine
