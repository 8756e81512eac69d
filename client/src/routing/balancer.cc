#include "client/src/routing/balancer.h"

#include <algorithm>
#include <random>
#include <utility>

#include "client/src/routing/home_score.h"

namespace tensorwire::client {

struct Balancer::Candidate {
  bool Select(RoutingState& routing) const {
    if (health == Health::kUnknown) return false;
    routing.current = replica->shared_from_this();
    routing.seemed_serving = health == Health::kServing;
    return true;
  }

  Replica* replica;
  Health health;
};

// The rotation starts at random, or all short-lived clients would call the same replica.
Balancer::Balancer(const ClientOptions& options)
    : spreads_tensors_(options.spread_tensors),
      home_key_(options.home_key.empty() ? std::to_string(std::random_device()())
                                         : options.home_key),
      call_rotation_(std::random_device()()),
      tensor_rotation_(call_rotation_.load()) {}

Balancer::~Balancer() {
  stop_.request_stop();
  identifying_.Wait();
}

Health Balancer::HealthOf(const std::shared_ptr<Replica>& replica) {
  const Replica::Observation seen = replica->Observe();
  if (seen.came_up) Identify(replica, identifying_.Join());
  return seen.health;
}

// Asks a replica for its instance id, which tells one server behind two addresses from two servers.
// No call waits for the answer.
Detached Balancer::Identify(std::shared_ptr<Replica> replica, WaitGroup::Member unfinished) {
  const CallContext context{&replica->workers.queue(), DeadlineAfter(std::chrono::seconds(30)),
                            stop_.get_token()};
  (co_await replica->Identify(context)).IgnoreError();
  replica.reset();
  unfinished.reset();
}

bool Balancer::Choose(SomeReplicas listed, const Placement& placement, RoutingState& routing) {
  if (placement.kind == Placement::Kind::kNewTensor && !spreads_tensors_) {
    return ChooseHome(listed, routing);
  }
  if (listed.size() > 1) return ChooseRoundRobin(listed, placement, routing);
  routing.current = listed.front();
  return true;
}

std::vector<Balancer::Candidate> Balancer::Shortlist(SomeReplicas listed,
                                                     const RoutingState& routing) {
  std::vector<Candidate> best;
  best.reserve(listed.size());
  std::tuple<bool, bool, Health> best_rank;
  for (const std::shared_ptr<Replica>& replica : listed) {
    const Health health = HealthOf(replica);
    const std::tuple rank{health > Health::kUnknown,
                          std::ranges::count(routing.lost_on, replica) > 0,
                          std::max(health, Health::kUnknown)};
    if (best.empty() || rank < best_rank) {
      best.clear();
      best_rank = rank;
    }
    if (rank == best_rank) best.push_back({replica.get(), health});
  }
  return best;
}

bool Balancer::ChooseRoundRobin(SomeReplicas listed, const Placement& placement,
                                RoutingState& routing) {
  // A tensor stays where it is put, so a new one waits until every replica has been dialled and can
  // take its share.
  const bool for_tensor = placement.kind == Placement::Kind::kNewTensor;
  std::vector<Candidate> ready;
  for (const Candidate& candidate : Shortlist(listed, routing)) {
    if (candidate.health == Health::kUnknown && for_tensor) return false;
    const auto is_twin = [&](const Candidate& other) {
      return candidate.health == Health::kServing &&
             candidate.replica->IsSameInstanceAs(*other.replica);
    };
    if (candidate.health != Health::kUnknown && std::ranges::none_of(ready, is_twin)) {
      ready.push_back(candidate);
    }
  }
  if (ready.empty()) return false;

  std::atomic<std::size_t>& rotation = for_tensor ? tensor_rotation_ : call_rotation_;
  const std::size_t position = placement.advances_rotation ? rotation++ : rotation.load();
  const Candidate& next = ready[position % ready.size()];
  // Calls pile up on a replica that is slow or frozen, and strict round-robin would soon have all
  // of a client's callers waiting there.
  constexpr int kSlack = 8;
  const Candidate& idlest = *std::ranges::min_element(
      ready, {}, [](const Candidate& each) { return each.replica->routed.load(); });
  const bool is_behind = next.replica->routed > 2 * idlest.replica->routed + kSlack;
  return (is_behind && !for_tensor ? idlest : next).Select(routing);
}

bool Balancer::ChooseHome(SomeReplicas listed, RoutingState& routing) {
  MutexLock lock(mutex_);
  const std::shared_ptr<Replica> home = home_.lock();
  lock.unlock();

  const bool is_listed = std::ranges::count(listed, home) > 0;
  const bool may_stay = home != nullptr && (is_listed || home->HoldsTensors());
  const bool is_alone = is_listed && listed.size() == 1;
  const auto losses = std::ranges::count(routing.lost_on, home);
  // The home changes only after two lost calls. One may be a broken connection's fault, and a new
  // home would split the client's tensors between servers.
  if (may_stay && !is_alone && losses < 2) {
    const Candidate same{home.get(), HealthOf(home)};
    if (same.health <= Health::kUnknown) return same.Select(routing);
    // It fails its health check but keeps its connections, so it is draining. Work that is under
    // way can finish there only if its new tensors join the old.
    if (losses == 0 && home->HoldsTensors() && home->IsConnected()) {
      return Candidate{home.get(), Health::kServing}.Select(routing);
    }
  }

  const auto score = [&](const Candidate& each) {
    return HomeScore(home_key_, each.replica->address());
  };
  const Candidate next = listed.size() == 1
                             ? Candidate{listed.front().get(), Health::kServing}
                             : std::ranges::max(Shortlist(listed, routing), {}, score);
  if (!next.Select(routing)) return false;
  if (next.health != Health::kServing) return true;
  lock.lock();
  const std::shared_ptr<Replica> meanwhile = home_.lock();
  if (meanwhile != home) return meanwhile == routing.current;
  home_ = routing.current;
  return true;
}

bool Balancer::HasAnother(SomeReplicas listed, const RoutingState& routing) {
  return std::ranges::any_of(listed, [&](const std::shared_ptr<Replica>& replica) {
    if (replica == routing.current) return false;
    return std::ranges::count(routing.lost_on, replica) == 0 ||
           HealthOf(replica) == Health::kServing;
  });
}

}  // namespace tensorwire::client
