#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>

#include <absl/status/statusor.h>

#include "core/task.h"
#include "server/engine/queues/tenant_usage.h"
#include "server/engine/queues/wait_queue.h"

namespace tensorwire::engine {

// Counts requests while the network layer holds them: from before they are read until their bytes
// are in the host pool. One tenant gets up to half of each size class, or one request of any size.
// Thread-safe. It outlives its reservations.
class ReceiveBudget {
 public:
  // Room for one request, until it is destroyed. Thread-safe.
  class Reservation {
   public:
    Reservation(ReceiveBudget& receive_budget, Tenant tenant)
        : receive_budget_(receive_budget), tenant_(tenant) {}
    Reservation(const Reservation&) = delete;
    ~Reservation() { Resize(0); }

    // Records the request's actual size. The memory is already in use, so this never waits or
    // fails.
    void Resize(std::size_t bytes);

   private:
    friend ReceiveBudget;

    // These run under the queue's lock.
    Attempt TryTake(std::size_t bytes, std::size_t overdraft);
    void Record(std::size_t bytes);

    ReceiveBudget& receive_budget_;
    const Tenant tenant_;
    std::atomic<std::size_t> bytes_ = 0;
    TenantUsage::Share share_;
  };

  // Its limits are shares of --host-memory-limit.
  ReceiveBudget(std::size_t host_memory_limit, ThreadPool& workers);

  // What is known of a request before it is read.
  struct Expected {
    std::size_t at_most;  // No more than max_message_bytes().
    std::size_t likely = at_most;
  };

  // Waits for room to read a request.
  Task<absl::StatusOr<std::unique_ptr<Reservation>>> Reserve(Expected bytes,
                                                             const CallContext& context);

  // For a request that had to be read unannounced. Overloaded if there was no room for it.
  absl::StatusOr<std::unique_ptr<Reservation>> Count(std::size_t bytes, const CallContext& context);

  std::size_t max_message_bytes() const { return max_message_bytes_; }
  std::size_t capacity() const { return capacity_[0] + capacity_[1]; }
  std::size_t used() const { return usage_[0].total() + usage_[1].total(); }
  const WaitQueue& queue() const { return queue_; }

 private:
  const std::size_t max_message_bytes_;
  const std::array<std::size_t, 2> capacity_;  // These three are by SizeClass.
  const std::array<std::size_t, 2> share_;
  std::array<TenantUsage, 2> usage_;
  WaitQueue queue_;
};

}  // namespace tensorwire::engine
