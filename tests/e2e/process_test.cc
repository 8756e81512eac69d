// tensorwire-server as an operator runs it, and peers that die.

#include "tests/support/process.h"

#include <csignal>
#include <cstring>
#include <vector>

#include <tensorwire/client.h>

#include "core/host.h"
#include "tests/support/matchers.h"
#include "tests/support/served.h"

namespace tensorwire::testing {
namespace {

using absl::StatusCode;

::testing::AssertionResult ExitsWith(const Outcome& outcome, int code, const std::string& text) {
  if (outcome.exit_code == code && outcome.err.find(text) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "exit " << outcome.exit_code << ": " << outcome.err;
}

Outcome RunServer(const std::vector<std::string>& args, const std::vector<std::string>& env = {}) {
  return RunProgram("tensorwire-server", args, env);
}

TEST(ServerProcess, ServesTheFirstProgramAndExitsCleanlyOnSigterm) {
  ServerProcess server({"--host-memory-limit", "30MiB", "--memory-limit", "2G"});
  EXPECT_EQ(RunProgram("first_program", {server.address()}).out, "0.088856\n0.476936\n1.16309\n");
  TW_ASSERT_OK_AND_ASSIGN(const ServerInfo info, Client(server.address()).GetServerInfo());
  EXPECT_EQ(info.limits.max_message_bytes, 10_MiB);
  EXPECT_EQ(info.limits.memory_bytes, 2'000'000'000);
  server.Signal(SIGTERM);
  EXPECT_TRUE(ExitsWith(server.Wait(), 0, info.backend + " backend"));
}

TEST(ServerProcess, TheExamplesGetTheirAnswersAndLeaveNoTensors) {
  const ServerProcess server({"--host-memory-limit", "256MiB"});
  for (const char* example : {"fit_rice", "hmm_forward", "price_options"}) {
    const Outcome outcome = RunProgram(example, {server.address()});
    EXPECT_EQ(outcome.exit_code, 0) << example << ": " << outcome.out << outcome.err;
    EXPECT_EQ(outcome.err, "");
  }
  EXPECT_EQ(Client(server.address()).GetServerInfo().value().usage.resident_tensors, 0);
}

TEST(ServerProcess, BadUsageExitsWithTwo) {
  EXPECT_TRUE(ExitsWith(RunServer({"--backend", "tpu"}), 2, "tpu"));
  EXPECT_TRUE(ExitsWith(RunServer({}, {"TENSORWIRE_BACKEND=tpu"}), 2, "tpu"));
  EXPECT_TRUE(ExitsWith(RunServer({}, {"TENSORWIRE_MEMORY_LIMIT=lots"}), 2, "is not a size"));
  EXPECT_TRUE(ExitsWith(RunServer({"--host-memory-limit", "512"}), 2, "1 MiB"));
  EXPECT_TRUE(ExitsWith(RunServer({"--kernel-cache", ""}), 2, "say off"));
  EXPECT_TRUE(ExitsWith(RunServer({"--kernel-cache=~/kernels"}), 2, "$HOME"));
  EXPECT_TRUE(ExitsWith(RunServer({"--kernel-cache-limit", "256"}), 2, "1 MiB"));
  EXPECT_TRUE(ExitsWith(RunServer({"--listen", "50051"}), 2, "HOST:PORT"));
  EXPECT_TRUE(ExitsWith(RunServer({"--listen", "0.0.0.0:0"}), 2, "--allow-unauthenticated"));
}

TEST(ServerProcess, AMissingGpuIsAnErrorOnlyIfAskedFor) {
  EXPECT_TRUE(
      ExitsWith(RunServer({"--backend", "cuda", "--device", "999"}), 1, "--backend cuda: "));
  ServerProcess server({"--device", "999"});
  EXPECT_TRUE(server.WaitForLog("not using a GPU: "));
  EXPECT_EQ(Client(server.address()).GetServerInfo().value().backend, "cpu");
}

TEST(ServerProcess, AGpuThatCannotRunAKernelIsPassedOverWithAWarning) {
  for (const std::string fault : {"compile", "launch", "lost"}) {
    const std::vector<std::string> env = {"GPU_FAULT=" + fault, "TENSORWIRE_LISTEN=127.0.0.1:0"};
    EXPECT_TRUE(ExitsWith(RunProgram("faulty_server", {"--backend", "cuda"}, env), 1,
                          "--backend cuda: a trial kernel failed"));
    Process server("faulty_server", {}, env);
    EXPECT_TRUE(server.WaitForLog("warning not using a GPU: a trial kernel failed")) << fault;
    EXPECT_TRUE(IsOk(Client(server.WaitForLog("listening on ").value()).Abs(std::vector{1.0})));
  }
  Process sound("faulty_server", {"--backend", "cuda", "--listen", "127.0.0.1:0"});
  EXPECT_TRUE(sound.WaitForLog("listening on "));
}

TEST(ServerProcess, AnAddressInUseIsAnError) {
  const TempDirectory directory;
  for (const std::string& listen :
       {std::string("127.0.0.1:0"), "unix:" + (directory.path() / "socket").string()}) {
    const ServerProcess first({"--backend", "cpu", "--listen", listen});
    EXPECT_TRUE(ExitsWith(RunServer({"--backend", "cpu", "--listen", first.address()}), 1,
                          "cannot listen on " + first.address()));
    EXPECT_TRUE(IsOk(Client(first.address()).Abs(1)));
  }
}

TEST(ServerProcess, DyingInMidTransferFailsTheCall) {
  const ServerProcess server;
  const std::vector<float> x(20'000'000, 1);
  const auto kill = [&](const Progress& /*progress*/) { server.Signal(SIGKILL); };
  const Client client(server.address(), {.retry = {.max_attempts = 2}});
  EXPECT_TRUE(Fails(client.Abs(x, {.on_progress = kill}), StatusCode::kUnavailable));
}

// A write that is stuck in the socket holds the input until keepalive drops the connection.
TEST(ServerProcess, FreezingInMidTransferDoesNotHangTheCall) {
  const ServerProcess server;
  const std::vector<float> x(50'000'000, 1);
  const auto freeze = [&](const Progress& /*progress*/) { server.Signal(SIGSTOP); };
  const Client client(server.address(), {.connections = 1, .chunk_bytes = 32_MiB});
  EXPECT_TRUE(Fails(client.Abs(x, {.timeout = std::chrono::seconds(2), .on_progress = freeze}),
                    StatusCode::kDeadlineExceeded));
}

TEST(ServerProcess, AClientThatDiesInMidTransferLeavesNothingAllocated) {
  const ServerProcess server;
  const Client observer(server.address());
  const auto in_use = [&] { return observer.GetServerInfo().value().usage.host_memory_bytes; };
  for (const char* mode : {"--streams=2", "--connections=4"}) {
    Process load("tensorwire-load", {"--server", server.address(), "--bytes", "8MiB",
                                     "--concurrency", "8", "--duration", "60", mode});
    // Frozen first, so that it is known to die with memory held on its behalf.
    ASSERT_TRUE(Eventually([&] {
      load.Signal(SIGSTOP);
      if (in_use() > 0) return true;
      load.Signal(SIGCONT);
      return false;
    }));
    load.Signal(SIGKILL);
    EXPECT_TRUE(Eventually([&] { return in_use() == 0; }));
  }
}

TEST(ServerProcess, TakesMoreThan2To31ElementsInPlace) {
  if (UsableMemory() < 8_GiB) GTEST_SKIP() << "needs 8 GiB of memory";
  const ServerProcess server({"--host-memory-limit", "256MiB"});
  constexpr std::int64_t kCount = 3_GiB + 17;
  constexpr std::int64_t k2To31 = 2_GiB;
  TW_ASSERT_OK_AND_ASSIGN(Tensor x, Tensor::Allocate(DType::kInt8, {kCount}));
  const std::span<std::int8_t> values = x.values<std::int8_t>();
  std::memset(values.data(), -7, values.size());
  const std::vector<std::int64_t> marked = {0, k2To31 - 1, k2To31, k2To31 + 16, kCount - 1};
  for (const std::int64_t i : marked) values[i] = static_cast<std::int8_t>(-(i % 100));

  ASSERT_TRUE(IsOk(Client(server.address()).AbsInto(x, &x)));
  for (const std::int64_t i : marked) EXPECT_EQ(std::exchange(values[i], 7), i % 100);
  EXPECT_EQ(std::memcmp(values.data(), values.data() + 1, values.size() - 1), 0) << "not all 7";
}

}  // namespace
}  // namespace tensorwire::testing
