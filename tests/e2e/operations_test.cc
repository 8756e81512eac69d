// The server's process under faults, signals and bad neighbours, and what it tells its operator.

#include <atomic>
#include <csignal>
#include <thread>
#include <vector>

#include <grpcpp/create_channel.h>
#include <nlohmann/json.hpp>
#include <tensorwire/client.h>
#include <tensorwire/v1/service.grpc.pb.h>

#include "core/overload.h"
#include "core/wire/convert.h"
#include "tests/support/http.h"
#include "tests/support/matchers.h"
#include "tests/support/process.h"
#include "tests/support/served.h"

namespace tensorwire::testing {
namespace {

using absl::StatusCode;

class Monitored : public Process {
 public:
  explicit Monitored(std::vector<std::string> flags = {}, const char* program = "tensorwire-server",
                     const std::vector<std::string>& env = {})
      : Process(program, WithPorts(std::move(flags)), env),
        http(AddressAfter("probes on ")),
        address(AddressAfter("listening on ")),
        client(address, {.retry = {.max_attempts = 1}}) {}

  double Metric(const std::string& name) const {
    return ScrapeMetrics(http).at("tensorwire_" + name);
  }

  // With a connection of its own.
  std::unique_ptr<v1::TensorService::Stub> NewStub() const {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    return v1::TensorService::NewStub(
        grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
  }

  const std::string http;
  const std::string address;
  const Client client;

 private:
  static std::vector<std::string> WithPorts(std::vector<std::string> flags) {
    flags.insert(flags.end(),
                 {"--backend=cpu", "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"});
    return flags;
  }

  std::string AddressAfter(const std::string& text) {
    const std::string rest = WaitForLog(text).value();
    return rest.substr(0, rest.find('"'));
  }
};

v1::EvaluateRequest OfBytes(const char* program, std::size_t bytes) {
  v1::EvaluateRequest request;
  request.set_program(program);
  v1::Input& x = *request.add_inputs();
  x.set_name("x");
  x.mutable_tensor()->set_dtype(v1::DTYPE_INT8);
  x.mutable_tensor()->add_shape(static_cast<std::int64_t>(bytes));
  request.add_payloads(std::string(bytes, '\x07'));
  return request;
}

std::string Trailer(const grpc::ClientContext& context, const char* key) {
  const auto found = context.GetServerTrailingMetadata().find(key);
  return found == context.GetServerTrailingMetadata().end()
             ? ""
             : std::string(found->second.begin(), found->second.end());
}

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

TEST(Operations, AJsonLogHasRequestIdsAndEscapesCallersText) {
  Monitored server({"--log-format=json", "--log-level=debug"});
  grpc::ClientContext context;
  context.AddMetadata("x-request-id", "order-66");
  v1::EvaluateRequest request = OfBytes("x", 1);
  request.mutable_inputs(0)->set_name("\"}\n\x1b[2J");
  v1::EvaluateResponse response;
  EXPECT_FALSE(server.NewStub()->Evaluate(&context, request, &response).ok());
  EXPECT_EQ(Trailer(context, "x-request-id"), "order-66");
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
  for (int i = 0; i < 1000; ++i) program += "x = cos(x);";
  auto writing = server.client.EvaluateAsync({program + "x", {{"x", x}}, {x}});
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

// Each request that the server says it accepted has reached its caller, with the right answer.
TEST(Operations, TwentySigtermsUnderLoadLoseNoAcceptedCall) {
  for (int round = 0; round < 20; ++round) {
    Monitored server({"--host-memory-limit=64MiB"});
    std::atomic<int> answered = 0;
    const auto call_until_refused = [&](std::size_t count, bool streamed) {
      const std::vector<std::int32_t> x(count, round);
      const std::unique_ptr<Stream> stream = streamed ? server.client.OpenStream() : nullptr;
      while (true) {
        const Request request{"x + 1", {{"x", x}}};
        std::promise<absl::StatusOr<Result>> promise;
        const ResultCallback done = [&](absl::StatusOr<Result> result) {
          promise.set_value(std::move(result));
        };
        streamed ? stream->Submit(request, done) : done(server.client.Evaluate(request));
        const absl::StatusOr<Result> result = promise.get_future().get();
        ASSERT_TRUE(result.ok() || absl::IsUnavailable(result.status())) << result.status();
        if (!result.ok()) return;
        ASSERT_EQ(result->outputs[0].values<std::int32_t>().back(), round + 1);
        ++answered;
      }
    };
    std::vector<std::jthread> callers;
    callers.reserve(6);
    for (int i = 0; i < 6; ++i)
      callers.emplace_back(call_until_refused, i % 3 == 0 ? 200'000 : 100, i >= 3);
    EXPECT_TRUE(Eventually([&] { return answered > 20 + round; }));
    server.Signal(SIGTERM);
    callers.clear();
    EXPECT_EQ(server.WaitForLog("having accepted "), std::to_string(answered) + " requests");
    EXPECT_EQ(server.Wait().exit_code, 0);
  }
}

TEST(Operations, AFrozenClientIsCutOff) {
  const Monitored server({"--peer-timeout=1", "--host-memory-limit=64MiB"});
  const auto held = [&] {
    return server.Metric(R"(memory_bytes{pool="host"})") +
           server.Metric(R"(memory_bytes{pool="receive"})");
  };
  for (const char* mode : {"--streams=2", "--connections=4"}) {
    const Process load("tensorwire-load",
                       {"--server", server.address, "--bytes=8MiB", "--chunk-bytes=16MiB",
                        "--concurrency=8", "--duration=60", mode});
    ASSERT_TRUE(Eventually([&] { return held() > 16_MiB; }));
    load.Signal(SIGSTOP);
    EXPECT_TRUE(IsOk(server.client.Abs(1)));
    EXPECT_TRUE(Eventually([&] {
      return held() + server.Metric("calls_in_flight") + server.Metric("open_streams") == 0;
    }));
  }
}

TEST(Operations, AClientThatNeverReadsItsResponsesIsCutOff) {
  const Monitored server({"--peer-timeout=1"});
  grpc::ClientContext context;
  const auto stub = server.NewStub();
  const auto stream = stub->EvaluateStream(&context);
  for (int i = 0; i < 4; ++i) stream->Write(OfBytes("broadcast_to(x, (3000, 3000))", 3000));
  EXPECT_TRUE(
      Eventually([&] { return server.Metric(R"(stage_seconds_count{stage="total"})") > 0; }));
  EXPECT_TRUE(Eventually([&] {
    return server.Metric(R"(memory_bytes{pool="host"})") + server.Metric("open_streams") == 0;
  }));
}

// Together the requests are twice what the server may hold, and nothing tells it their size.
TEST(Operations, StockClientsWithLargeRequestsAreReadInTurn) {
  const Monitored server({"--host-memory-limit=128MiB"});
  const v1::EvaluateRequest request = OfBytes("max(x)", 32_MiB);
  std::vector<std::jthread> callers(8);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      grpc::ClientContext context;
      v1::EvaluateResponse response;
      ASSERT_TRUE(IsOk(wire::FromGrpc(server.NewStub()->Evaluate(&context, request, &response))));
      EXPECT_EQ(response.payloads(0), "\x07");
    });
  }
}

TEST(Operations, ARefusalSaysWhetherToTryAgain) {
  const Monitored server({"--host-memory-limit=3MiB"}, "faulty_server", {"COMPILES_HANG=1"});
  const auto stub = server.NewStub();
  const auto hint_for = [&](const v1::EvaluateRequest& request, const char* claimed,
                            const char* limit) {
    grpc::ClientContext context;
    context.AddMetadata(kMessageBytesKey, claimed);
    v1::EvaluateResponse response;
    EXPECT_TRUE(Fails(wire::FromGrpc(stub->Evaluate(&context, request, &response)),
                      StatusCode::kResourceExhausted, limit));
    return Trailer(context, kRetryHintKey);
  };
  EXPECT_EQ(hint_for(OfBytes("x", 1), "2000000", "--host-memory-limit"), "-1");

  // These wait for good: one for its compile, and the rest for memory or for room to be read.
  const std::vector<std::int8_t> x(900_KiB);
  std::stop_source stop;
  std::vector<std::future<absl::StatusOr<Result>>> stuck(50);
  for (auto& call : stuck)
    call = server.client.EvaluateAsync({"x + x", {{"x", x}}}, {.stop = stop.get_token()});
  EXPECT_TRUE(Eventually([&] {
    return ScrapeMetrics(server.http)
               [R"(tensorwire_requests_total{code="RESOURCE_EXHAUSTED",method="Evaluate"})"] > 1;
  }));
  EXPECT_GT(server.Metric(R"(queue_depth{queue="receive"})"), 0);
  EXPECT_TRUE(IsOk(server.client.CheckHealth()));
  stop.request_stop();
  int overloaded = 0;
  for (auto& call : stuck)
    overloaded += Fails(call.get(), StatusCode::kResourceExhausted, "overloaded") ? 1 : 0;
  EXPECT_GT(overloaded, 0);
}

TEST(Operations, AShortSoakEndsWithEveryGaugeAtZero) {
  const Outcome outcome = RunProgram("soak", {"--calls=10000", "--callers=8", "--backend=cpu"});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.out << outcome.err;
}

}  // namespace
}  // namespace tensorwire::testing
