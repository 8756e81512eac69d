// All the servers that a client knows, and getting each call to the right one.

#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <type_traits>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "client/src/balancer.h"
#include "client/src/directory.h"
#include "client/src/refusal.h"
#include "client/src/replica.h"
#include "client/src/wish.h"
#include "core/status.h"

namespace tensorwire::client {

// Thread-safe. It outlives its calls.
class Replicas {
 public:
  // Those known at one moment.
  struct Roster {
    SomeReplicas listed() const { return SomeReplicas(all).first(listed_count); }

    // First the listed ones. The rest have left DNS, but may still own tensors.
    std::vector<std::shared_ptr<Replica>> all;
    std::size_t listed_count = 0;
    std::uint64_t round = 0;
    std::vector<Unreached> unresolved;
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
  std::shared_ptr<const Roster> ReadyRoster();
  Task<absl::StatusOr<std::shared_ptr<const Roster>>> AwaitRoster(const Scope& scope);

  // Awaits `call(replica, scope)`, a Task of a StatusOr, on the replica that is wished for. If any
  // of several would do and that one is lost, `call` starts again on another. It outlives the task.
  template <class Call, class Running = std::invoke_result_t<Call&, Replica&, const Scope&>>
  Running Run(const Wish& wish, const Scope& scope, Call& call) {
    if (only_ != nullptr && wish.kind != Wish::Kind::kAddress) return call(*only_, scope);
    return Route<decltype(std::declval<Running>().await_resume())>(wish, scope, call);
  }

  // Asks them side by side, with no retries if they are several. OK once `enough` of them have
  // answered, which cancels the rest, or in the end if one has.
  using Question = absl::FunctionRef<Task<absl::Status>(Replica&, const Scope&)>;
  Task<absl::Status> AskAll(SomeReplicas replicas, std::size_t enough, Question ask,
                            const Scope& scope);

 private:
  template <class Outcome, class Call>
  Task<Outcome> Route(Wish wish, const Scope& scope, Call& call) {
    for (Itinerary itinerary;;) {
      TW_CO_RETURN_IF_ERROR(co_await Find(wish, itinerary, scope));
      std::atomic<bool> moving = false;  // A step that was told so has given up its retries.
      const auto can_move = [&] { return moving || (CanMove(wish, itinerary) && (moving = true)); };
      Scope there = scope;
      there.can_move.emplace(can_move);
      ++itinerary.current->routed;
      Outcome outcome = co_await call(*itinerary.current, there);
      --itinerary.current->routed;
      // A call that can move has no handle of the caller's, so a tensor that is gone was its own.
      const bool lost = absl::IsUnavailable(outcome.status()) || absl::IsNotFound(outcome.status());
      if (!lost || !can_move()) co_return outcome;
      NoteLoss(itinerary, outcome.status());
    }
  }

  std::shared_ptr<const Roster> Current();
  bool IsReady(const Roster& roster) const;
  std::shared_ptr<const Roster> Update(const Roster& old, const Directory::Listing& listing);

  // These set the itinerary's current replica.
  Task<absl::Status> Find(const Wish& wish, Itinerary& itinerary, const Scope& scope);
  Task<absl::Status> FindOwner(const Wish& wish, Itinerary& itinerary, const Scope& scope);
  Task<absl::Status> AskForOwner(const Roster& roster, std::string_view instance,
                                 Itinerary& itinerary, const Scope& scope);
  bool RecallOwner(const Roster& roster, std::string_view instance, Itinerary& itinerary);

  bool CanMove(const Wish& wish, const Itinerary& itinerary);
  static void NoteLoss(Itinerary& itinerary, const absl::Status& loss);

  const std::string servers_;
  absl::Status status_;
  const ClientOptions options_;
  const std::shared_ptr<Credentials> credentials_;
  Workers workers_;
  Directory directory_;

  std::mutex mutex_;
  std::shared_ptr<const Roster> roster_;
  std::map<std::string, std::chrono::steady_clock::time_point> left_at_;  // By address.
  Replica* only_ = nullptr;
  Balancer balancer_;
};

}  // namespace tensorwire::client
