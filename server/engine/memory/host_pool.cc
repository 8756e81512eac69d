#include "server/engine/memory/host_pool.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::engine {

HostPool::HostPool(Memory region, std::size_t bytes, std::size_t max_waiting, ThreadPool& workers)
    : region_(std::move(region)),
      capacity_(bytes),
      queue_("host memory (--host-memory-limit)", max_waiting, workers),
      free_{{0, bytes}} {}

Task<absl::StatusOr<std::vector<Buffer>>> HostPool::Reserve(std::span<const std::size_t> sizes,
                                                            SizeClass size_class,
                                                            const CallContext& context) {
  // A little is kept for small jobs, so that large ones cannot shut them out.
  const std::size_t room =
      capacity_ - (size_class == SizeClass::kLarge ? std::min(8_MiB, capacity_ / 16) : 0);
  std::size_t total = 0;
  for (const std::size_t size : sizes) {
    total += RoundUp(size, kBufferAlignment);
    if (total > room) {
      co_return WithReason(
          Reason::kMessageTooLarge,
          ResourceExhausted(
              "the inputs and outputs need %s or more; a call may have %s of the %s of "
              "--host-memory-limit",
              FormatBytes(total), FormatBytes(room), FormatBytes(capacity_)));
    }
  }
  std::vector<std::size_t> offsets(sizes.size());
  std::vector<Buffer> buffers;
  buffers.reserve(sizes.size());
  const Tenant tenant = context.tenant();
  TenantUsage& usage = usage_[IndexOf(size_class)];
  const auto try_take = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(queue_) {
    if (!usage.Allows(tenant, total, capacity_ / (size_class == SizeClass::kLarge ? 2 : 8)))
      return Attempt::kTenantAtLimit;
    if (used_ + total > room || !TakeAll(sizes, offsets)) return Attempt::kNoRoom;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      buffers.push_back(
          Wrap(offsets[i], sizes[i], usage.Add(tenant, RoundUp(sizes[i], kBufferAlignment))));
    }
    return Attempt::kTaken;
  };
  TW_CO_RETURN_IF_ERROR(co_await queue_.Acquire(try_take, size_class, context));
  co_return buffers;
}

bool HostPool::TakeAll(std::span<const std::size_t> sizes, std::span<std::size_t> offsets) {
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const std::optional<std::size_t> offset = Take(sizes[i]);
    if (!offset) {
      while (i-- > 0) GiveBack(offsets[i], sizes[i]);
      return false;
    }
    offsets[i] = *offset;
  }
  return true;
}

// Takes the lowest address that fits, which keeps the memory in use compact, and so in the cache.
std::optional<std::size_t> HostPool::Take(std::size_t size) {
  if (size == 0) return 0;
  size = RoundUp(size, kBufferAlignment);
  const auto fit = std::ranges::find_if(free_, [&](const auto& gap) { return gap.second >= size; });
  if (fit == free_.end()) return std::nullopt;
  auto gap = free_.extract(fit);
  const std::size_t offset = gap.key();
  gap.key() += size;
  gap.mapped() -= size;
  if (gap.mapped() > 0) free_.insert(std::move(gap));
  used_ += size;
  return offset;
}

void HostPool::GiveBack(std::size_t offset, std::size_t size) {
  if (size == 0) return;
  size = RoundUp(size, kBufferAlignment);
  used_ -= size;
  auto after = free_.lower_bound(offset);
  if (after != free_.end() && after->first == offset + size) {
    size += after->second;
    after = free_.erase(after);
  }
  if (after != free_.begin()) {
    auto& [before_offset, before_size] = *std::prev(after);
    if (before_offset + before_size == offset) {
      before_size += size;
      return;
    }
  }
  free_.emplace_hint(after, offset, size);
}

Buffer HostPool::Wrap(std::size_t offset, std::size_t size, TenantUsage::Share share) {
  if (size == 0) return {};
  auto release = [this, offset, size, share = std::move(share)](std::byte* /*data*/) mutable {
    queue_.Update([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(queue_) {
      GiveBack(offset, size);
      share.reset();
    });
  };
  return {std::shared_ptr<std::byte>(region_.get() + offset, std::move(release)), size};
}

}  // namespace tensorwire::engine
