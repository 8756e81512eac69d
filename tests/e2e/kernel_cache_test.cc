// The disk cache of kernels, in a real server on a GPU.

#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include <tensorwire/client.h>

#include "tests/support/http.h"
#include "tests/support/local.h"
#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace tensorwire::testing {
namespace {

class KernelsOnDisk : public ::testing::Test {
 protected:
  void SetUp() override {
    const absl::Status found = NewBackend("cuda").status();
    TW_SKIP_WITHOUT_GPU(found);
  }

  struct Life {
    double disk_hits = 0;
    double disk_misses = 0;
    std::string log;
  };

  // Starts a server, has it answer one call, and kills it.
  static Life RunServerWith(const std::string& cache) {
    ServerProcess server({"--backend=cuda", "--host-memory-limit=64MiB",
                          "--metrics-listen=127.0.0.1:0", "--kernel-cache=" + cache});
    const std::vector<float> x = {1, 2, 3};
    const Result result = Client(server.address()).Evaluate({"sum(x * x)", {{"x", x}}}).value();
    EXPECT_EQ(result.outputs[0].values<float>()[0], 14);
    const auto metrics = ScrapeMetrics(server.WaitForLog("probes on ").value());
    server.Signal(SIGKILL);
    return {metrics.at(R"(tensorwire_cache_hits_total{cache="disk"})"),
            metrics.at(R"(tensorwire_cache_misses_total{cache="disk"})"), server.Wait().err};
  }

  TempDirectory folder;
};

// Each server needs the trial kernel and the call's, and may have warmed up some more.
TEST_F(KernelsOnDisk, AreLoadedAfterARestartUnlessTheyAreCutOff) {
  const Life first = RunServerWith(folder.path());
  EXPECT_EQ(first.disk_hits, 0);
  EXPECT_GE(first.disk_misses, 2);
  EXPECT_GE(RunServerWith(folder.path()).disk_hits, first.disk_misses);

  for (const auto& file : std::filesystem::directory_iterator(folder.path())) {
    std::filesystem::resize_file(file, file.file_size() / 2);
  }
  EXPECT_EQ(RunServerWith(folder.path()).disk_hits, 0);
  EXPECT_GE(RunServerWith(folder.path()).disk_hits, 2);
}

TEST_F(KernelsOnDisk, AServerDoesWithoutThemAndSaysWhyOnce) {
  const std::string complaint = "cannot keep compiled kernels";
  std::ofstream(folder.path() / "file") << "not a folder";
  const std::string log = RunServerWith(folder.path() / "file/kernels").log;
  EXPECT_NE(log.find(complaint), std::string::npos) << log;
  EXPECT_EQ(log.find(complaint), log.rfind(complaint)) << log;

  const Life off = RunServerWith("off");
  EXPECT_EQ(off.disk_hits + off.disk_misses, 0);
  EXPECT_EQ(off.log.find(complaint), std::string::npos) << off.log;
}

}  // namespace
}  // namespace tensorwire::testing
