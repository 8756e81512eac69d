#include "client/src/resident/leases.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "client/src/messages/resident_messages.h"
#include "client/src/transport/methods.h"
#include "core/thread_pool.h"
#include "core/wire/pollers.h"

namespace tensorwire::client {
namespace {

constexpr std::chrono::seconds kReleaseTimeout{2};
constexpr std::chrono::seconds kRenewTimeout{10};

// Renews often enough that two renewals may fail. The upper bound is for a lease that another
// client shortens.
std::chrono::milliseconds RenewalPeriod(std::chrono::milliseconds ttl) {
  return std::clamp<std::chrono::milliseconds>(ttl / 4, std::chrono::milliseconds(5),
                                               std::chrono::seconds(15));
}

// Retries often enough to replace a connection that died while idle, but not to wait for a dead
// server.
ClientOptions WithQuickRetries(ClientOptions options) {
  options.retry = {.max_attempts = 3, .initial_backoff = std::chrono::milliseconds(10)};
  return options;
}

absl::Status CallAndWait(Transport& transport, const Method& method,
                         const grpc::ByteBuffer& request, std::chrono::seconds timeout,
                         std::stop_token stop = {}) {
  grpc::CompletionQueue queue;
  const CallContext context{&queue, DeadlineAfter(timeout), std::move(stop)};
  absl::Status status;
  Start(transport.Call(method, request, Traffic::kCalls, context),
        [&](const absl::StatusOr<grpc::ByteBuffer>& response) {
          status = response.status();
          queue.Shutdown();
        });
  wire::Poll(queue);
  return status;
}

}  // namespace

// One tensor that the keeper renews. The keeper's mutex guards the fields that change, which no
// annotation can say of a tensor reached from the keeper.
class LeaseKeeper::Held final : public RemoteTensor::Lease {
 public:
  Held(std::shared_ptr<LeaseKeeper> keeper, const TensorInfo& info, Ownership how)
      : handle(info.handle),
        period(RenewalPeriod(info.ttl)),
        ownership(how),
        keeper_(std::move(keeper)) {}

  ~Held() override {
    const MutexLock lock(keeper_->mutex_);
    keeper_->renewals_.erase(renewal);
    if (ownership == Ownership::kBorrowed) return;
    keeper_->unreleased_.push_back(handle);
    ++keeper_->dropped_;
    keeper_->changed_.NotifyOne();
  }

  void Disown(std::chrono::milliseconds ttl) override {
    const MutexLock lock(keeper_->mutex_);
    ownership = Ownership::kBorrowed;
    period = RenewalPeriod(ttl);
    keeper_->renewals_.erase(renewal);
    keeper_->Schedule(*this, Time::clock::now());
  }

  const std::string handle;
  std::chrono::milliseconds period;
  Ownership ownership;
  std::multimap<Time, Held*>::iterator renewal;

 private:
  const std::shared_ptr<LeaseKeeper> keeper_;
};

LeaseKeeper::LeaseKeeper(const Endpoint& endpoint, const ClientOptions& options,
                         std::shared_ptr<Credentials> credentials,
                         std::shared_ptr<ChannelGroup> group)
    : transport_(endpoint, WithQuickRetries(options), std::move(credentials), std::move(group)) {}

LeaseKeeper::~LeaseKeeper() {
  stop_.request_stop();
  MutexLock lock(mutex_);
  changed_.NotifyOne();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
}

RemoteTensor LeaseKeeper::Hold(const TensorInfo& info, Ownership ownership) {
  auto held = std::make_shared<Held>(shared_from_this(), info, ownership);
  const MutexLock lock(mutex_);
  Schedule(*held, Time::clock::now());
  if (!thread_.joinable()) thread_ = std::thread(&LeaseKeeper::Work, this);
  return {info.handle, info.type, std::move(held)};
}

Task<bool> LeaseKeeper::AwaitReleases(grpc::CompletionQueue& queue) {
  Event settled;
  {
    const MutexLock lock(mutex_);
    if (!IsReleasing()) co_return false;
    awaiting_.emplace(dropped_, &settled);
  }
  co_await settled;
  wire::MoveTo callers_thread(queue);
  co_await callers_thread;
  co_return true;
}

void LeaseKeeper::Work() {
  NameThisThread("tw-leases");
  const MutexLock lock(mutex_);
  while (true) {
    ReleaseSome();
    RenewDue();
    if (!unreleased_.empty()) continue;
    if (stop_.stop_requested()) return;
    if (renewals_.empty()) {
      changed_.Wait(mutex_);
    } else {
      changed_.WaitUntil(mutex_, renewals_.begin()->first);
    }
  }
}

void LeaseKeeper::ReleaseSome() {
  if (unreleased_.empty()) return;
  std::vector<std::string> handles;
  for (; !unreleased_.empty() && handles.size() < wire::kMaxListedTensors;
       unreleased_.pop_front()) {
    handles.push_back(std::move(unreleased_.front()));
  }
  mutex_.unlock();
  const absl::Status status =
      CallAndWait(transport_, methods::kRelease, EncodeRelease(handles), kReleaseTimeout);
  mutex_.lock();
  const bool heard = status.ok() || absl::IsNotFound(status);
  if (!heard && stop_.stop_requested()) unreleased_.clear();
  settled_ += handles.size();
  while (!awaiting_.empty() && awaiting_.begin()->first <= settled_) {
    Event* const waiter = awaiting_.extract(awaiting_.begin()).mapped();
    mutex_.unlock();
    waiter->Set();
    mutex_.lock();
  }
}

// Also renews the leases that are soon due, so that tensors made at different times come to share a
// call.
void LeaseKeeper::RenewDue() {
  const Time now = Time::clock::now();
  if (renewals_.empty() || renewals_.begin()->first > now) return;
  std::vector<std::string> handles;
  while (handles.size() < wire::kMaxListedTensors) {
    const auto [due, held] = *renewals_.begin();
    if (due > now + held->period / 2) break;
    handles.push_back(held->handle);
    renewals_.erase(held->renewal);
    Schedule(*held, now);
  }
  mutex_.unlock();
  // A failure ends no renewals: after an outage of any length the tensors may still be there. The
  // next call that uses a lost one says so.
  CallAndWait(transport_, methods::kRenew, EncodeRenew(handles), kRenewTimeout, stop_.get_token())
      .IgnoreError();
  mutex_.lock();
}

void LeaseKeeper::Schedule(Held& held, Time now) {
  held.renewal = renewals_.emplace(now + held.period, &held);
  if (held.renewal == renewals_.begin()) changed_.NotifyOne();
}

}  // namespace tensorwire::client
