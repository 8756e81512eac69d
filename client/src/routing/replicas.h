// All the servers that a client knows, and getting each call to the right one.

#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "client/src/routing/balancer.h"
#include "client/src/routing/name_resolver.h"
#include "client/src/routing/placement.h"
#include "client/src/routing/replica.h"
#include "client/src/transport/refusal.h"
#include "core/mutex.h"
#include "core/status.h"

namespace tensorwire::client {

// Thread-safe. It outlives its calls.
class Replicas {
 public:
  // The replicas that are known at one moment.
  struct Membership {
    SomeReplicas listed() const { return SomeReplicas(all).first(listed_count); }

    // First the listed ones. The rest have left DNS, but may still own tensors.
    std::vector<std::shared_ptr<Replica>> all;
    std::size_t listed_count = 0;
    std::uint64_t round = 0;
    std::vector<UnresolvedName> unresolved;
    absl::Status refusal;  // Not OK if the token may not go to some address. No call is then made.
  };

  Replicas(const std::string& servers, const ClientOptions& options);

  // Not OK if the addresses or the options are wrong. No call may then be made.
  const absl::Status& status() const { return status_; }
  // With the defaults filled in, except for `connections`.
  const ClientOptions& options() const { return options_; }
  Workers& workers() { return workers_; }

  // Null unless the client was given one address, and no name that could come to have more.
  Replica* only() const { return only_; }
  bool AreSeveral() { return only_ == nullptr && Current()->listed_count > 1; }

  // Null until the names have been looked up, and at least one replica is listed.
  std::shared_ptr<const Membership> ReadyMembership();
  Task<absl::StatusOr<std::shared_ptr<const Membership>>> AwaitMembership(
      const CallContext& context);

  // Awaits `call(replica, context)`, a Task of a StatusOr, on the replica that `placement` asks
  // for. If any of several would do and that one is lost, `call` starts again on another. `call`
  // must outlive the task.
  template <class Call, class Running = std::invoke_result_t<Call&, Replica&, const CallContext&>>
  Running Run(const Placement& placement, const CallContext& context, Call& call) {
    if (only_ != nullptr && placement.kind != Placement::Kind::kAddress)
      return call(*only_, context);
    return RunWithFailover<decltype(std::declval<Running>().await_resume())>(placement, context,
                                                                             call);
  }

  // Asks them side by side, with no retries if they are several. OK once `enough` of them have
  // answered, which cancels the rest, or in the end if one has.
  using Query = absl::FunctionRef<Task<absl::Status>(Replica&, const CallContext&)>;
  Task<absl::Status> AskAll(SomeReplicas replicas, std::size_t enough, Query ask,
                            const CallContext& context);

 private:
  template <class Outcome, class Call>
  Task<Outcome> RunWithFailover(Placement placement, const CallContext& context, Call& call) {
    for (RoutingState routing;;) {
      TW_CO_RETURN_IF_ERROR(co_await Find(placement, routing, context));
      // Stays true once set, because a step that learns that it can move gives up its retries.
      std::atomic<bool> moving = false;
      const auto can_move = [&] {
        return moving || (CanMove(placement, routing) && (moving = true));
      };
      CallContext there = context;
      there.can_move.emplace(can_move);
      ++routing.current->routed;
      Outcome outcome = co_await call(*routing.current, there);
      --routing.current->routed;
      // A call that can move has no handle of the caller's, so a tensor that is gone was its own.
      const bool lost = absl::IsUnavailable(outcome.status()) || absl::IsNotFound(outcome.status());
      if (!lost || !can_move()) co_return outcome;
      NoteLoss(routing, outcome.status());
    }
  }

  std::shared_ptr<const Membership> Current();
  bool IsReady(const Membership& members) const;
  std::shared_ptr<const Membership> Update(const Membership& old,
                                           const NameResolver::Resolution& resolution)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // These set the routing state's current replica.
  Task<absl::Status> Find(const Placement& placement, RoutingState& routing,
                          const CallContext& context);
  Task<absl::Status> FindOwner(const Placement& placement, RoutingState& routing,
                               const CallContext& context);
  Task<absl::Status> AskForOwner(const Membership& members, std::string_view instance,
                                 RoutingState& routing, const CallContext& context);
  bool RecallOwner(const Membership& members, std::string_view instance, RoutingState& routing);

  bool CanMove(const Placement& placement, const RoutingState& routing);
  static void NoteLoss(RoutingState& routing, const absl::Status& loss);

  const std::string servers_;
  absl::Status status_;
  const ClientOptions options_;
  const std::shared_ptr<Credentials> credentials_;
  Workers workers_;
  NameResolver resolver_;

  Mutex mutex_;
  std::shared_ptr<const Membership> membership_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::chrono::steady_clock::time_point> left_at_
      ABSL_GUARDED_BY(mutex_);  // By address.
  Replica* only_ = nullptr;
  Balancer balancer_;
};

}  // namespace tensorwire::client
