#include "core/wire/pollers.h"

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include <absl/synchronization/notification.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>

#include "core/wait_group.h"
#include "core/wire/completion.h"

namespace tensorwire::wire {
namespace {

constexpr absl::Duration kPatience = absl::Seconds(20);

class PollersTest : public ::testing::Test {
 protected:
  PollersTest() {
    grpc::ServerBuilder builder;
    builder.RegisterAsyncGenericService(&service_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    server_->Shutdown();
  }

  void TearDown() override {
    stop_ = true;
    work_.Wait();
  }

  // Keeps a team busy with operations that each start the next. Until it holds, `goal` is tried on
  // the thread that only polls when the whole team does.
  bool BusyTeamReaches(Pollers::Handlers handlers, const std::function<bool()>& goal) {
    constexpr int kThreads = 2;
    pollers_.emplace("test", *queue_, kThreads, std::chrono::microseconds(0), handlers);
    for (int i = 0; i < kThreads; ++i) Churn(goal);
    return reached_.WaitForNotificationWithTimeout(kPatience);
  }

  bool AnotherOperationCompletesWithin(absl::Duration time) {
    const auto done = std::make_shared<absl::Notification>();
    NotifyAfterAnOperation(done);
    return done->WaitForNotificationWithTimeout(time);
  }

 private:
  // A server that is shut down refuses at once. An alarm may take another thread to ring.
  Task<bool> OperationThatEndsAtOnce() {
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter stream(&context);
    Operation refused;
    service_.RequestCall(&context, &stream, queue_.get(), queue_.get(), &refused);
    co_return co_await refused;
  }

  Detached NotifyAfterAnOperation(std::shared_ptr<absl::Notification> done) {
    const WaitGroup::Member member = work_.Join();
    co_await OperationThatEndsAtOnce();
    done->Notify();
  }

  Detached Churn(std::function<bool()> goal) {
    const WaitGroup::Member member = work_.Join();
    MoveTo poller(*queue_);
    co_await poller;
    std::thread::id nobody;
    leader_.compare_exchange_strong(nobody, std::this_thread::get_id());
    while (!stop_) {
      co_await OperationThatEndsAtOnce();
      if (std::this_thread::get_id() == leader_ || reached_.HasBeenNotified()) continue;
      if (goal()) reached_.Notify();
    }
  }

  grpc::AsyncGenericService service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::Server> server_;
  std::atomic<std::thread::id> leader_;
  absl::Notification reached_;
  std::atomic<bool> stop_ = false;
  WaitGroup work_;
  std::optional<Pollers> pollers_;
};

TEST_F(PollersTest, AHandlerThatMayBlockCanWaitForAnOperationThatItStarted) {
  EXPECT_TRUE(BusyTeamReaches(Pollers::Handlers::kMayBlock,
                              [this] { return AnotherOperationCompletesWithin(kPatience); }));
}

TEST_F(PollersTest, NoOtherThreadTakesWhatANonBlockingHandlerStarted) {
  EXPECT_TRUE(BusyTeamReaches(Pollers::Handlers::kNonBlocking, [this] {
    return !AnotherOperationCompletesWithin(absl::Milliseconds(500));
  }));
}

TEST_F(PollersTest, NonBlockingHandlersThatEachStartTheNextLetOthersRun) {
  ASSERT_TRUE(BusyTeamReaches(Pollers::Handlers::kNonBlocking, [] { return true; }));
  EXPECT_TRUE(AnotherOperationCompletesWithin(kPatience));
}

}  // namespace
}  // namespace tensorwire::wire
