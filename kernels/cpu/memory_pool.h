#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "core/mutex.h"
#include "kernels/backend.h"

namespace tensorwire::cpu {

// Pages from the system, which get back to it as soon as they are freed.
absl::StatusOr<Memory> MapMemory(std::size_t bytes);

// The memory of tensors and temporaries. malloc would keep what is freed, so that tensors of one
// size followed by tensors of another would take twice the limit. This maps each buffer instead.
//
// New pages are slow to touch, so it keeps some freed buffers for reuse. With those it holds at
// most 8 MiB more than has ever been in use at once.
//
// Thread-safe. It outlives its buffers.
class MemoryPool {
 public:
  MemoryPool() = default;
  MemoryPool(const MemoryPool&) = delete;
  ~MemoryPool();

  absl::StatusOr<Memory> Allocate(std::size_t bytes);

 private:
  using Pages = std::span<std::byte>;

  // Null if none of that size is kept.
  std::byte* Reuse(std::size_t bytes);
  void Free(Pages pages);
  // Counts `added` bytes as in use, and unmaps the oldest kept buffers that are then too many.
  void Trim(std::size_t added);

  AdaptiveMutex mutex_;
  std::vector<Pages> kept_ ABSL_GUARDED_BY(mutex_);
  std::size_t kept_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::size_t used_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::size_t most_used_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensorwire::cpu
