#include "core/wire/pollers.h"

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <thread>

#include <absl/synchronization/notification.h>
#include <gtest/gtest.h>

#include "core/wait_group.h"
#include "core/wire/completion.h"

namespace tensorwire::wire {
namespace {

constexpr absl::Duration kPatience = absl::Seconds(20);

class PollersTest : public ::testing::Test {
 protected:
  static constexpr int kThreads = 2;

  void TearDown() override {
    stop_ = true;
    work_.Wait();
  }

  // Keeps a team busy with operations that each start the next. `act` runs once, on a thread that
  // only polls when the whole team does.
  void KeepBusy(Pollers::Handlers handlers, const std::function<void()>& act) {
    pollers_.emplace("test", queue_, kThreads, std::chrono::microseconds(0), handlers);
    absl::Notification led;
    NotifyFromAPoller(led, &leader_);
    led.WaitForNotification();
    for (int i = 0; i < kThreads; ++i) Churn(act);
  }

  Detached NotifyFromAPoller(absl::Notification& done, std::thread::id* where) {
    const WaitGroup::Member member = work_.Join();
    MoveTo poller(queue_);
    co_await poller;
    *where = std::this_thread::get_id();
    done.Notify();
  }

  std::thread::id ended_on_;
  absl::Notification started_;
  absl::Notification ended_;

 private:
  Detached Churn(std::function<void()> act) {
    const WaitGroup::Member member = work_.Join();
    while (!stop_) {
      MoveTo poller(queue_);
      co_await poller;
      if (std::this_thread::get_id() != leader_ && !acted_.exchange(true)) act();
    }
  }

  grpc::CompletionQueue queue_;
  std::thread::id leader_;
  std::atomic<bool> acted_ = false;
  std::atomic<bool> stop_ = false;
  WaitGroup work_;
  std::optional<Pollers> pollers_;
};

TEST_F(PollersTest, AHandlerThatMayBlockCanWaitForAnOperationThatItStarted) {
  KeepBusy(Pollers::Handlers::kMayBlock, [this] {
    NotifyFromAPoller(ended_, &ended_on_);
    EXPECT_TRUE(ended_.WaitForNotificationWithTimeout(kPatience / 2));
    started_.Notify();
  });
  EXPECT_TRUE(started_.WaitForNotificationWithTimeout(kPatience));
}

TEST_F(PollersTest, BriefHandlersThatEachStartTheNextLetOthersHaveATurn) {
  KeepBusy(Pollers::Handlers::kBrief, [this] { started_.Notify(); });
  ASSERT_TRUE(started_.WaitForNotificationWithTimeout(kPatience));
  NotifyFromAPoller(ended_, &ended_on_);
  EXPECT_TRUE(ended_.WaitForNotificationWithTimeout(kPatience));
}

}  // namespace
}  // namespace tensorwire::wire
