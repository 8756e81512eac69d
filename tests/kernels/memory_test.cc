#include "kernels/plan/memory.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "core/memory.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/run.h"
#include "tests/support/local.h"
#include "tests/support/matchers.h"

namespace tensorwire::testing {
namespace {

using Role = plan::Plan::Buffer::Role;

int AddBuffer(plan::Plan& plan, std::size_t bytes, Role role = Role::kTemporary) {
  plan.buffers.push_back({role, bytes});
  return static_cast<int>(plan.buffers.size()) - 1;
}

void AddStep(plan::Plan& plan, const std::vector<int>& reads, int written) {
  plan::LibraryCall call{.outputs = {{DType::kUInt8, {}, {written}}}};
  for (const int buffer : reads) call.inputs.push_back({DType::kUInt8, {}, {buffer}});
  plan.steps.emplace_back(std::move(call));
}

std::size_t TemporaryArenaBytes(const plan::Plan& plan) {
  return plan::PlanMemory(plan, plan::TemporariesOf(plan)).bytes;
}

// Each step reads a few of the latest buffers or any old one, and writes a new one or an old one.
struct RandomPlan {
  explicit RandomPlan(unsigned seed) : random(seed) {
    for (std::size_t i = Below(4); i < 4; ++i) Touch(Add(Role::kInput));
    for (std::size_t step = Below(60); step < 60; ++step) {
      std::vector<int> reads(Below(4));
      for (int& buffer : reads) buffer = Touch(Earlier());
      const int written =
          Below(6) == 0 ? Earlier() : Add(Below(8) == 0 ? Role::kOutput : Role::kTemporary);
      AddStep(plan, reads, Touch(written));
      workspaces.push_back(Below(3) == 0 ? Size() : 0);
    }
  }

  std::size_t Below(std::size_t end) { return random() % end; }
  std::size_t Size() { return Below(2) == 0 ? 4_KiB << Below(6) : Below(3000); }

  int Add(Role role) {
    first.push_back(plan.steps.size());
    last.push_back(0);
    return AddBuffer(plan, Size(), role);
  }

  int Earlier() {
    const std::size_t count = plan.buffers.size();
    return static_cast<int>(count - 1 -
                            Below(Below(4) == 0 ? count : std::min<std::size_t>(count, 3)));
  }

  int Touch(int buffer) {
    last[buffer] = plan.buffers[buffer].role == Role::kOutput ? SIZE_MAX : plan.steps.size();
    return buffer;
  }

  std::mt19937 random;
  plan::Plan plan;
  std::vector<std::size_t> workspaces;
  std::vector<std::size_t> first, last;  // By buffer.
};

TEST(PlannedMemory, NothingOverlapsWhatIsLiveWithIt) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    const RandomPlan made(seed);
    std::vector<int> all(made.plan.buffers.size());
    std::iota(all.begin(), all.end(), 0);
    const plan::Arena arena = plan::PlanMemory(made.plan, all, made.workspaces);
    ASSERT_EQ(arena.slots.size(), all.size());

    std::size_t peak = 0;
    for (std::size_t step = 0; step < made.plan.steps.size(); ++step) {
      std::vector<std::pair<std::size_t, std::size_t>> live;  // Offsets and sizes.
      for (const auto [buffer, offset] : arena.slots) {
        if (made.first[buffer] > step || made.last[buffer] < step) continue;
        live.emplace_back(offset, made.plan.buffers[buffer].bytes);
      }
      if (made.workspaces[step] > 0) {
        live.emplace_back(arena.workspace_offsets.at(step), made.workspaces[step]);
      }
      std::ranges::sort(live);
      std::size_t end = 0;
      std::size_t total = 0;
      for (const auto& [offset, bytes] : live) {
        if (bytes == 0) continue;
        ASSERT_GE(offset, end) << "seed " << seed << ", step " << step;
        ASSERT_EQ(offset % kBufferAlignment, 0);
        end = offset + RoundUp(bytes, kBufferAlignment);
        total += end - offset;
      }
      ASSERT_LE(end, arena.bytes) << "seed " << seed;
      peak = std::max(peak, total);
    }
    EXPECT_LE(arena.bytes, 2 * peak) << "seed " << seed;
  }
}

TEST(PlannedMemory, AChainOfAnyLengthNeedsTwoArrays) {
  plan::Plan plan;
  int latest = AddBuffer(plan, 16_MiB, Role::kInput);
  for (int i = 0; i < 20'000; ++i) {
    const int next = AddBuffer(plan, 16_MiB);
    AddStep(plan, {std::exchange(latest, next)}, next);
  }
  EXPECT_EQ(TemporaryArenaBytes(plan), 32_MiB);
}

// As when a loop notes the mean of each state.
TEST(PlannedMemory, SmallValuesThatLiveLongDoNotSplitEveryGap) {
  plan::Plan plan;
  int latest = AddBuffer(plan, 16_MiB, Role::kInput);
  std::vector<int> means;
  for (int i = 0; i < 1000; ++i) {
    const int next = AddBuffer(plan, 16_MiB);
    AddStep(plan, {std::exchange(latest, next)}, next);
    AddStep(plan, {latest}, means.emplace_back(AddBuffer(plan, 8)));
  }
  AddStep(plan, means, AddBuffer(plan, 8, Role::kOutput));
  EXPECT_EQ(TemporaryArenaBytes(plan), 32_MiB + means.size() * kBufferAlignment);
}

TEST(RunPlan, RunsStagesAndReadbacksInOneArena) {
  const std::unique_ptr<Backend> backend = cpu::NewBackend();
  const auto run = [&](std::vector<std::int64_t> x) -> absl::StatusOr<std::vector<std::int64_t>> {
    const plan::Plan plan =
        LowerLocal("cumsum(cumsum(cumsum(cumsum(x[x]))))", {{"x", x}}).value().plan;
    std::vector<std::int64_t> result(x.size());
    std::vector<std::byte*> buffers(plan.outputs[0].buffer + 1);
    buffers.front() = reinterpret_cast<std::byte*>(x.data());
    buffers.back() = reinterpret_cast<std::byte*>(result.data());
    TW_RETURN_IF_ERROR(RunPlan(*backend, plan, buffers));
    return result;
  };
  EXPECT_EQ(run({1, 2, 0}).value(), (std::vector<std::int64_t>{2, 8, 21}));
  EXPECT_TRUE(Fails(run({1, 3, 0}), absl::StatusCode::kInvalidArgument, "index 3 is out of range"));
}

}  // namespace
}  // namespace tensorwire::testing
