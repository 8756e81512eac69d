// How finely each backend can cut a stage.

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/launch.h"
#include "tests/support/local.h"
#include "tests/support/matchers.h"

namespace tensorwire::testing {
namespace {

plan::Plan PlanOfSources(const std::string& program) {
  return LowerLocal(program, {}).value().plan;
}

TEST(CpuParts, ALaunchPastItsDeadlineEndsWithinAFewBlocksWhateverTheStage) {
  const std::unique_ptr<Backend> backend = cpu::NewBackend({.threads = 1});
  const auto stream = backend->NewStream(Backend::Priority::kNormal).value();
  const std::map<std::string, std::int64_t> most_elements = {
      {"sum(remainder(arange(2.0**36) * 1e290, 3e-300))", 512},
      {"remainder(arange(2.0**20) * 1e290, 3e-300)", 512},
      {"cumsum(arange(2.0**22))", 65'536},
      {"sum(reshape(arange(2.0**40), (2**20, 2**20)), 0)", 65'536}};
  for (const auto& [program, most] : most_elements) {
    const plan::Plan plan = PlanOfSources(program);
    std::vector<Memory> memory;
    std::vector<std::byte*> buffers;
    buffers.reserve(plan.buffers.size());
    for (const plan::Plan::Buffer& buffer : plan.buffers) {
      buffers.push_back(memory.emplace_back(stream->Allocate(buffer.bytes).value()).get());
    }
    StageProgress progress;
    const Part part{&progress, 1, std::chrono::steady_clock::time_point::min()};
    const plan::Stage& stage = *plan.Stages().at(0);
    ASSERT_TRUE(IsOk(stream->Launch(*backend->Compile(stage).value(), stage, buffers, part)));
    EXPECT_GT(progress.launched, 0) << program;
    EXPECT_LE(progress.launched, most) << program;
  }
}

class CudaParts : public ::testing::Test {
 protected:
  void Prepare(const std::string& program) {
    stage_ = *PlanOfSources(program).Stages().at(0);
    layout_ = cuda::ChooseLayout(stage_, {});
    launch_ = cuda::PrepareLaunch(stage_, layout_, {}, std::vector<std::byte*>(8, &somewhere_));
  }

  std::byte somewhere_{};
  plan::Stage stage_;
  cuda::KernelLayout layout_;
  cuda::Launch launch_;
};

TEST_F(CudaParts, TheyCoverEachRoundOfEachBlockOnceAndInOrder) {
  for (const char* program : {"-arange(5000001)", "sum(arange(2.0**27 + 5))",
                              "cumsum(arange(2.0**25))", "cumsum(arange(999))"}) {
    Prepare(program);
    for (const double share : {0.0, 0.013, 0.4, 1.0}) {
      for (std::byte* workspace : {&somewhere_, static_cast<std::byte*>(nullptr)}) {
        // How far each block of each entry has got along its segment. 1 stands for a whole map.
        std::map<int, std::vector<std::uint64_t>> reached;
        std::map<int, std::vector<std::uint64_t>> ends;
        for (const cuda::Launch::Grid& grid : launch_.grids) {
          reached[grid.entry].resize(grid.blocks);
          ends[grid.entry].resize(grid.blocks, stage_.fold ? grid.fold.segment : 1);
        }
        for (StageProgress progress{workspace}; !progress.done();) {
          const auto grids = cuda::GridsOfPart(launch_, {&progress, progress.share() + share});
          ASSERT_FALSE(grids.empty());
          for (const cuda::Launch::Grid& grid : grids) {
            ASSERT_TRUE(grid.entry == 0 || reached[0] == ends[0]);
            const bool is_cut = grid.fold.from != 0 || grid.fold.to != grid.fold.segment;
            ASSERT_TRUE(!is_cut || (grid.fold.saved != nullptr && grid.blocks <= 1024));
            for (std::int64_t block = 0; block < grid.blocks; ++block) {
              std::uint64_t& position = reached[grid.entry].at(grid.first_block + block);
              ASSERT_EQ(position, grid.fold.from);
              position = stage_.fold ? grid.fold.to : 1;
            }
          }
        }
        EXPECT_TRUE(reached == ends) << program << " in shares of " << share;
      }
    }
  }
}

TEST_F(CudaParts, TheLeastOfTheLongestFoldsIsAFewElementsForEachThread) {
  for (const char* program : {"sum(remainder(arange(2.0**40) * 1e290, 3e-300))",
                              "sum(reshape(arange(2.0**40), (2**20, 2**20)), 0)",
                              "cumsum(remainder(arange(2.0**30), 3e-300))"}) {
    Prepare(program);
    StageProgress progress{&somewhere_};
    const cuda::Launch::Grid least = cuda::GridsOfPart(launch_, {&progress, 0}).at(0);
    EXPECT_LE((least.fold.to - least.fold.from) >> least.fold.team_bits, 32) << program;
    EXPECT_GE(cuda::WorkspaceBytes(stage_, layout_, {}), least.blocks * layout_.threads * 8)
        << program;
  }
}

TEST_F(CudaParts, AWholeStageIsItsGridsAndAShortFoldNeedsNoWorkspace) {
  Prepare("sum(arange(2.0**27))");
  EXPECT_TRUE(std::ranges::equal(cuda::GridsOfPart(launch_, {}), launch_.grids, {},
                                 &cuda::Launch::Grid::blocks, &cuda::Launch::Grid::blocks));
  EXPECT_EQ(cuda::WorkspaceBytes(stage_, layout_, {}), 0);
}

}  // namespace
}  // namespace tensorwire::testing
