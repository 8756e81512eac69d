// Choosing among replicas by their health, for calls that more than one could take.

#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "client/src/routing/placement.h"
#include "client/src/routing/replica.h"
#include "core/mutex.h"
#include "core/wait_group.h"

namespace tensorwire::client {

using SomeReplicas = std::span<const std::shared_ptr<Replica>>;

// Where one call has been.
struct RoutingState {
  std::shared_ptr<Replica> current;
  bool seemed_serving = true;  // When `current` was chosen.
  std::vector<std::shared_ptr<Replica>> lost_on;
  int failovers = 0;
};

// Thread-safe. Nothing here waits, but for the destructor.
class Balancer {
 public:
  explicit Balancer(const ClientOptions& options);
  ~Balancer();

  // The first use for a replica starts its health check, so do not call this for a client's only
  // server.
  Health HealthOf(const std::shared_ptr<Replica>& replica);

  // Sets the routing state's current replica: one that is not serving only if none is. False if the
  // choice had better wait for a replica that is being dialled. `listed` is not empty.
  bool Choose(SomeReplicas listed, const Placement& placement, RoutingState& routing);

  // Whether a call that its current replica has lost has another worth trying.
  bool HasAnother(SomeReplicas listed, const RoutingState& routing);

 private:
  struct Candidate;

  bool ChooseHome(SomeReplicas listed, RoutingState& routing);
  bool ChooseRoundRobin(SomeReplicas listed, const Placement& placement, RoutingState& routing);
  // Those that no other is plainly better than.
  std::vector<Candidate> Shortlist(SomeReplicas listed, const RoutingState& routing);
  Detached Identify(std::shared_ptr<Replica> replica, WaitGroup::Member unfinished);

  const bool spreads_tensors_;
  const std::string home_key_;
  std::atomic<std::size_t> call_rotation_;
  std::atomic<std::size_t> tensor_rotation_;
  std::stop_source stop_;
  WaitGroup identifying_;

  Mutex mutex_;
  std::weak_ptr<Replica> home_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorwire::client
