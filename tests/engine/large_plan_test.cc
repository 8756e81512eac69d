// Plans of many steps, and the programs that they come from.

#include <algorithm>
#include <future>
#include <numeric>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>

#include "core/memory.h"
#include "kernels/cpu/cpu_backend.h"
#include "server/engine/engine.h"
#include "tests/support/faulty_backend.h"
#include "tests/support/local.h"
#include "tests/support/matchers.h"

namespace tensorwire::testing {
namespace {

std::string ChainOfCumsums(int count) {
  std::string program;
  for (int i = 0; i < count; ++i) program += i == 0 ? "t = cumsum(x);" : "t = cumsum(t);";
  return program + "t";
}

// A limit of the backend's memory that holds that many arrays, and the scans' partial sums.
std::unique_ptr<engine::Engine> EngineWithRoomFor(int arrays, std::unique_ptr<Backend> backend) {
  return engine::Engine::Create(std::move(backend), {.host_memory_limit = 64_MiB,
                                                     .memory_limit = arrays * 16_MiB + 1_MiB})
      .value();
}

// The device's copies of the input and the result share the arena with the temporaries.
TEST(LargePlans, SixteenChainedCumsumsAreChargedForTwoArraysOnADevice) {
  Faults faults;
  faults.skips_kernels = true;
  const std::vector<float> x(16_MiB / sizeof(float));
  const auto run = [&](int arrays) {
    return EvaluateLocal(*EngineWithRoomFor(arrays, NewFaultyBackend(faults)), ChainOfCumsums(16),
                         {{"x", x}});
  };
  EXPECT_TRUE(IsOk(run(2)));
  EXPECT_EQ(ReasonOf(run(1).status()), Reason::kOutOfMemory);
}

TEST(LargePlans, SixteenChainedCumsumsAndTheirKeptResultAreChargedForThreeArrays) {
  Faults faults;
  faults.skips_kernels = true;
  const std::vector<float> x(16_MiB / sizeof(float));
  const auto run = [&](int arrays) -> absl::Status {
    const std::unique_ptr<engine::Engine> engine =
        EngineWithRoomFor(arrays, NewFaultyBackend(faults));
    const plan::Plan plan = LowerLocal(ChainOfCumsums(16), {{"x", x}}).value().plan;
    const engine::CallContext context;
    std::vector<engine::SharedTensor> kept(plan.buffers.size());
    kept[plan.outputs[0].buffer] = engine->tensors().Create(plan.outputs[0].type, context).value();
    TW_ASSIGN_OR_RETURN(const engine::Job job,
                        StartFuture(engine->Admit(plan, context, kept)).get());
    return StartFuture(engine->Run(job, context)).get().status();
  };
  EXPECT_TRUE(IsOk(run(3)));
  EXPECT_EQ(ReasonOf(run(2)), Reason::kOutOfMemory);
}

// The faulty backend's memory starts dirty, and it does nothing before a wait.
TEST(LargePlans, SharingTheArenaChangesNoResult) {
  Faults faults;
  const auto device = EngineWithRoomFor(1, NewFaultyBackend(faults));
  const auto host = EngineWithRoomFor(1, cpu::NewBackend());
  std::vector<std::uint64_t> x(20'000, 1);
  const std::string program =
      "a = cumsum(x); b = cumsum(a); c = cumsum(b + a); d = cumsum(c);"
      "cumsum(d) + b, a, x";
  const auto sums = [](std::vector<std::uint64_t> values) {
    std::partial_sum(values.begin(), values.end(), values.begin());
    return values;
  };
  const auto plus = [](std::vector<std::uint64_t> a, const std::vector<std::uint64_t>& b) {
    std::ranges::transform(a, b, a.begin(), std::plus());
    return a;
  };
  const std::vector<std::uint64_t> a = sums(x);
  const std::vector<std::uint64_t> last = plus(sums(sums(sums(plus(sums(a), a)))), sums(a));
  for (engine::Engine* engine : {device.get(), host.get()}) {
    TW_ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results,
                            EvaluateLocal(*engine, program, {{"x", x}}));
    EXPECT_TRUE(Same(results.at(0), last));
    EXPECT_TRUE(Same(results.at(1), a));
    EXPECT_TRUE(Same(results.at(2), x));
  }
}

// A plan that adds 1 to x, in place, in each of its steps.
LocalPlan Increments(const std::vector<std::int64_t>& x, int steps) {
  LocalPlan local = LowerLocal("x + 1", {{"x", x}}).value();
  plan::Stage again = *local.plan.Stages().at(0);
  again.inputs[0].view.buffer = local.plan.outputs[0].buffer;
  local.plan.steps.resize(steps, again);
  return local;
}

TEST(LargePlans, EqualStagesShareOneCompileAndOneLookUp) {
  Faults faults;
  const auto engine = EngineWithRoomFor(1, NewFaultyBackend(faults));
  const std::vector<std::int64_t> x = {0, 10};
  for (int i = 0; i < 2; ++i) {
    TW_ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results,
                            StartFuture(RunLocal(*engine, Increments(x, 3000))).get());
    EXPECT_TRUE(Same(results.at(0), std::vector<std::int64_t>{3000, 3010}));
  }
  EXPECT_EQ(engine->state().kernels.compiles, 1);
  EXPECT_EQ(engine->state().kernels.hits, 1);
}

TEST(LargePlans, ThousandsOfTinyStepsCanBeCancelled) {
  Faults faults;
  std::stop_source stop;
  faults.on_launch = [&](double, double) {
    stop.request_stop();
    return 1;
  };
  const auto engine = EngineWithRoomFor(1, NewFaultyBackend(faults));
  const std::vector<std::int64_t> x = {0};
  const engine::CallContext context{.stop = stop.get_token()};
  EXPECT_TRUE(Fails(StartFuture(RunLocal(*engine, Increments(x, 3000), context)).get(),
                    absl::StatusCode::kCancelled));
  EXPECT_EQ(faults.parts_launched, 1024);
}

TEST(LargePrograms, TheCacheIsBoundedInBytes) {
  engine::ProgramCache cache(1_MiB);
  // Long texts that differ only at their ends.
  const auto is_cached = [&](int which, std::size_t padding) {
    const std::int64_t hits = cache.hits();
    EXPECT_TRUE(IsOk(cache.Get({absl::StrCat(std::string(padding, ' '), which)})));
    return cache.hits() > hits;
  };
  for (int i = 0; i < 300; ++i) ASSERT_FALSE(is_cached(i, 0));
  EXPECT_TRUE(is_cached(0, 0));
  for (int i = 0; i < 20; ++i) ASSERT_FALSE(is_cached(i, 60_KiB));
  EXPECT_TRUE(is_cached(19, 60_KiB));
  EXPECT_FALSE(is_cached(0, 60_KiB));
  EXPECT_FALSE(is_cached(0, 0));
}

}  // namespace
}  // namespace tensorwire::testing
