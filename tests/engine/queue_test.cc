// Waiting in turn, and the receive budget.

#include <future>
#include <string>
#include <vector>

#include "core/overload.h"
#include "server/engine/memory/receive_budget.h"
#include "server/engine/queues/wait_queue.h"
#include "tests/support/matchers.h"

namespace tensorwire::testing {
namespace {

using engine::Attempt;

class WaitQueueTest : public ::testing::Test {
 protected:
  // Each letter is a call, of the tenant of that name.
  void Join(const std::string& tenants) {
    for (const char tenant : tenants) waits_.push_back(StartFuture(Wait(tenant)));
  }

  Task<absl::Status> Wait(char tenant) {
    const engine::CallContext context{.caller = {tenant}};
    const auto take = [&] {
      if (tenant == full_) return Attempt::kTenantAtLimit;
      if (!open_) return Attempt::kNoRoom;
      served_ += tenant;
      return Attempt::kTaken;
    };
    co_return co_await queue_.Acquire(take, engine::SizeClass::kLarge, context);
  }

  // A letter for each call: whether it was served or shed.
  std::string Outcomes() {
    std::string outcomes;
    for (auto& wait : waits_) outcomes += wait.get().ok() ? '+' : '-';
    return outcomes;
  }

  ThreadPool workers_{"test", 1};
  engine::WaitQueue queue_{"a turn", 6, workers_};
  bool open_ = false;
  char full_ = 0;
  std::string served_;
  std::vector<std::future<absl::Status>> waits_;
};

TEST_F(WaitQueueTest, TenantsAreServedRoundRobin) {
  Join("aaabbc");
  queue_.Update([&] { open_ = true; });
  EXPECT_EQ(served_, "abcaba");
  EXPECT_EQ(Outcomes(), "++++++");
}

TEST_F(WaitQueueTest, ATenantAtItsLimitHoldsUpOnlyItself) {
  full_ = 'a';
  Join("aabb");
  EXPECT_TRUE(queue_.StarvesAnyBut(engine::CallContext{.caller = "a"}.tenant()));
  EXPECT_FALSE(queue_.StarvesAnyBut(engine::CallContext{.caller = "b"}.tenant()));
  queue_.Update([&] { open_ = true; });
  Join("c");
  EXPECT_EQ(served_, "bbc");
  queue_.Update([&] { full_ = 0; });
  EXPECT_EQ(served_, "bbcaa");
  EXPECT_EQ(Outcomes(), "+++++");
}

TEST_F(WaitQueueTest, WhoeverHasTheMostIsShed) {
  Join("baaaaaacb");
  queue_.Update([&] { open_ = true; });
  EXPECT_EQ(Outcomes(), "++++---++");
}

class ReceiveBudgetTest : public ::testing::Test {
 protected:
  auto Reserve(engine::ReceiveBudget::Expected bytes, const engine::CallContext& context) {
    return StartFuture(receive_budget_.Reserve(bytes, context));
  }

  const engine::CallContext first_{.connection = 1};
  const engine::CallContext second_{.connection = 2};
  const engine::CallContext third_{.connection = 3};
  ThreadPool workers_{"test", 1};
  engine::ReceiveBudget receive_budget_{12_MiB, workers_};
};

TEST_F(ReceiveBudgetTest, RequestsThatWaitToBeReadLeaveRoomForStreams) {
  const auto first = Reserve({3_MiB}, first_).get();
  const auto second = Reserve({3_MiB}, second_).get();
  const auto streamed = receive_budget_.Count(1_MiB, third_);
  EXPECT_TRUE(IsOk(streamed));
  EXPECT_TRUE(RetryAfter(receive_budget_.Count(1_MiB, third_).status()).has_value());
}

TEST_F(ReceiveBudgetTest, OneTenantLeavesRoomForTheLargestMessage) {
  std::vector<decltype(Reserve({0}, first_))> hog(8);
  for (auto& reservation : hog) reservation = Reserve({1_MiB}, first_);
  EXPECT_EQ(receive_budget_.used(), 2_MiB);
  EXPECT_FALSE(receive_budget_.Count(1_MiB, first_).ok());
  EXPECT_TRUE(IsOk(Reserve({receive_budget_.max_message_bytes()}, second_).get()));
  for (auto& reservation : hog) EXPECT_TRUE(IsOk(reservation.get()));
  EXPECT_EQ(receive_budget_.used(), 0);
}

TEST_F(ReceiveBudgetTest, ManyMayWaitWhoseRequestsAreLikelyToBeSmall) {
  std::vector<decltype(Reserve({0}, first_))> calls(50);
  for (auto& reservation : calls) reservation = Reserve({.at_most = 4_MiB, .likely = 100}, first_);
  for (auto& reservation : calls) EXPECT_TRUE(IsOk(reservation.get()));
}

}  // namespace
}  // namespace tensorwire::testing
