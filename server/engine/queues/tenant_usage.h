#pragma once

#include <cstddef>
#include <memory>

#include <absl/container/flat_hash_map.h>

#include "core/mutex.h"
#include "server/engine/call_context.h"

namespace tensorwire::engine {

// Counts how much of one resource each tenant holds. Its owner enforces the limits. Thread-safe. It
// outlives its shares.
class TenantUsage {
  struct Refund {
    void operator()(TenantUsage* usage) const {
      const MutexLock lock(usage->mutex_);
      usage->total_ -= amount;
      const auto held = usage->held_.find(tenant);
      held->second -= amount;
      if (held->second == 0) usage->held_.erase(held);
    }
    Tenant tenant;
    std::size_t amount;
  };

 public:
  // Counts until it is destroyed.
  using Share = std::unique_ptr<TenantUsage, Refund>;

  Share Add(Tenant tenant, std::size_t amount) {
    if (amount == 0) return {};
    const MutexLock lock(mutex_);
    total_ += amount;
    held_[tenant] += amount;
    return {this, {tenant, amount}};
  }

  std::size_t Of(Tenant tenant) const {
    const MutexLock lock(mutex_);
    const auto found = held_.find(tenant);
    return found == held_.end() ? 0 : found->second;
  }

  // A tenant that holds nothing may take any amount, so that a share never rules a call out.
  bool Allows(Tenant tenant, std::size_t amount, std::size_t share) const {
    const std::size_t held = Of(tenant);
    return held == 0 || amount == 0 || held + amount <= share;
  }

  std::size_t total() const {
    const MutexLock lock(mutex_);
    return total_;
  }

 private:
  mutable AdaptiveMutex mutex_;
  absl::flat_hash_map<Tenant, std::size_t> held_ ABSL_GUARDED_BY(mutex_);
  std::size_t total_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace tensorwire::engine
