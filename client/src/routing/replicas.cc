#include "client/src/routing/replicas.h"

#include <algorithm>
#include <utility>

#include "access/token_lines.h"
#include "access/user_secret.h"
#include "core/host.h"
#include "core/memory.h"
#include "core/mutex.h"

namespace tensorwire::client {
namespace {

using namespace std::chrono_literals;

absl::Status CheckOptions(const ClientOptions& options) {
  constexpr int kMost = 256;
  if (options.connections < 0 || options.connections > kMost || options.threads < 0 ||
      options.threads > kMost) {
    return InvalidArgument("ClientOptions has %d connections and %d threads; each may be 0 to %d",
                           options.connections, options.threads, kMost);
  }
  const RetryPolicy& retry = options.retry;
  if (retry.max_attempts < 1 || retry.initial_backoff.count() < 0 ||
      retry.max_backoff.count() < 0 || retry.max_failovers < 0) {
    return InvalidArgument(
        "RetryPolicy needs at least 1 attempt, and backoffs and failovers that are not negative");
  }
  if (options.lease.count() <= 0) return InvalidArgument("ClientOptions needs a positive lease");
  if (options.resolve_period.count() <= 0) {
    return InvalidArgument("ClientOptions needs a positive resolve_period");
  }
  if (const std::string& secret = options.maker_secret;
      !secret.empty() && (secret.size() < 16 || secret.size() > 128 || !access::IsToken(secret))) {
    return InvalidArgument("a maker_secret must have 16 to 128 characters of visible ASCII");
  }
  return absl::OkStatus();
}

ClientOptions WithDefaults(ClientOptions options, absl::Status& status) {
  if (options.maker_secret.empty()) {
    const absl::StatusOr<std::string> secret = access::RandomSecret();
    status.Update(secret.status());
    options.maker_secret = secret.value_or("");
  }
  // Measured with tensorwire-load on 16 cores. More threads move a little more in chunks, but take
  // the cores that other callers' small calls need.
  if (options.threads == 0) options.threads = std::clamp(UsableCores(), 2, 5);
  if (options.chunk_bytes == 0) options.chunk_bytes = 2_MiB;
  return options;
}

std::vector<Address> ParseOrNote(const std::string& servers, absl::Status& status) {
  const absl::StatusOr<std::vector<Address>> addresses = ParseServers(servers);
  status.Update(addresses.status());
  return addresses.value_or(std::vector<Address>());
}

std::shared_ptr<Replica> WithAddress(SomeReplicas replicas, std::string_view address) {
  const auto found = std::ranges::find(replicas, address, &Replica::address);
  return found != replicas.end() ? *found : nullptr;
}

Task<absl::Status> Nap(Clock::duration time, const CallContext& context) {
  Task<bool> pausing = PauseUntil(std::min(DeadlineAfter(time), context.deadline), context);
  co_await pausing;
  co_return CheckActive(context);
}

// One query, sent to several replicas at once.
struct FanOut {
  Detached Ask(Replica& replica, CallContext context, absl::Status& answer) {
    answer = co_await query(replica, context);
    if (answer.ok() && ++answered == enough) stop.request_stop();
    if (--unfinished == 0) finished.Set();
  }

