// What one caller's mistakes can and cannot cost the others.

#include <array>
#include <atomic>
#include <csignal>
#include <future>
#include <thread>
#include <vector>

#include "core/overload.h"
#include "core/wire/convert.h"
#include "tests/e2e/monitored.h"
#include "tests/support/matchers.h"
#include "tests/support/served.h"

namespace tensorwire::testing {
namespace {

using absl::StatusCode;

TEST(Neighbours, AFrozenClientIsCutOff) {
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

TEST(Neighbours, AClientThatNeverReadsItsResponsesIsCutOff) {
  const Monitored server({"--peer-timeout=1"});
  grpc::ClientContext context;
  const auto stub = server.NewStub();
  const auto stream = stub->EvaluateStream(&context);
  for (int i = 0; i < 4; ++i) stream->Write(OfBytes("broadcast_to(x, (3000, 3000))", 3000));
  EXPECT_TRUE(Eventually([&] { return server.Metric("evaluation_seconds_count") > 0; }));
  EXPECT_TRUE(Eventually([&] {
    return server.Metric(R"(memory_bytes{pool="host"})") + server.Metric("open_streams") == 0;
  }));
}

// Asks for more than all of the host memory, on one connection, and reads nothing until told to.
class Hog {
 public:
  explicit Hog(const Monitored& server) : stub_(server.NewStub()) {
    const v1::EvaluateRequest request = OfBytes("broadcast_to(x, (4000, 4000))", 4000);
    grpc::ClientContext compiling;
    v1::EvaluateResponse response;
    EXPECT_TRUE(stub_->Evaluate(&compiling, request, &response).ok());
    const auto waiting = [&] { return server.Metric(R"(queue_depth{queue="host_memory"})"); };
    const double before = waiting();
    for (grpc::ClientContext& context : contexts_) {
      streams_.push_back(stub_->EvaluateStream(&context));
      streams_.back()->Write(request);
    }
    EXPECT_TRUE(Eventually([&] { return waiting() > before; }));
  }

  bool GetsEveryAnswer() {
    std::atomic<std::size_t> answers = 0;
    std::vector<std::jthread> readers;
    readers.reserve(streams_.size());
    for (const auto& stream : streams_) {
      readers.emplace_back([&] {
        v1::EvaluateResponse response;
        if (stream->Read(&response) && response.payloads_size() == 1) ++answers;
      });
    }
    readers.clear();
    return answers == streams_.size();
  }

 private:
  std::unique_ptr<v1::TensorService::Stub> stub_;
  std::array<grpc::ClientContext, 8> contexts_;
  std::vector<std::unique_ptr<grpc::ClientReaderWriter<v1::EvaluateRequest, v1::EvaluateResponse>>>
      streams_;
};

TEST(Neighbours, UnreadResponsesGiveWayToAnotherCaller) {
  const Monitored server({"--host-memory-limit=64MiB", "--peer-timeout=86400"});
  Hog hog(server);
  Hog second(server);  // One alone can have only half.
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(1));
  v1::EvaluateResponse response;
  const v1::EvaluateRequest request = OfBytes("broadcast_to(x, (4000, 4000))", 4000);
  const auto stub = server.NewStub();
  const auto stream = stub->EvaluateStream(&context);
  stream->Write(request);
  ASSERT_TRUE(stream->Read(&response));
  EXPECT_EQ(response.payloads(0).size(), 16'000'000);
  std::future<bool> other =
      std::async(std::launch::async, [&] { return second.GetsEveryAnswer(); });
  const bool spared = hog.GetsEveryAnswer();
  EXPECT_FALSE(other.get() && spared);
}

TEST(Neighbours, ASlowReaderThatHoldsUpNobodyIsLeftAlone) {
  const Monitored server({"--host-memory-limit=64MiB"});
  Hog hog(server);
  std::this_thread::sleep_for(std::chrono::seconds(2));  // Past the second that it is allowed.
  EXPECT_TRUE(hog.GetsEveryAnswer());
}

TEST(Neighbours, OneCallerGetsHalfOfTheStreams) {
  const Monitored server;
  const auto stub = server.NewStub();
  grpc::CompletionQueue queue;
  std::vector<grpc::ClientContext> contexts(2100);
  std::vector<
      std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::EvaluateRequest, v1::EvaluateResponse>>>
      streams;
  for (grpc::ClientContext& context : contexts) {
    streams.push_back(stub->AsyncEvaluateStream(&context, &queue, &context));
    void* tag = nullptr;
    bool started = false;
    ASSERT_TRUE(queue.Next(&tag, &started) && started);
  }
  EXPECT_TRUE(Eventually([&] {
    return ScrapeMetrics(server.http)
               [R"(tensorwire_requests_total{code="RESOURCE_EXHAUSTED",method="EvaluateStream"})"] >=
           52;
  }));
  EXPECT_NEAR(server.Metric("open_streams"), 2048, 2);
  EXPECT_TRUE(IsOk(server.client.OpenStream()->Finish()));
}

// Together the requests are twice what the server may hold, and nothing tells it their size.
TEST(Neighbours, StockClientsWithLargeRequestsAreReadInTurn) {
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

TEST(Neighbours, CallsThatNeverEndLeaveRoomForAnotherCaller) {
  const Monitored server({"--host-memory-limit=48MiB"}, "faulty_server", {"LARGE_JOBS_HANG=1"});
  const Client hog(server.address, {.retry = {.max_attempts = 1}, .connections = 1});
  const std::vector<std::int8_t> x(1_MiB);
  std::stop_source stop;
  std::vector<std::future<absl::StatusOr<Result>>> stuck(40);
  for (auto& call : stuck)
    call = hog.EvaluateAsync({"x + x", {{"x", x}}}, {.stop = stop.get_token()});
  EXPECT_TRUE(Eventually([&] { return server.Metric(R"(queue_depth{queue="receive"})") > 0; }));

  // A new connection's request is taken to be of the largest size.
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(1));
  v1::EvaluateResponse response;
  EXPECT_TRUE(
      IsOk(wire::FromGrpc(server.NewStub()->Evaluate(&context, OfBytes("x", 9), &response))));
  EXPECT_LE(server.Metric(R"(memory_bytes{pool="host"})"), 24_MiB + 1_KiB);
  stop.request_stop();
  for (auto& call : stuck) EXPECT_FALSE(call.get().ok());
}

TEST(Neighbours, ARefusalSaysWhetherToTryAgain) {
  const Monitored server({"--host-memory-limit=3MiB"}, "faulty_server", {"LARGE_JOBS_HANG=1"});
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

  // These wait for good: the first for the device, and the rest for memory or for room to be read.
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

}  // namespace
}  // namespace tensorwire::testing
