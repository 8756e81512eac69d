#include "core/wire/pollers.h"

#include <pthread.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "core/spare_time.h"
#include "core/thread_pool.h"
#include "core/wire/completion.h"

namespace tensorwire::wire {
namespace {

using Clock = std::chrono::steady_clock;
using Outcome = grpc::CompletionQueue::NextStatus;
using std::chrono::microseconds;

// How often the leader checks whether the other threads are still needed.
constexpr std::chrono::milliseconds kReviewPeriod{4};

gpr_timespec Now() { return gpr_inf_past(GPR_CLOCK_MONOTONIC); }
gpr_timespec Never() { return gpr_inf_future(GPR_CLOCK_MONOTONIC); }
gpr_timespec NextReview() {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_millis(kReviewPeriod.count(), GPR_TIMESPAN));
}

// The most operations that a thread completes before it must take one from the queue's front.
constexpr int kLongestRun = 16;

// Completes up to `most` operations. If a handler starts one that ends at once, gRPC keeps it for
// this thread, which completes it next. gRPC calls DoThenAsyncNext experimental.
Outcome Complete(grpc::CompletionQueue& queue, gpr_timespec give_up, int most = 1) {
  void* tag = nullptr;
  bool ok = false;
  const auto complete = [&] { static_cast<Operation*>(tag)->Complete(ok); };
  Outcome outcome = queue.AsyncNext(&tag, &ok, give_up);
  for (int i = 1; i < most && outcome == Outcome::GOT_EVENT; ++i)
    outcome = queue.DoThenAsyncNext(complete, &tag, &ok, give_up);
  if (outcome == Outcome::GOT_EVENT) complete();
  return outcome;
}

std::chrono::nanoseconds CpuTimeOf(pthread_t thread) {
  clockid_t clock{};
  timespec time{};
  if (pthread_getcpuclockid(thread, &clock) != 0 || clock_gettime(clock, &time) != 0) return {};
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

Detached WakeAPoller(grpc::CompletionQueue& queue) {
  MoveTo poller(queue);
  co_await poller;
}

}  // namespace

void Poll(grpc::CompletionQueue& queue, microseconds spin) {
  const Clock::time_point sleep_from = Clock::now() + spin;
  while (true) {
    const Outcome outcome = Complete(queue, Clock::now() < sleep_from ? Now() : Never());
    if (outcome == Outcome::SHUTDOWN) return;
    // Yields between polls, because a peer on this machine may need this core to send its next
    // message.
    if (outcome == Outcome::TIMEOUT) std::this_thread::yield();
  }
}

Pollers::Pollers(const std::string& name, grpc::CompletionQueue& queue, int threads,
                 microseconds spin, Handlers handlers)
    : queue_(queue), spin_(spin), run_(handlers == Handlers::kNonBlocking ? kLongestRun : 1) {
  const auto start = [&](void (Pollers::*role)()) {
    return std::thread([this, name, role] {
      NameThisThread(name);
      (this->*role)();
    });
  };
  for (int i = 1; i < threads; ++i) followers_.push_back(start(&Pollers::Follow));
  leader_ = start(&Pollers::Lead);
}

Pollers::~Pollers() {
  queue_.Shutdown();
  leader_.join();
  for (std::thread& follower : followers_) follower.join();
}

bool Pollers::OwnThisThread() const {
  const std::thread::id self = std::this_thread::get_id();
  return self == leader_.get_id() ||
         std::ranges::find(followers_, self, &std::thread::get_id) != followers_.end();
}

void Pollers::StandAside(microseconds time) {
  constexpr microseconds kUntilNextCall{1000};
  aside_until_ = Clock::now() + time + kUntilNextCall;
  if (leader_sleeps_.exchange(false)) WakeAPoller(queue_);
}

void Pollers::Lead() {
  while (PollAloneUntilOverloaded()) {
    SetMode(Mode::kTogether);
    if (!PollTogetherUntilQuiet()) break;
    SetMode(Mode::kAlone);
  }
  SetMode(Mode::kShutDown);
}

// Measures load as a backlog: busy time adds to it, and idle time takes away kIdleWeight times as
// much. A single caller leaves gaps between its calls, however fast it is, and so never counts as
// load.
bool Pollers::PollAloneUntilOverloaded() {
  // A poll that takes longer than this has been reading a large message, though it gave no event.
  constexpr microseconds kEmptyPoll{25};
  constexpr microseconds kMostBacklog{600};
  constexpr microseconds kNap{250};
  constexpr int kIdleWeight = 12;

  // The leader starts by sleeping. Otherwise, on a machine whose empty polls are slow, spinning
  // would look like load and wake the other threads again and again.
  Clock::time_point event_at;
  Clock::time_point start = Clock::now();
  bool idle = true;
  SpareTime spare_time;
  for (Clock::duration backlog{0}; backlog < kMostBacklog;) {
    const bool rest = idle && spare_time.empty() && start - spin_ >= event_at;
    const bool nap = rest && start < aside_until_.load();
    if (nap) {
      std::this_thread::sleep_for(kNap);
      start = Clock::now();
    }
    leader_sleeps_ = rest && !nap;
    const Outcome outcome = Complete(queue_, rest && !nap ? Never() : Now());
    leader_sleeps_ = false;
    if (outcome == Outcome::SHUTDOWN) return false;
    idle = outcome == Outcome::TIMEOUT && Clock::now() - start < kEmptyPoll;
    const bool resumed = spare_time.ResumeOneIfReady();
    idle = idle && !resumed;
    if (idle) std::this_thread::yield();
    const Clock::time_point end = Clock::now();
    if (outcome == Outcome::GOT_EVENT || resumed) event_at = end;
    const Clock::duration took = end - std::exchange(start, end);
    // One poll adds at most half of the limit, since it may be a single slow call, or the thread
    // losing its core.
    backlog += idle ? -kIdleWeight * took : std::min<Clock::duration>(took, kMostBacklog / 2);
    if (rest || backlog.count() < 0) backlog = {};
  }
  return true;
}

bool Pollers::PollTogetherUntilQuiet() {
  while (true) {
    const Clock::time_point start = Clock::now();
    const std::chrono::nanoseconds used_before = CpuTime();
    const gpr_timespec review = NextReview();
    while (Clock::now() - start < kReviewPeriod) {
      if (Complete(queue_, review, run_) == Outcome::SHUTDOWN) return false;
    }
    const bool one_would_do = CpuTime() - used_before < (Clock::now() - start) * 0.9;
    if (one_would_do) return true;
  }
}

void Pollers::Follow() {
  do {
    mode_.wait(Mode::kAlone);
  } while (Complete(queue_, NextReview(), run_) != Outcome::SHUTDOWN);
}

void Pollers::SetMode(Mode mode) {
  mode_ = mode;
  mode_.notify_all();
}

// On the leader's thread.
std::chrono::nanoseconds Pollers::CpuTime() {
  std::chrono::nanoseconds time = CpuTimeOf(pthread_self());
  for (std::thread& follower : followers_) time += CpuTimeOf(follower.native_handle());
  return time;
}

}  // namespace tensorwire::wire
