// Turns on resident tensors, and the sharing of compilers.

#include <future>
#include <vector>

#include "core/memory.h"
#include "server/engine/engine.h"
#include "tests/support/faulty_backend.h"
#include "tests/support/local.h"
#include "tests/support/matchers.h"

namespace tensorwire::testing {
namespace {

class TurnsTest : public ::testing::Test {
 protected:
  struct Waiting {
    std::unique_ptr<engine::Claim> claim;
    std::future<absl::Status> granted;
  };

  static engine::Access Reading(const engine::SharedTensor& tensor) {
    return {tensor, 0, 8, false};
  }
  static engine::Access Writing(const engine::SharedTensor& tensor) { return {tensor, 0, 8, true}; }

  Waiting Join(std::vector<engine::Access> accesses, const engine::CallContext* context = nullptr) {
    Waiting waiting{locks_.Join(std::move(accesses), ++tenants_).value()};
    waiting.granted = StartFuture(waiting.claim->Wait(context != nullptr ? *context : anyone_));
    return waiting;
  }

  // The one worker has by then resumed every claim that was granted.
  bool IsWaiting(const Waiting& waiting) {
    std::promise<void> idle;
    worker_.Post([&] { idle.set_value(); });
    idle.get_future().wait();
    return waiting.granted.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  }

  const engine::CallContext anyone_;
  engine::Tenant tenants_ = 0;
  engine::TensorStore store_;
  ThreadPool worker_{"worker", 1};
  engine::TensorLocks locks_{2, worker_};
  const engine::SharedTensor a_ = store_.Create({DType::kInt64, {}}, anyone_).value();
  const engine::SharedTensor b_ = store_.Create({DType::kInt64, {}}, anyone_).value();
};

TEST_F(TurnsTest, ReadersShareButDoNotPassAWaitingWriter) {
  std::array readers = {Join({Reading(a_)}), Join({Reading(a_)})};
  const Waiting writer = Join({Writing(a_)});
  const Waiting late = Join({Reading(a_)});
  for (Waiting& reader : readers) {
    EXPECT_FALSE(IsWaiting(reader));
    EXPECT_TRUE(IsWaiting(writer));
    reader.claim->Leave();
  }
  EXPECT_FALSE(IsWaiting(writer));
  EXPECT_TRUE(IsWaiting(late));
  writer.claim->Leave();
  EXPECT_FALSE(IsWaiting(late));
}

TEST_F(TurnsTest, ClaimsOnSeveralTensorsGoInTheirOrderOfArrival) {
  const Waiting first = Join({Writing(a_)});
  const Waiting second = Join({Writing(a_), Writing(b_)});
  const Waiting third = Join({Writing(b_), Writing(a_)});
  EXPECT_TRUE(
      Fails(locks_.Join({Reading(b_)}, 0), absl::StatusCode::kResourceExhausted, "2 calls"));
  first.claim->Leave();
  EXPECT_FALSE(IsWaiting(second));
  EXPECT_TRUE(IsWaiting(third));
  second.claim->Leave();
  EXPECT_FALSE(IsWaiting(third));
}

TEST_F(TurnsTest, WritersOfDifferentBytesRunTogether) {
  const Waiting low = Join({{a_, 0, 4, true}});
  const Waiting high = Join({{a_, 4, 8, true}});
  const Waiting across = Join({{a_, 3, 4, false}});
  EXPECT_FALSE(IsWaiting(high));
  EXPECT_TRUE(IsWaiting(across));
  low.claim->Leave();
  EXPECT_FALSE(IsWaiting(across));
}

TEST_F(TurnsTest, ACancelledClaimMakesWayForThoseBehindIt) {
  std::stop_source stop;
  const engine::CallContext impatient{.stop = stop.get_token()};
  const Waiting reader = Join({Reading(a_)});
  Waiting writer = Join({Writing(a_), Writing(b_)}, &impatient);
  const Waiting behind = Join({Reading(a_), Reading(b_)});
  stop.request_stop();
  EXPECT_TRUE(Fails(writer.granted.get(), absl::StatusCode::kCancelled));
  writer.claim.reset();
  EXPECT_FALSE(IsWaiting(behind));
}

TEST_F(TurnsTest, OneTenantGetsHalfOfThePlacesInLine) {
  const Waiting writer = Join({Writing(a_)});
  const auto first = locks_.Join({Reading(a_)}, 0);
  EXPECT_TRUE(IsOk(first));
  EXPECT_TRUE(Fails(locks_.Join({Reading(a_)}, 0), absl::StatusCode::kResourceExhausted));
  EXPECT_TRUE(IsOk(locks_.Join({Reading(b_)}, 0)));
  EXPECT_TRUE(IsOk(locks_.Join({Reading(a_)}, 9)));
}

TEST(Compilers, OneCallsKernelsCompileSideBySideButNeverOnEveryThread) {
  Faults faults;
  const auto engine =
      engine::Engine::Create(NewFaultyBackend(faults), {.host_memory_limit = 1_MiB, .compilers = 4})
          .value();
  const std::vector<float> x(9, 0.5);
  const auto submit = [&](const char* caller, const std::string& program) {
    std::vector<Input> inputs;
    for (const char* name : {"a", "b", "c", "d", "e"}) {
      inputs.push_back({name, std::span(x).first(inputs.size() + 2)});
    }
    return StartFuture(RunLocal(*engine, LowerLocal(program, inputs).value(), {.caller = caller}));
  };
  faults.compiling.Close();
  auto many = submit("many", "abs(a), exp2(b), erfinv(c), i0e(d), exp2(exp2(e))");
  faults.compiling.WaitUntilHolding(3);
  auto one = submit("one", "i0e(i0e(a))");
  faults.compiling.WaitUntilHolding(4);
  EXPECT_EQ(engine->state().kernels.misses, 4);
  faults.compiling.Open();
  EXPECT_TRUE(IsOk(one.get()));
  EXPECT_TRUE(IsOk(many.get()));
  EXPECT_EQ(engine->state().kernels.compiles, 6);
}

}  // namespace
}  // namespace tensorwire::testing