  const Replicas::Query query;
  const std::size_t enough;
  std::atomic<std::size_t> unfinished;
  std::atomic<std::size_t> answered = 0;
  std::stop_source stop = {};
  Event finished = {};
};

}  // namespace

Replicas::Replicas(const std::string& servers, const ClientOptions& options)
    : servers_(servers),
      status_(CheckOptions(options)),
      options_(WithDefaults(status_.ok() ? options : ClientOptions(), status_)),
      credentials_(std::make_shared<Credentials>(options_)),
      workers_(options_.threads, options_.spin),
      resolver_(ParseOrNote(servers, status_), options_),
      balancer_(options_) {
  status_.Update(credentials_->status());
  membership_ = Update({}, resolver_.Read());
  status_.Update(membership_->refusal);
  if (!resolver_.has_names() && membership_->all.size() == 1)
    only_ = membership_->all.front().get();
}

std::shared_ptr<const Replicas::Membership> Replicas::Current() {
  std::shared_ptr<const Membership>
      old;  // Outlives the lock, since a replica's end may take a while.
  const MutexLock lock(mutex_);
  if (membership_->round != resolver_.rounds_ended()) {
    old = std::exchange(membership_, Update(*membership_, resolver_.Read()));
  }
  return membership_;
}

std::shared_ptr<const Replicas::Membership> Replicas::Update(
    const Membership& old, const NameResolver::Resolution& resolution) {
  // Longer than any drain. A replica is kept beyond it for as long as the client has tensors there.
  constexpr std::chrono::minutes kRemembered{10};
  // An address that may not have the token never becomes a replica, so nothing dials it.
  const bool has_token = !options_.token.empty() || !options_.token_file.empty();
  for (const Endpoint& endpoint : resolution.endpoints) {
    const absl::Status link = CheckLinkIsPrivate(endpoint, options_, "the token");
    if (!has_token || link.ok()) continue;
    return std::make_shared<const Membership>(
        Membership{old.all, old.listed_count, resolution.round, {}, link});
  }
  Membership next{{}, resolution.endpoints.size(), resolution.round, resolution.unresolved, {}};
  for (const Endpoint& endpoint : resolution.endpoints) {
    const std::shared_ptr<Replica> known = WithAddress(old.all, endpoint.address);
    next.all.push_back(
        known ? known : std::make_shared<Replica>(endpoint, options_, credentials_, workers_));
    left_at_.erase(endpoint.address);
  }
  const auto now = std::chrono::steady_clock::now();
  for (const std::shared_ptr<Replica>& replica : old.all) {
    if (std::ranges::count(next.listed(), replica) > 0) continue;
    const auto left = left_at_.try_emplace(replica->address(), now).first;
    if (now - left->second < kRemembered || replica->HoldsTensors()) {
      next.all.push_back(replica);
    } else {
      left_at_.erase(left);
    }
  }
  return std::make_shared<const Membership>(std::move(next));
}

bool Replicas::IsReady(const Membership& members) const {
  return members.refusal.ok() && members.listed_count > 0 &&
         (members.round > 0 || !resolver_.has_names());
}

std::shared_ptr<const Replicas::Membership> Replicas::ReadyMembership() {
  std::shared_ptr<const Membership> members = Current();
  return IsReady(*members) ? std::move(members) : nullptr;
}

Task<absl::StatusOr<std::shared_ptr<const Replicas::Membership>>> Replicas::AwaitMembership(
    const CallContext& context) {
  std::chrono::milliseconds pause = options_.retry.initial_backoff;
  for (int attempt = 1;; ++attempt) {
    const std::shared_ptr<const Membership> members = Current();
    if (IsReady(*members)) co_return members;
    TW_CO_RETURN_IF_ERROR(members->refusal);
    const absl::Status failure =
        members->unresolved.empty() ? absl::OkStatus() : members->unresolved.front().failure;
    if (attempt > options_.retry.max_attempts) co_return failure;
    absl::Status status;
    if (attempt > 1) {
      status = co_await Nap(pause, context);
      pause = std::min(2 * pause, options_.retry.max_backoff);
    }
    const Clock::time_point never = Clock::time_point::max();
    if (status.ok()) status = co_await resolver_.Await(members->round + 1, never, context);
    if (!status.ok()) {
      co_return Within(failure.ok() ? "resolving " + servers_ : std::string(failure.message()),
                       status);
    }
  }
}

Task<absl::Status> Replicas::Find(const Placement& placement, RoutingState& routing,
                                  const CallContext& context) {
  if (placement.kind == Placement::Kind::kOwner)
    co_return co_await FindOwner(placement, routing, context);
  // Gives the health check time to say whether the home is lost, or only a call was.
  if (placement.kind == Placement::Kind::kNewTensor && !routing.lost_on.empty()) {
    TW_CO_RETURN_IF_ERROR(co_await Nap(50ms, context));
  }
  // gRPC has no wait for a channel's state that can be cancelled, so this polls.
  for (Clock::duration pause = 500us;; pause = std::min<Clock::duration>(pause * 5 / 4, 20ms)) {
    TW_CO_ASSIGN_OR_RETURN(const std::shared_ptr<const Membership> members,
                           co_await AwaitMembership(context));
    if (placement.kind == Placement::Kind::kAddress) {
      routing.current = WithAddress(members->all, placement.name);
      if (routing.current != nullptr) co_return absl::OkStatus();
      const auto name =
          std::ranges::find(members->unresolved, placement.name, &UnresolvedName::address);
      if (name != members->unresolved.end()) co_return name->failure;
      co_return InvalidArgument("%s is not the address of a replica of %s", Quote(placement.name),
                                servers_);
    }
    if (balancer_.Choose(members->listed(), placement, routing)) co_return absl::OkStatus();
    const absl::Status waited = co_await Nap(pause, context);
    if (!waited.ok()) co_return Within("connecting to " + servers_, waited);
  }
}

bool Replicas::RecallOwner(const Membership& members, std::string_view instance,
                           RoutingState& routing) {
  std::shared_ptr<Replica>& owner = routing.current;
  for (const std::shared_ptr<Replica>& replica : members.all) {
    if (!replica->IsInstance(instance)) continue;
    if (owner == nullptr || balancer_.HealthOf(replica) < balancer_.HealthOf(owner))
      owner = replica;
  }
  return owner != nullptr;
}

Task<absl::Status> Replicas::FindOwner(const Placement& placement, RoutingState& routing,
                                       const CallContext& context) {
  const std::uint64_t fresh_round = resolver_.rounds_begun() + 1;
  TW_CO_ASSIGN_OR_RETURN(std::shared_ptr<const Membership> members,
                         co_await AwaitMembership(context));
  const bool has_one_owner = placement.second_owner.empty();
  if (has_one_owner && RecallOwner(*members, placement.name, routing)) co_return absl::OkStatus();

  // Another process may know of a replica that came after this one's last lookup.
  const Clock::time_point impatient = DeadlineAfter(2s);
  TW_CO_RETURN_IF_ERROR(co_await resolver_.Await(fresh_round, impatient, context));
  members = Current();
  if (members->all.size() == 1) {
    routing.current = members->all.front();
    co_return absl::OkStatus();
  }

  // Handles from two instances may mean that a server has restarted, so both are looked for.
  TW_CO_RETURN_IF_ERROR(co_await AskForOwner(*members, placement.name, routing, context));
  if (has_one_owner) co_return absl::OkStatus();
  TW_CO_RETURN_IF_ERROR(co_await AskForOwner(*members, placement.second_owner, routing, context));
  co_return InvalidArgument(
      "the call's tensors are on two servers, instances %s and %s, and a call runs on one; get "
      "one tensor, and put it beside the other",
      Quote(placement.name), Quote(placement.second_owner));
}

Task<absl::Status> Replicas::AskForOwner(const Membership& members, std::string_view instance,
                                         RoutingState& routing, const CallContext& context) {
  struct Answers {
    Mutex mutex;
    std::shared_ptr<Replica> owner ABSL_GUARDED_BY(mutex);
    // The first failure of a replica that is listed, and so could be the owner.
    absl::Status failure ABSL_GUARDED_BY(mutex);
  };
  Answers answers;
  const auto is_owner = [&](Replica& replica, const CallContext& asking) -> Task<absl::Status> {
    const absl::StatusOr<std::string> id = co_await replica.Identify(asking);
    const MutexLock lock(answers.mutex);
    if (id.ok() && *id == instance) {
      answers.owner = replica.shared_from_this();
      co_return absl::OkStatus();
    }
    if (WithAddress(members.listed(), replica.address())) answers.failure.Update(id.status());
    co_return absl::NotFoundError("");
  };
  Task<absl::Status> asking = AskAll(members.all, 1, is_owner, context);
  const absl::Status found = co_await asking;
  absl::Status unheard;
  if (!members.unresolved.empty()) unheard = members.unresolved.front().failure;
  {
    const MutexLock lock(answers.mutex);
    if (answers.owner != nullptr) routing.current = answers.owner;
    unheard.Update(answers.failure);
  }
  if (found.ok()) co_return found;
  TW_CO_RETURN_IF_ERROR(CheckActive(context));
  if (absl::IsDeadlineExceeded(unheard)) unheard = absl::UnavailableError(unheard.message());
  if (!unheard.ok()) {
    co_return Within(absl::StrFormat("the tensor is on server instance %s, which is not among the "
                                     "replicas that answered, and may have stopped or restarted",
                                     Quote(instance)),
                     unheard);
  }
  co_return WithReason(
      Reason::kOtherServer,
      absl::NotFoundError(absl::StrFormat(
          "no such tensor: the handle is from server instance %s, which is not a replica of %s; "
          "that server has stopped or restarted, which ends all tensors, or is not listed",
          Quote(instance), servers_)));
}

Task<absl::Status> Replicas::AskAll(SomeReplicas replicas, std::size_t enough, Query ask,
                                    const CallContext& context) {
  if (replicas.size() == 1) co_return co_await ask(*replicas.front(), context);
  FanOut fan_out{ask, enough, replicas.size()};
  const std::stop_callback forward(context.stop, RequestStop{&fan_out.stop});
  const auto never_retry = [] { return true; };
  std::vector<absl::Status> answers(replicas.size());
  for (std::size_t i = 0; i < replicas.size(); ++i) {
    // An address that nobody has any more would take 20 s to fail.
    const bool serving = balancer_.HealthOf(replicas[i]) == Health::kServing;
    const Clock::time_point deadline =
        serving ? context.deadline : std::min(context.deadline, DeadlineAfter(5s));
    fan_out.Ask(*replicas[i],
                {context.queue, deadline, fan_out.stop.get_token(), nullptr, never_retry},
                answers[i]);
  }
  co_await fan_out.finished;
  if (fan_out.answered < enough && context.stop.stop_requested()) co_return CheckActive(context);
  co_return fan_out.answered > 0 ? absl::OkStatus() : answers.front();
}

bool Replicas::CanMove(const Placement& placement, const RoutingState& routing) {
  if (placement.IsForOneReplica() || !placement.may_move) return false;
  resolver_.RequestRefresh();
  return routing.failovers < options_.retry.max_failovers &&
         balancer_.HasAnother(Current()->listed(), routing);
}

// `max_failovers` protects replicas from a call that crashes each one it reaches. So a loss does
// not count if the replica was already down, or was draining and did not run the call, unless the
// call has been lost there before.
void Replicas::NoteLoss(RoutingState& routing, const absl::Status& loss) {
  const bool again = std::ranges::count(routing.lost_on, routing.current) > 0;
  if ((routing.seemed_serving && !IsDraining(loss)) || again) ++routing.failovers;
  routing.lost_on.push_back(std::move(routing.current));
}

}  // namespace tensorwire::client
