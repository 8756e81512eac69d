#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include <absl/status/statusor.h>

#include "core/overload.h"
#include "core/status.h"
#include "server/engine/call_context.h"
#include "server/engine/queues/tenant_usage.h"

namespace tensorwire::rpc {

// Bounds the open calls of one kind, since each costs some memory however idle it is. No tenant
// gets more than half of them. Thread-safe. It outlives its places.
class CallLimit {
  struct Leave {
    void operator()(std::atomic<std::int64_t>* open) const { --*open; }
  };

 public:
  struct Place {
    std::unique_ptr<std::atomic<std::int64_t>, Leave> in_all;
    engine::TenantUsage::Share of_tenant = {};
  };

  CallLimit(const char* kind, std::int64_t most) : kind_(kind), most_(most) {}

  absl::StatusOr<Place> Enter(const engine::CallContext& context) {
    const std::int64_t open = ++open_;
    Place place{{&open_, {}}};
    // Counting by tenant takes a lock, so it starts only once a quarter of the limit is in use.
    if (open <= most_ / 4) return place;
    if (open > most_) {
      return Overloaded(absl::StrFormat("the server is overloaded: it has its limit of %d open %s",
                                        most_, kind_));
    }
    const engine::Tenant tenant = context.tenant();
    place.of_tenant = beyond_.Add(tenant, 1);
    if (std::cmp_less_equal(beyond_.Of(tenant), most_ / 4)) return place;
    return Overloaded(absl::StrFormat(
        "the server is overloaded: this caller has its share of the limit of %d open %s", most_,
        kind_));
  }

  std::int64_t open() const { return open_; }

 private:
  const char* const kind_;
  const std::int64_t most_;
  std::atomic<std::int64_t> open_ = 0;
  // The calls that began when over a quarter of the limit was in use.
  engine::TenantUsage beyond_;
};

}  // namespace tensorwire::rpc
