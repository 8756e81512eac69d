#include "core/task.h"

#include <atomic>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

#include "core/thread_pool.h"

namespace tensorwire {
namespace {

Task<int> One() { co_return 1; }

Task<int> SumOfOnes(int count) {
  int sum = 0;
  for (int i = 0; i < count; ++i) sum += co_await One();
  co_return sum;
}

Task<int> ReadAfter(Event& event, const int& value) {
  co_await event;
  co_return value;
}

Task<std::thread::id> ThreadOf(ThreadPool& pool) {
  co_await pool.Enter();
  co_return std::this_thread::get_id();
}

TEST(Task, TasksThatNeverWaitDoNotGrowTheStack) {
  EXPECT_EQ(StartFuture(SumOfOnes(500'000)).get(), 500'000);
}

TEST(Task, AnEventMayBeSetOnAnotherThreadBeforeOrDuringTheWait) {
  ThreadPool pool("test", 1);
  for (int i = 1; i < 5000; ++i) {
    Event event;
    int value = 0;
    pool.Post([&] {
      value = i;
      event.Set();
    });
    ASSERT_EQ(StartFuture(ReadAfter(event, value)).get(), i);
  }
}

TEST(ThreadPool, EnterMovesToThePool) {
  ThreadPool pool("test", 1);
  EXPECT_NE(StartFuture(ThreadOf(pool)).get(), std::this_thread::get_id());
}

TEST(ThreadPool, NestedLoopsVisitEachIndexOnce) {
  ThreadPool pool("test", 3);
  std::vector<int> visits(10'000);
  pool.ParallelFor(100, [&](std::int64_t row) {
    pool.ParallelFor(100, [&](std::int64_t column) { ++visits[row * 100 + column]; });
  });
  EXPECT_EQ(visits, std::vector(10'000, 1));
}

TEST(ThreadPool, FinishesItsWorkBeforeItIsDestroyed) {
  std::atomic<int> done = 0;
  {
    ThreadPool pool("test", 2);
    for (int i = 0; i < 1000; ++i) pool.Post([&] { ++done; });
  }
  EXPECT_EQ(done, 1000);
}

}  // namespace
}  // namespace tensorwire
