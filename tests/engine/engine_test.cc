#include "server/engine/engine.h"

#include <chrono>
#include <future>
#include <thread>
#include <vector>

#include "core/memory.h"
#include "core/overload.h"
#include "kernels/lang/build_program.h"
#include "tests/support/faulty_backend.h"
#include "tests/support/local.h"
#include "tests/support/matchers.h"
#include "tests/support/naive.h"

namespace tensorwire::testing {
namespace {

using absl::StatusCode;
using Pending = std::future<absl::StatusOr<std::vector<Tensor>>>;

bool IsReady(const Pending& pending) {
  return pending.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

Tensor Exp2Of(const TensorView& x) { return EvaluateNaively(*ir::FindOp("exp2"), {x}, x.shape()); }

class EngineTest : public ::testing::Test {
 protected:
  void Start(engine::Options options = {}) {
    if (options.host_memory_limit == 0) options.host_memory_limit = 16_MiB;
    engine_ = engine::Engine::Create(NewFaultyBackend(faults_), options).value();
  }

  void TearDown() override {
    EXPECT_EQ(engine_->host_pool().used(), 0);
    EXPECT_EQ(engine_->budget().used(), 0);
  }

  Pending Submit(const TensorView& x, const engine::CallContext& context = {},
                 const std::string& program = "exp2(x)") {
    return StartFuture(RunLocal(*engine_, LowerLocal(program, {{"x", x}}).value(), context));
  }

  static ::testing::AssertionResult IsExp2Of(Pending pending, const TensorView& x) {
    const absl::StatusOr<std::vector<Tensor>> outputs = pending.get();
    return outputs.ok() ? Same(outputs->at(0), Exp2Of(x)) : IsOk(outputs);
  }

  const Tensor small_ = RandomTensor(DType::kFloat32, {1000}, -9, 9, 1);
  const Tensor large_ = RandomTensor(DType::kFloat32, {256_KiB / 4}, -9, 9, 2);
  Faults faults_;
  std::unique_ptr<engine::Engine> engine_;
};

TEST_F(EngineTest, ASmallJobRunsOnTheCallersThreadOnceItsKernelIsReady) {
  Start();
  ASSERT_TRUE(IsExp2Of(Submit(small_), small_));
  EXPECT_TRUE(IsReady(Submit(small_)));
}

TEST_F(EngineTest, AJobIsSizedByWhatItCarries) {
  Start();
  const std::vector<float> x(1_MiB);
  const auto size_of = [&](std::size_t operand_bytes) {
    const TensorView view(x.data(), {static_cast<std::int64_t>(operand_bytes / sizeof(float))});
    return EstimateSize(engine::Job{LowerLocal("abs(x)", {{"x", view}}).value().plan},
                        engine_->backend().info());
  };
  EXPECT_EQ(size_of(64_KiB), engine::JobSize::kSmall);
  EXPECT_EQ(size_of(65_KiB), engine::JobSize::kMedium);
  EXPECT_EQ(size_of(1024_KiB), engine::JobSize::kMedium);
  EXPECT_EQ(size_of(1025_KiB), engine::JobSize::kLarge);
}

TEST_F(EngineTest, LargeJobsOverlapOnSeveralExecutorsAndSmallOnesPassThem) {
  Start({.executors = 3});
  faults_.large_jobs.Close();
  std::vector<Pending> pending(5);
  for (Pending& job : pending) job = Submit(large_);
  faults_.large_jobs.WaitUntilHolding(3);
  EXPECT_TRUE(IsExp2Of(Submit(small_), small_));
  EXPECT_EQ(engine_->budget().used(), 3 * 512_KiB);
  faults_.large_jobs.Open();
  for (Pending& job : pending) EXPECT_TRUE(IsExp2Of(std::move(job), large_));
}

TEST_F(EngineTest, JobsWaitForHostMemoryInABoundedQueue) {
  Start({.host_memory_limit = 600_KiB, .max_waiting = 2});
  // At this limit, a large job that waited for the compile would leave no room to wait beside it.
  ASSERT_TRUE(IsExp2Of(Submit(small_), small_));
  faults_.large_jobs.Close();
  Pending running = Submit(large_);
  std::stop_source stop;
  Pending cancelled = Submit(large_, {.stop = stop.get_token()});
  Pending waiting = Submit(large_);
  EXPECT_TRUE(Fails(Submit(large_).get(), StatusCode::kResourceExhausted, "2 calls are already"));
  EXPECT_TRUE(IsExp2Of(Submit(small_), small_));

  stop.request_stop();
  EXPECT_TRUE(Fails(cancelled.get(), StatusCode::kCancelled));
  EXPECT_FALSE(IsReady(waiting));
  faults_.large_jobs.Open();
  EXPECT_TRUE(IsExp2Of(std::move(running), large_));
  EXPECT_TRUE(IsExp2Of(std::move(waiting), large_));
}

TEST_F(EngineTest, LargeJobsLeaveMemoryForSmallOnes) {
  Start({.host_memory_limit = 1_MiB});  // Two large jobs would fill it exactly.
  faults_.large_jobs.Close();
  std::array pending = {Submit(large_), Submit(large_, {.caller = "other"})};
  EXPECT_EQ(engine_->host_pool().used(), 512_KiB);
  faults_.large_jobs.Open();
  for (Pending& job : pending) EXPECT_TRUE(IsExp2Of(std::move(job), large_));
}

TEST_F(EngineTest, AJobThatCanNeverFitIsRefusedWithTheLimitsName) {
  Start({.host_memory_limit = 500_KiB});
  EXPECT_TRUE(Fails(Submit(large_).get(), StatusCode::kResourceExhausted, "--host-memory-limit"));
  Start({.memory_limit = 500_KiB});
  EXPECT_TRUE(Fails(Submit(large_).get(), StatusCode::kResourceExhausted, "--memory-limit"));
}

TEST_F(EngineTest, TheDefaultHostMemoryIsWhatCanBePinnedAndAStatedAmountIsNot) {
  faults_.pinnable = 100_MiB;
  std::string warning;
  engine::Options options{.environment = {.warn = [&](std::string_view line) { warning = line; }}};
  engine_ = engine::Engine::Create(NewFaultyBackend(faults_), options).value();
  const std::size_t pinned = engine_->host_pool().capacity();
  EXPECT_GT(pinned, 50_MiB - 1);
  EXPECT_LE(pinned, 100_MiB);
  EXPECT_EQ(engine_->receive_budget().max_message_bytes(), pinned / 3);
  EXPECT_TRUE(warning.ends_with("so --host-memory-limit is " + FormatBytes(pinned))) << warning;
  EXPECT_TRUE(IsExp2Of(Submit(large_), large_));

  options.host_memory_limit = 128_MiB;
  EXPECT_TRUE(Fails(engine::Engine::Create(NewFaultyBackend(faults_), options),
                    StatusCode::kResourceExhausted,
                    "cannot pin 128 MiB of host memory for calls; lower --host-memory-limit"));
  faults_.pinnable = 0;
  EXPECT_TRUE(Fails(engine::Engine::Create(NewFaultyBackend(faults_)),
                    StatusCode::kResourceExhausted, "cannot pin"));
}

TEST_F(EngineTest, ExpiredWorkIsNotStarted) {
  Start();
  EXPECT_TRUE(Fails(Submit(small_, {.deadline = std::chrono::system_clock::now()}).get(),
                    StatusCode::kDeadlineExceeded));
  EXPECT_EQ(engine_->state().kernels.compiles, 0);
}

TEST_F(EngineTest, ACancelledJobKeepsItsBuffersUntilTheDeviceIsDone) {
  Start();
  faults_.large_jobs.Close();
  std::stop_source stop;
  Pending pending = Submit(large_, {.stop = stop.get_token()});
  faults_.large_jobs.WaitUntilHolding(1);
  stop.request_stop();
  EXPECT_EQ(engine_->host_pool().used(), 512_KiB);
  faults_.large_jobs.Open();
  pending.wait();
}

TEST_F(EngineTest, AFloodOfCallsCostsOnlyItsSender) {
  Start({.host_memory_limit = 600_KiB, .max_waiting = 3});
  faults_.large_jobs.Close();
  std::vector<Pending> flood(4);
  for (Pending& job : flood) job = Submit(large_, {.caller = "flood"});
  Pending other = Submit(large_, {.caller = "other"});
  const absl::Status shed = flood.back().get().status();
  EXPECT_TRUE(Fails(shed, StatusCode::kResourceExhausted, "--host-memory-limit"));
  EXPECT_TRUE(RetryAfter(shed).has_value());
  EXPECT_EQ(engine_->state().waiting.host_memory, 3);
  faults_.large_jobs.Open();
  EXPECT_TRUE(IsExp2Of(std::move(other), large_));
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(IsExp2Of(std::move(flood[i]), large_));
}

TEST_F(EngineTest, EndlessJobsOfOneCallerLeaveHalfOfTheMemory) {
  Start({.host_memory_limit = 4_MiB});
  ASSERT_TRUE(IsExp2Of(Submit(small_), small_));  // Compiles the kernel.
  faults_.large_jobs.Close();
  std::vector<Pending> hog(16);
  for (Pending& job : hog) job = Submit(large_, {.caller = "hog"});
  EXPECT_EQ(engine_->host_pool().used(), 2_MiB);
  Pending other = Submit(large_, {.caller = "other"});
  EXPECT_EQ(engine_->host_pool().used(), 2_MiB + 512_KiB);
  EXPECT_TRUE(IsExp2Of(Submit(small_, {.caller = "hog"}), small_));
  faults_.large_jobs.Open();
  EXPECT_TRUE(IsExp2Of(std::move(other), large_));
  for (Pending& job : hog) EXPECT_TRUE(IsExp2Of(std::move(job), large_));
}

TEST_F(EngineTest, SmallJobsOfOneCallerGetAnEighthOfTheMemory) {
  Start({.host_memory_limit = 1_MiB});
  const engine::CallContext hog{.caller = "hog"};
  std::vector<std::future<absl::StatusOr<engine::Job>>> admitted(200);
  for (auto& job : admitted)
    job = StartFuture(engine_->Admit(LowerLocal("exp2(x)", {{"x", small_}}).value().plan, hog));
  EXPECT_EQ(engine_->host_pool().used(), 128_KiB);
  EXPECT_TRUE(IsExp2Of(Submit(small_, {.caller = "other"}), small_));
  for (auto& job : admitted) EXPECT_TRUE(IsOk(job.get()));
}

TEST_F(EngineTest, AQuotaBindsOnlyItsCaller) {
  Start();
  const engine::CallContext limited{.caller = "limited", .memory_quota = 600_KiB};
  const auto allocate = [&](const engine::CallContext& context) {
    return StartFuture(engine_->Allocate({DType::kInt8, {400_KiB}}, context)).get();
  };
  const auto first = allocate(limited);
  ASSERT_TRUE(IsOk(first));
  const absl::Status refusal = allocate(limited).status();
  EXPECT_TRUE(Fails(refusal, StatusCode::kResourceExhausted, "quota"));
  EXPECT_FALSE(RetryAfter(refusal).has_value());
  EXPECT_TRUE(Fails(Submit(large_, limited).get(), StatusCode::kResourceExhausted, "quota"));
  EXPECT_TRUE(IsOk(allocate({.caller = "other", .memory_quota = 600_KiB})));
}

TEST_F(EngineTest, MemoryThatOnlyRunningJobsHoldIsWorthTryingAgainFor) {
  Start({.memory_limit = 600_KiB});
  faults_.large_jobs.Close();
  Pending running = Submit(large_);
  faults_.large_jobs.WaitUntilHolding(1);
  std::future refused = Submit(large_);
  faults_.large_jobs.WaitUntilHolding(2);
  faults_.large_jobs.Open();
  EXPECT_TRUE(RetryAfter(refused.get().status()).has_value());
  EXPECT_TRUE(IsExp2Of(std::move(running), large_));
}

TEST_F(EngineTest, LongWorkStopsBetweenLaunches) {
  Start();
  faults_.large_jobs.Close();
  std::stop_source stop;
  Pending pending = Submit(small_, {.stop = stop.get_token()}, "sum(normal(2**39, 1))");
  faults_.large_jobs.WaitUntilHolding(1);
  stop.request_stop();
  faults_.large_jobs.Open();
  EXPECT_TRUE(Fails(pending.get(), StatusCode::kCancelled));
  EXPECT_EQ(faults_.parts_launched, 1);
}

TEST_F(EngineTest, LongWorkLetsOthersUseItsExecutor) {
  Start({.executors = 1});
  std::stop_source stop;
  Pending endless = Submit(small_, {.stop = stop.get_token()}, "sum(normal(2**39, 1))");
  while (faults_.parts_launched == 0) std::this_thread::yield();
  EXPECT_TRUE(IsExp2Of(Submit(large_), large_));
  EXPECT_FALSE(IsReady(endless));
  stop.request_stop();
  EXPECT_TRUE(Fails(endless.get(), StatusCode::kCancelled));
}

TEST_F(EngineTest, EightLongJobsHoldOnlyTwoExecutors) {
  faults_.skips_kernels = true;
  Gate later_slices;
  later_slices.Close();
  faults_.on_launch = [&](double start, double /*work*/) {
    if (start > 0) later_slices.Pass();
    return 1;
  };
  Start();
  std::stop_source stop;
  std::vector<Pending> endless(8);
  for (Pending& job : endless) {
    job = Submit(small_, {.stop = stop.get_token()}, "sum(normal(2**39, 1))");
  }
  later_slices.WaitUntilHolding(2);
  while (engine_->state().waiting.executor < 6) std::this_thread::yield();
  EXPECT_EQ(engine_->state().large_executors.used, 2);
  EXPECT_TRUE(IsOk(Submit(large_).get()));
  stop.request_stop();
  later_slices.Open();
  for (Pending& job : endless) EXPECT_TRUE(Fails(job.get(), StatusCode::kCancelled));
}

TEST_F(EngineTest, ALostDeviceFailsEveryJobFromThenOn) {
  Start();
  ASSERT_TRUE(IsExp2Of(Submit(small_), small_));
  faults_.large_jobs.Close();
  Pending running = Submit(large_);
  faults_.large_jobs.WaitUntilHolding(1);
  faults_.device_lost = true;
  faults_.large_jobs.Open();
  EXPECT_TRUE(Fails(running.get(), StatusCode::kUnavailable, "lost its device"));
  EXPECT_TRUE(engine_->lost().stop_requested());
  faults_.device_lost = false;
  EXPECT_TRUE(Fails(Submit(small_).get(), StatusCode::kUnavailable, "illegal memory access"));
}

TEST_F(EngineTest, AFloodOfNewExpressionsIsBoundedAndLeavesOthersACompiler) {
  Start({.host_memory_limit = 32_MiB, .compilers = 2});
  faults_.compiling.Close();
  std::stop_source stop;
  std::vector<Pending> flood;
  std::string program = "x";
  for (int i = 0; i < 260; ++i) {
    program += "+x";
    flood.push_back(Submit(small_, {.caller = "flood", .stop = stop.get_token()}, program));
  }
  EXPECT_TRUE(Fails(flood.back().get(), StatusCode::kResourceExhausted, "to be compiled"));
  flood.pop_back();
  EXPECT_EQ(engine_->state().kernels.misses, 1);
  Pending other = Submit(small_, {.caller = "other"});
  faults_.compiling.WaitUntilHolding(2);
  std::array queued = {Submit(small_, {.caller = "other"}, "-x"),
                       Submit(small_, {.caller = "other"}, "x * x")};

  // They give up without waiting for the compile that one of them began.
  stop.request_stop();
  for (Pending& pending : flood) EXPECT_FALSE(pending.get().ok());
  faults_.compiling.Open();
  EXPECT_TRUE(IsExp2Of(std::move(other), small_));
  for (Pending& pending : queued) EXPECT_TRUE(IsOk(pending.get()));
  EXPECT_EQ(engine_->state().kernels.misses, 4);
}

TEST_F(EngineTest, CallsThatJoinACompileCannotTakeAllTheMemory) {
  Start();
  faults_.compiling.Close();
  std::vector<Pending> flood(24);  // Each holds 512 KiB of the 16 MiB.
  for (std::size_t i = 0; i < flood.size(); ++i) flood[i] = Submit(large_, {.connection = i % 2});
  EXPECT_TRUE(Fails(Submit(large_).get(), StatusCode::kResourceExhausted, "to be compiled"));
  faults_.compiling.Open();
  for (Pending& pending : flood) EXPECT_TRUE(IsExp2Of(std::move(pending), large_));
  EXPECT_EQ(engine_->state().kernels.compiles, 1);
}

TEST_F(EngineTest, ABackendFaultFailsOneJob) {
  Start({.executors = 1});
  faults_.compiles = 1;
  EXPECT_TRUE(Fails(Submit(large_).get(), StatusCode::kInternal, "the compile failed"));
  faults_.allocations = 1;
  EXPECT_TRUE(Fails(Submit(large_).get(), StatusCode::kResourceExhausted, "device memory"));
  faults_.launches = 1;
  EXPECT_TRUE(Fails(Submit(large_).get(), StatusCode::kInternal, "the launch failed"));
  EXPECT_TRUE(IsExp2Of(Submit(large_), large_));
}

TEST_F(EngineTest, AKernelIsCompiledOnceAndDelaysNoOtherCall) {
  Start();
  ASSERT_TRUE(IsExp2Of(Submit(small_), small_));
  faults_.compiling.Close();
  std::vector<Pending> pending(8);
  for (std::size_t i = 0; i < pending.size(); ++i) {
    pending[i] = Submit(i % 2 == 0 ? small_ : large_, {}, absl::StrFormat("logaddexp2(x, %d)", i));
  }
  faults_.compiling.WaitUntilHolding(1);
  EXPECT_TRUE(IsExp2Of(Submit(large_), large_));
  faults_.compiling.Open();
  for (Pending& job : pending) EXPECT_TRUE(IsOk(job.get()));
  EXPECT_EQ(engine_->state().kernels.compiles, 2);
}

TEST_F(EngineTest, TheKernelCacheDropsTheLeastRecentlyUsedEvenWhileItRuns) {
  Start({.cached_kernels = 2});
  faults_.large_jobs.Close();
  Pending running = Submit(large_);
  faults_.large_jobs.WaitUntilHolding(1);
  for (const char* program : {"abs(x)", "i0e(x)", "abs(x)", "erfinv(x)", "abs(x)"}) {
    ASSERT_TRUE(IsOk(Submit(small_, {}, program).get()));
  }
  EXPECT_EQ(engine_->state().kernels.compiles, 4);
  faults_.large_jobs.Open();
  EXPECT_TRUE(IsExp2Of(std::move(running), large_));
  ASSERT_TRUE(IsExp2Of(Submit(small_), small_));
  EXPECT_EQ(engine_->state().kernels.compiles, 5);
}

TEST_F(EngineTest, AKernelFromDiskIsNotCountedAsACompile) {
  Start();
  faults_.kernels_on_disk = 1;
  ASSERT_TRUE(IsExp2Of(Submit(small_), small_));
  EXPECT_EQ(engine_->state().kernels.compile_seconds, 0);
  ASSERT_TRUE(IsOk(Submit(small_, {}, "abs(x)").get()));
  const auto kernels = engine_->state().kernels;
  EXPECT_EQ(kernels.misses, 2);
  EXPECT_EQ(kernels.disk_hits, 1);
  EXPECT_EQ(kernels.compiles, 1);
}

TEST_F(EngineTest, ProgramsAreCachedByTextNamesAndDtypes) {
  Start();
  const auto check = [&](const lang::Source& source) {
    return engine_->GetProgram(source).value();
  };
  const auto program = check({"x", {{"x", DType::kInt64}}});
  EXPECT_EQ(check({"x", {{"x", DType::kInt64}}}), program);
  EXPECT_NE(check({"x", {{"x", DType::kInt32}}}), program);
  EXPECT_NE(check({"x", {{"x", DType::kInt64, true}}}), program);
  EXPECT_NE(check({"x", {{"x", DType::kInt64}}, {DType::kInt8}}), program);
  EXPECT_TRUE(IsInvalid(engine_->GetProgram({"x", {{"y", DType::kInt64}}}), "no input is named"));
}

TEST_F(EngineTest, ManyCallersWithDeadlinesAndCancelsGetTheirOwnAnswers) {
  Start({.host_memory_limit = 1_MiB, .executors = 2});
  engine_->WarmUp();
  const Tensor want = Exp2Of(large_);
  std::atomic<int> answered = 0;
  ThreadPool("callers", 15).ParallelFor(10'000, [&](std::int64_t seed) {
    Random random(seed);
    const auto count = static_cast<std::int64_t>(random() % (seed % 8 == 0 ? 40'000 : 2000));
    const auto first = static_cast<std::int64_t>(random() % 20'000);
    std::stop_source stop;
    engine::CallContext context{.stop = stop.get_token()};
    if (seed % 3 == 1) {
      context.deadline =
          std::chrono::system_clock::now() + std::chrono::microseconds(random() % 5000);
    }
    Pending pending = Submit({&large_.values<float>()[first], {count}}, context);
    if (seed % 3 == 2) stop.request_stop();
    const absl::StatusOr<std::vector<Tensor>> outputs = pending.get();
    if (outputs.ok()) {
      ++answered;
      EXPECT_TRUE(Same(outputs->at(0), {&want.values<float>()[first], {count}}));
    } else {
      const std::array kCodes = {StatusCode::kOk, StatusCode::kDeadlineExceeded,
                                 StatusCode::kCancelled};
      EXPECT_TRUE(Fails(outputs, kCodes[seed % 3]));
    }
  });
  EXPECT_GT(answered, 3333);

  // Freed blocks have merged again.
  const Tensor half = RandomTensor(DType::kFloat32, {480_KiB / 4}, -9, 9, 3);
  EXPECT_TRUE(IsExp2Of(Submit(half), half));
}

}  // namespace
}  // namespace tensorwire::testing
