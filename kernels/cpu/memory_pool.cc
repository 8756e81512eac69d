#include "kernels/cpu/memory_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "core/host.h"
#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::cpu {
namespace {

constexpr std::size_t kPageBytes = 4_KiB;
constexpr std::size_t kHugePageBytes = 2_MiB;
constexpr std::size_t kLargestKept = 32_MiB;
constexpr std::size_t kMostKeptBytes = 256_MiB;
constexpr std::size_t kMostKeptBuffers = 64;
constexpr std::size_t kSlackBytes = 8_MiB;

absl::Status CannotAllocate(std::size_t bytes) {
  return ResourceExhausted("cannot allocate %s", FormatBytes(bytes));
}

// Null if there is not that much.
std::byte* MapPages(std::size_t bytes) {
  // An overcommitting kernel would say yes, and kill the process later.
  if (bytes > kLargestKept && bytes > UsableMemory()) return nullptr;
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  if (bytes >= kHugePageBytes) madvise(data, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(data);
}

}  // namespace

absl::StatusOr<Memory> MapMemory(std::size_t bytes) {
  std::byte* const data = MapPages(bytes);
  if (data == nullptr) return CannotAllocate(bytes);
  return Memory(data, [bytes](std::byte* memory) { munmap(memory, bytes); });
}

MemoryPool::~MemoryPool() {
  for (const Pages pages : kept_) munmap(pages.data(), pages.size());
}

absl::StatusOr<Memory> MemoryPool::Allocate(std::size_t bytes) {
  if (bytes < kPageBytes) {
    std::byte* const data = AllocateAligned(bytes);
    if (data == nullptr) return CannotAllocate(bytes);
    return Memory(data, [](std::byte* memory) { std::free(memory); });
  }
  bytes = RoundUp(bytes, kPageBytes);
  std::byte* data = Reuse(bytes);
  if (data == nullptr) {
    data = MapPages(bytes);
    if (data == nullptr) return CannotAllocate(bytes);
    Trim(bytes);
  }
  return Memory(data, [this, bytes](std::byte* memory) { Free({memory, bytes}); });
}

std::byte* MemoryPool::Reuse(std::size_t bytes) {
  const MutexLock lock(mutex_);
  const auto latest = std::ranges::find(kept_.rbegin(), kept_.rend(), bytes, &Pages::size);
  if (latest == kept_.rend()) return nullptr;
  std::byte* const data = latest->data();
  kept_.erase(std::next(latest).base());
  kept_bytes_ -= bytes;
  used_bytes_ += bytes;
  most_used_bytes_ = std::max(most_used_bytes_, used_bytes_);
  return data;
}

void MemoryPool::Free(Pages pages) {
  const bool keep = pages.size() <= kLargestKept;
  if (!keep) munmap(pages.data(), pages.size());
  {
    const MutexLock lock(mutex_);
    used_bytes_ -= pages.size();
    if (!keep) return;
    kept_.push_back(pages);
    kept_bytes_ += pages.size();
  }
  Trim(0);
}

void MemoryPool::Trim(std::size_t added) {
  std::vector<Pages> dropped;  // Unmapped outside the lock.
  {
    const MutexLock lock(mutex_);
    used_bytes_ += added;
    most_used_bytes_ = std::max(most_used_bytes_, used_bytes_);
    const std::size_t most = std::min(kMostKeptBytes, most_used_bytes_ - used_bytes_ + kSlackBytes);
    while (kept_bytes_ > most || kept_.size() > kMostKeptBuffers) {
      kept_bytes_ -= dropped.emplace_back(kept_.front()).size();
      kept_.erase(kept_.begin());
    }
  }
  for (const Pages pages : dropped) munmap(pages.data(), pages.size());
}

}  // namespace tensorwire::cpu
