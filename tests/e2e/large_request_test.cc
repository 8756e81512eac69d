// Requests with as many inputs and results, and as long a text, as the limits allow.

#include <pthread.h>

#include <array>
#include <atomic>
#include <future>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <tensorwire/client.h>

#include "kernels/ir/limits.h"
#include "tests/support/faulty_backend.h"
#include "tests/support/matchers.h"
#include "tests/support/served.h"

namespace tensorwire::testing {
namespace {

std::string LongTextOfOneNode() { return "x" + std::string(4_KiB, ' '); }

std::string ShortTextOfManyNodes() {
  std::string text = "x";
  for (int i = 0; i < 300; ++i) text += "+x";
  return text;
}

class LargeRequestTest : public ::testing::Test {
 protected:
  using Values = std::vector<std::int32_t>;

  static constexpr int kCount = 1024;

  // Input i is i, some hundreds or thousands of times, and result i is its negative.
  LargeRequestTest() : inputs_(kCount) {
    for (int i = 0; i < kCount; ++i) {
      inputs_[i].assign(500 + i % 3 * 500, i);
      const std::string name = absl::StrCat(std::string(200, 'x'), i);
      request_.inputs.push_back({name, inputs_[i]});
      absl::StrAppend(&request_.program, "-", name, ",");
    }
  }

  Values Expected(int i) const { return Values(inputs_[i].size(), -i); }

  std::vector<Values> inputs_;
  Request request_;
  Faults faults_;
  Served served_{NewFaultyBackend(faults_), {.host_memory_limit = 256_MiB, .planners = 1}};
  const Client client_{served_.address};
};

TEST_F(LargeRequestTest, TheServerStatesItsLimits) {
  TW_ASSERT_OK_AND_ASSIGN(const ServerInfo info, client_.GetServerInfo());
  EXPECT_GE(info.limits.max_inputs, kCount);
  EXPECT_GE(info.limits.max_outputs, kCount);
  EXPECT_GE(info.limits.max_program_nodes, 20'000);
}

TEST_F(LargeRequestTest, CarriesAllInputsAndResultsBesideTheLongestText) {
  request_.program.resize(ir::kMaxProgramBytes, ' ');
  TW_ASSERT_OK_AND_ASSIGN(const Result result, client_.Evaluate(request_));
  ASSERT_EQ(result.outputs.size(), kCount);
  for (int i = 0; i < kCount; ++i) ASSERT_TRUE(Same(result.outputs[i], Expected(i))) << i;
  TW_ASSERT_OK_AND_ASSIGN(const std::string plan, client_.Explain(request_));
  EXPECT_LT(plan.size(), 256_KiB);
}

TEST_F(LargeRequestTest, KeepsAllResultsAndThenWritesThemInPlace) {
  request_.destinations.assign(kCount, Keep());
  TW_ASSERT_OK_AND_ASSIGN(const Result negated, client_.Evaluate(request_));
  ASSERT_EQ(negated.kept.size(), kCount);
  for (int i = 0; i < kCount; ++i) {
    request_.inputs[i].value = negated.kept[i];
    request_.destinations[i] = negated.kept[i];
  }
  request_.program.resize(ir::kMaxProgramBytes, ' ');
  ASSERT_TRUE(IsOk(client_.Evaluate(request_)));
  request_.destinations.clear();
  TW_ASSERT_OK_AND_ASSIGN(const Result result, client_.Evaluate(request_));
  for (int i = 0; i < kCount; ++i) ASSERT_TRUE(Same(result.outputs.at(i), Expected(i))) << i;
}

TEST_F(LargeRequestTest, OneMoreInputIsRefused) {
  request_.inputs.push_back({"extra", 1});
  EXPECT_EQ(ReasonOf(client_.Evaluate(request_).status()), Reason::kProgramTooLarge);
}

TEST_F(LargeRequestTest, LargeProgramsWaitForAPlannerAndSmallOnesDoNot) {
  const engine::CallContext context;
  engine::Semaphore::Permit planner =
      StartFuture(served_.engine->AcquirePlanner(context)).get().value();
  std::vector<std::future<absl::StatusOr<Result>>> large;
  large.push_back(client_.EvaluateAsync({LongTextOfOneNode(), {{"x", inputs_[0]}}}));
  large.push_back(client_.EvaluateAsync({ShortTextOfManyNodes(), {{"x", inputs_[0]}}}));
  large.push_back(client_.EvaluateAsync(request_));
  EXPECT_TRUE(Eventually([&] { return served_.engine->state().waiting.compiler == 3; }));
  EXPECT_TRUE(IsOk(client_.Evaluate("-x", {{"x", inputs_[0]}})));
  planner.reset();
  for (auto& call : large) EXPECT_TRUE(IsOk(call.get()));
}

// A small job whose kernel is ready is launched on the thread that planned it.
TEST_F(LargeRequestTest, LargeProgramsArePlannedOnWorkersAndSmallOnesAreNot) {
  std::atomic<bool> on_worker = false;
  faults_.on_launch = [&](double, double) {
    std::array<char, 16> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    on_worker = std::string(name.data()).starts_with("tw-worker");
    return 1;
  };
  const auto runs_on_worker = [&](const std::string& program) {
    for (int i = 0; i < 2; ++i) EXPECT_TRUE(IsOk(client_.Evaluate(program, {{"x", inputs_[0]}})));
    return on_worker.load();
  };
  EXPECT_TRUE(runs_on_worker(LongTextOfOneNode()));
  EXPECT_TRUE(runs_on_worker(ShortTextOfManyNodes()));
  EXPECT_FALSE(runs_on_worker("-x"));
}

}  // namespace
}  // namespace tensorwire::testing
