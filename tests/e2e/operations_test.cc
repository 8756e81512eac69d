// The server's process under faults and signals, and what it tells its operator.

#include <csignal>
#include <fstream>
#include <vector>

#include <nlohmann/json.hpp>
#include <tensorwire/client.h>

#include "tests/e2e/monitored.h"
#include "tests/support/matchers.h"
#include "tests/support/served.h"

namespace tensorwire::testing {
namespace {

using absl::StatusCode;

TEST(Operations, MetricsCountCallsAndNoLabelHasACallersText) {
  const Monitored server;
  EXPECT_EQ(HttpGet(server.http, "/healthz").status, 200);
  EXPECT_EQ(HttpGet(server.http, "/readyz").status, 200);
  EXPECT_EQ(HttpGet(server.http, "/README.md").status, 404);
  const std::vector<float> x(1000, 1);
  for (int i = 0; i < 3; ++i)
    ASSERT_TRUE(IsOk(server.client.Evaluate("secret + 1", {{"secret", x}})));
  EXPECT_FALSE(server.client.Evaluate("secret(", {}).ok());
  TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor kept, server.client.Put(x));

  EXPECT_EQ(server.Metric(R"(requests_total{code="OK",method="Evaluate"})"), 3);
  EXPECT_EQ(server.Metric(R"(requests_total{code="INVALID_ARGUMENT",method="Evaluate"})"), 1);
  EXPECT_EQ(server.Metric(R"(stage_seconds_count{stage="kernel"})"), 3);
  EXPECT_NEAR(server.Metric(R"(message_bytes_total{direction="received"})"), 16'000, 500);
  EXPECT_EQ(server.Metric(R"(cache_hits_total{cache="program"})"), 2);
  EXPECT_EQ(server.Metric("resident_bytes"), 4000);
  EXPECT_EQ(HttpGet(server.http, "/metrics").body.find("secret"), std::string::npos);
}

TEST(Operations, AnEmptyVariableDoesNotTurnAProtectionOff) {
  for (const std::string name : {"TOKEN_FILE", "TLS_CERT", "TLS_KEY", "TLS_CLIENT_CA"}) {
    const Outcome outcome = RunProgram("tensorwire-server", {}, {"TENSORWIRE_" + name + "="});
    EXPECT_EQ(outcome.exit_code, 2);
    EXPECT_NE(outcome.err.find(name + ": it is set, but empty"), std::string::npos) << outcome.err;
  }
}

TEST(Operations, EmptyingTheTokenFileWithdrawsTheLastToken) {
  const TempDirectory directory;
  const std::string path = directory.path() / "tokens";
  std::ofstream(path) << "0123456789abcdef";
  Monitored server({"--token-file", path});
  const Client client(server.address, {.token = "0123456789abcdef"});
  EXPECT_TRUE(IsOk(client.Abs(1)));
  std::ofstream(path) << "// retired";
  ASSERT_TRUE(server.WaitForLog("line 1 has a token of under 8 characters"));
  std::ofstream(path) << "";
  ASSERT_TRUE(server.WaitForLog("reloaded the tokens"));
  EXPECT_TRUE(Fails(client.Abs(1), StatusCode::kUnauthenticated));
}

TEST(Operations, AJsonLogHasRequestIdsAndEscapesCallersText) {
  Monitored server({"--log-format=json", "--log-level=debug"});
  grpc::ClientContext context;
  context.AddMetadata("x-request-id", "order-66");
  v1::EvaluateRequest request = OfBytes("x", 1);
  request.mutable_inputs(0)->set_name("\"}\n\x1b[2J");
  v1::EvaluateResponse response;
  EXPECT_FALSE(server.NewStub()->Evaluate(&context, request, &response).ok());
  EXPECT_EQ(Trailer(context, "x-request-id"), "order-66");
  request.set_program("\xff");  // Protobuf itself has something to say about this.
  grpc::ClientContext again;
  EXPECT_FALSE(server.NewStub()->Evaluate(&again, request, &response).ok());
  server.Signal(SIGTERM);

  int matches = 0;
  std::istringstream log(server.Wait().err);
  for (std::string line; std::getline(log, line);) {
    const auto entry = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    ASSERT_TRUE(entry.is_object()) << line;
    const std::string message = entry.at("message");
    EXPECT_EQ(message.find_first_of("\n\x1b"), std::string::npos);
    if (entry.value("request_id", "") == "order-66" &&
        message.find("INVALID_ARGUMENT") != std::string::npos)
      ++matches;
  }
  EXPECT_EQ(matches, 1);
}

TEST(Operations, ALostDeviceFailsCallsAndEndsTheProcess) {
  Monitored server({}, "faulty_server");
  const std::vector<float> x = {1};
  ASSERT_TRUE(IsOk(server.client.Abs(x)));
  auto endless = server.client.EvaluateAsync({"sum(normal(2**39, 1))", {}});
  ASSERT_TRUE(Eventually([&] { return server.Metric(R"(executors_busy{lane="large"})") == 1; }));
  server.Signal(SIGUSR1);
  EXPECT_TRUE(Fails(endless.get(), StatusCode::kUnavailable, "lost its device"));
  EXPECT_NE(HttpGet(server.http, "/healthz").status, 200);
  EXPECT_FALSE(server.client.CheckHealth().ok());
  const Outcome outcome = server.Wait();
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_NE(outcome.err.find("illegal memory access"), std::string::npos);
}

TEST(Operations, HealthDropsBeforeCallsAreRefused) {
  const Monitored server({"--drain-delay=600"});
  server.Signal(SIGTERM);
  EXPECT_TRUE(Eventually([&] { return HttpGet(server.http, "/readyz").status == 503; }));
  EXPECT_EQ(HttpGet(server.http, "/healthz").status, 200);
  EXPECT_FALSE(server.client.CheckHealth().ok());
  EXPECT_TRUE(IsOk(server.client.Abs(1)));
}

TEST(Operations, ShutdownDoesNotWaitForAnIdleStream) {
  Monitored server({"--shutdown-grace=86400"});
  const std::unique_ptr<Stream> stream = server.client.OpenStream();
  ASSERT_TRUE(Eventually([&] { return server.Metric("open_streams") == 1; }));
  server.Signal(SIGTERM);
  EXPECT_EQ(server.Wait().exit_code, 0);
  EXPECT_TRUE(Fails(stream->Finish(), StatusCode::kUnavailable, "shutting down"));
}

TEST(Operations, ShutdownWaitsNeitherForACompileNorPastItsGrace) {
  Monitored compiling({"--shutdown-grace=0.2"}, "faulty_server", {"COMPILES_HANG=1"});
  Monitored computing({"--shutdown-grace=0.2"});
  for (Monitored* server : {&compiling, &computing}) {
    auto endless = server->client.EvaluateAsync({"sum(normal(2**39, 1))", {}});
    ASSERT_TRUE(Eventually([&] { return server->Metric("calls_in_flight") == 1; }));
    server->Signal(SIGTERM);
    EXPECT_EQ(server->Wait().exit_code, 0);
    EXPECT_TRUE(Fails(endless.get(), StatusCode::kUnavailable));
  }
}

TEST(Operations, AnEndlessWriteHoldsUpNeitherOtherCallersNorTheExit) {
  Monitored server({"--executors=1", "--cpu-threads=1", "--shutdown-grace=0"});
  TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor x, server.client.Allocate(DType::kFloat64, {1 << 25}));
  std::string program;
  for (int i = 0; i < 20; ++i) program += "x = remainder(x + 1e290, 3e-300);";
  const Request write{program + "x", {{"x", x}}, {x}};
  // Of several passes only the last would write, and the call could be cancelled before it.
  ASSERT_TRUE(server.client.Explain(write).value().starts_with("1 pass "));
  auto writing = server.client.EvaluateAsync(write);
  ASSERT_TRUE(Eventually([&] {
    return server.Metric("calls_in_flight") == 1 &&
           server.Metric(R"(executors_busy{lane="large"})") == 1;
  }));
  EXPECT_TRUE(IsOk(server.client.Abs(std::vector<float>(100'000))));
  server.Signal(SIGTERM);
  const Outcome outcome = server.Wait();
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_NE(outcome.err.find("still running"), std::string::npos);
  EXPECT_FALSE(writing.get().ok());
}

TEST(Operations, AShortSoakEndsWithEveryGaugeAtZero) {
  const Outcome outcome = RunProgram("soak", {"--calls=10000", "--callers=8", "--backend=cpu"});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.out << outcome.err;
}

}  // namespace
}  // namespace tensorwire::testing
