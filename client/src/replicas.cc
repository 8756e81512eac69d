#include "client/src/replicas.h"

#include <algorithm>
#include <utility>

#include "access/token_lines.h"
#include "access/user_secret.h"
#include "core/host.h"
#include "core/memory.h"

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

Task<absl::Status> Nap(Clock::duration time, const Scope& scope) {
  Task<bool> pausing = PauseUntil(std::min(DeadlineAfter(time), scope.deadline), scope);
  co_await pausing;
  co_return CheckStillWanted(scope);
}

// One question, put to several replicas.
struct Survey {
  Detached Ask(Replica& replica, Scope scope, absl::Status& answer) {
    answer = co_await question(replica, scope);
    if (answer.ok() && ++answered == enough) stop.request_stop();
    if (--unfinished == 0) finished.Set();
  }

  const Replicas::Question question;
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
      directory_(ParseOrNote(servers, status_), options_),
      balancer_(options_) {
  status_.Update(credentials_->status());
  roster_ = Update({}, directory_.Read());
  status_.Update(roster_->refusal);
  if (!directory_.has_names() && roster_->all.size() == 1) only_ = roster_->all.front().get();
}

std::shared_ptr<const Replicas::Roster> Replicas::Current() {
  std::shared_ptr<const Roster> old;  // Outlives the lock, since a replica's end may take a while.
  const std::lock_guard lock(mutex_);
  if (roster_->round != directory_.rounds_ended()) {
    old = std::exchange(roster_, Update(*roster_, directory_.Read()));
  }
  return roster_;
}

std::shared_ptr<const Replicas::Roster> Replicas::Update(const Roster& old,
                                                         const Directory::Listing& listing) {
  // Longer than any drain. A replica is kept beyond it for as long as the client has tensors there.
  constexpr std::chrono::minutes kRemembered{10};
  // An address that may not have the token never becomes a replica, so nothing dials it.
  const bool has_token = !options_.token.empty() || !options_.token_file.empty();
  for (const Endpoint& endpoint : listing.endpoints) {
    const absl::Status link = CheckLinkIsPrivate(endpoint, options_, "the token");
    if (!has_token || link.ok()) continue;
    return std::make_shared<const Roster>(
        Roster{old.all, old.listed_count, listing.round, {}, link});
  }
  Roster next{{}, listing.endpoints.size(), listing.round, listing.unresolved, {}};
  for (const Endpoint& endpoint : listing.endpoints) {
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
  return std::make_shared<const Roster>(std::move(next));
}

bool Replicas::IsReady(const Roster& roster) const {
  return roster.refusal.ok() && roster.listed_count > 0 &&
         (roster.round > 0 || !directory_.has_names());
}

std::shared_ptr<const Replicas::Roster> Replicas::ReadyRoster() {
  std::shared_ptr<const Roster> roster = Current();
  return IsReady(*roster) ? std::move(roster) : nullptr;
}

Task<absl::StatusOr<std::shared_ptr<const Replicas::Roster>>> Replicas::AwaitRoster(
    const Scope& scope) {
  std::chrono::milliseconds pause = options_.retry.initial_backoff;
  for (int attempt = 1;; ++attempt) {
    const std::shared_ptr<const Roster> roster = Current();
    if (IsReady(*roster)) co_return roster;
    TW_CO_RETURN_IF_ERROR(roster->refusal);
    const absl::Status failure =
        roster->unresolved.empty() ? absl::OkStatus() : roster->unresolved.front().failure;
    if (attempt > options_.retry.max_attempts) co_return failure;
    absl::Status status;
    if (attempt > 1) {
      status = co_await Nap(pause, scope);
      pause = std::min(2 * pause, options_.retry.max_backoff);
    }
    const Clock::time_point never = Clock::time_point::max();
    if (status.ok()) status = co_await directory_.Await(roster->round + 1, never, scope);
    if (!status.ok()) {
      co_return Within(failure.ok() ? "resolving " + servers_ : std::string(failure.message()),
                       status);
    }
  }
}

Task<absl::Status> Replicas::Find(const Wish& wish, Itinerary& itinerary, const Scope& scope) {
  if (wish.kind == Wish::Kind::kOwner) co_return co_await FindOwner(wish, itinerary, scope);
  // Gives the health check time to say whether the home is lost, or only a call was.
  if (wish.kind == Wish::Kind::kNewTensor && !itinerary.lost_on.empty()) {
    TW_CO_RETURN_IF_ERROR(co_await Nap(50ms, scope));
  }
  // gRPC has no wait for a channel's state that can be cancelled, so this polls.
  for (Clock::duration pause = 500us;; pause = std::min<Clock::duration>(pause * 5 / 4, 20ms)) {
    TW_CO_ASSIGN_OR_RETURN(const std::shared_ptr<const Roster> roster, co_await AwaitRoster(scope));
    if (wish.kind == Wish::Kind::kAddress) {
      itinerary.current = WithAddress(roster->all, wish.name);
      if (itinerary.current != nullptr) co_return absl::OkStatus();
      const auto name = std::ranges::find(roster->unresolved, wish.name, &Unreached::address);
      if (name != roster->unresolved.end()) co_return name->failure;
      co_return InvalidArgument("%s is not the address of a replica of %s", Quote(wish.name),
                                servers_);
    }
    if (balancer_.Choose(roster->listed(), wish, itinerary)) co_return absl::OkStatus();
    const absl::Status waited = co_await Nap(pause, scope);
    if (!waited.ok()) co_return Within("connecting to " + servers_, waited);
  }
}

bool Replicas::RecallOwner(const Roster& roster, std::string_view instance, Itinerary& itinerary) {
  std::shared_ptr<Replica>& owner = itinerary.current;
  for (const std::shared_ptr<Replica>& replica : roster.all) {
    if (!replica->IsInstance(instance)) continue;
    if (owner == nullptr || balancer_.HealthOf(replica) < balancer_.HealthOf(owner))
      owner = replica;
  }
  return owner != nullptr;
}

Task<absl::Status> Replicas::FindOwner(const Wish& wish, Itinerary& itinerary, const Scope& scope) {
  const std::uint64_t fresh_round = directory_.rounds_begun() + 1;
  TW_CO_ASSIGN_OR_RETURN(std::shared_ptr<const Roster> roster, co_await AwaitRoster(scope));
  const bool has_one_owner = wish.second_owner.empty();
  if (has_one_owner && RecallOwner(*roster, wish.name, itinerary)) co_return absl::OkStatus();

  // Another process may know of a replica that came after this one's last lookup.
  const Clock::time_point impatient = DeadlineAfter(2s);
  TW_CO_RETURN_IF_ERROR(co_await directory_.Await(fresh_round, impatient, scope));
  roster = Current();
  if (roster->all.size() == 1) {
    itinerary.current = roster->all.front();
    co_return absl::OkStatus();
  }

  // Handles from two instances may mean that a server has restarted, so both are looked for.
  TW_CO_RETURN_IF_ERROR(co_await AskForOwner(*roster, wish.name, itinerary, scope));
  if (has_one_owner) co_return absl::OkStatus();
  TW_CO_RETURN_IF_ERROR(co_await AskForOwner(*roster, wish.second_owner, itinerary, scope));
  co_return InvalidArgument(
      "the call's tensors are on two servers, instances %s and %s, and a call runs on one; get "
      "one tensor, and put it beside the other",
      Quote(wish.name), Quote(wish.second_owner));
}

Task<absl::Status> Replicas::AskForOwner(const Roster& roster, std::string_view instance,
                                         Itinerary& itinerary, const Scope& scope) {
  std::mutex mutex;
  absl::Status unheard;  // From a replica that is listed, and so could be the owner.
  if (!roster.unresolved.empty()) unheard = roster.unresolved.front().failure;
  const auto is_owner = [&](Replica& replica, const Scope& asking) -> Task<absl::Status> {
    const absl::StatusOr<std::string> id = co_await replica.Identify(asking);
    const std::lock_guard lock(mutex);
    if (id.ok() && *id == instance) {
      itinerary.current = replica.shared_from_this();
      co_return absl::OkStatus();
    }
    if (WithAddress(roster.listed(), replica.address())) unheard.Update(id.status());
    co_return absl::NotFoundError("");
  };
  Task<absl::Status> asking = AskAll(roster.all, 1, is_owner, scope);
  const absl::Status found = co_await asking;
  if (found.ok()) co_return found;
  TW_CO_RETURN_IF_ERROR(CheckStillWanted(scope));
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

Task<absl::Status> Replicas::AskAll(SomeReplicas replicas, std::size_t enough, Question ask,
                                    const Scope& scope) {
  if (replicas.size() == 1) co_return co_await ask(*replicas.front(), scope);
  Survey survey{ask, enough, replicas.size()};
  const std::stop_callback forward(scope.stop, RequestStop{&survey.stop});
  const auto never_retry = [] { return true; };
  std::vector<absl::Status> answers(replicas.size());
  for (std::size_t i = 0; i < replicas.size(); ++i) {
    // An address that nobody has any more would take 20 s to fail.
    const bool serving = balancer_.HealthOf(replicas[i]) == Health::kServing;
    const Clock::time_point deadline =
        serving ? scope.deadline : std::min(scope.deadline, DeadlineAfter(5s));
    survey.Ask(*replicas[i], {scope.queue, deadline, survey.stop.get_token(), nullptr, never_retry},
               answers[i]);
  }
  co_await survey.finished;
  if (survey.answered < enough && scope.stop.stop_requested()) co_return CheckStillWanted(scope);
  co_return survey.answered > 0 ? absl::OkStatus() : answers.front();
}

bool Replicas::CanMove(const Wish& wish, const Itinerary& itinerary) {
  if (wish.IsForOneReplica() || !wish.may_move) return false;
  directory_.Hurry();
  return itinerary.failovers < options_.retry.max_failovers &&
         balancer_.HasAnother(Current()->listed(), itinerary);
}

// The limit is for a call that kills the servers it reaches. It cannot have killed a dead one, or
// one that did not run it.
void Replicas::NoteLoss(Itinerary& itinerary, const absl::Status& loss) {
  const bool again = std::ranges::count(itinerary.lost_on, itinerary.current) > 0;
  if ((itinerary.seemed_serving && !IsDraining(loss)) || again) ++itinerary.failovers;
  itinerary.lost_on.push_back(std::move(itinerary.current));
}

}  // namespace tensorwire::client
