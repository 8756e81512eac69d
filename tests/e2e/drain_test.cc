// A stopping server loses no call that it has accepted, and waits for nothing else.

#include <atomic>
#include <chrono>
#include <csignal>
#include <future>
#include <string>
#include <thread>

#include "core/memory.h"
#include "core/metadata.h"
#include "tests/e2e/http2_client.h"
#include "tests/e2e/monitored.h"
#include "tests/support/certificate.h"
#include "tests/support/matchers.h"
#include "tests/support/served.h"

namespace tensorwire::testing {
namespace {

using Frame = Http2Client::Frame;

// Leaves one call open, and the server with nothing else to wait for.
void StopWithACallOpen(Monitored& server, const Http2Client& client) {
  ASSERT_TRUE(client.Begin("/tensorwire.v1.TensorService/Evaluate"));
  ASSERT_TRUE(Eventually([&] { return server.Metric("calls_in_flight") == 1; }));
  const auto stub = server.NewStub();
  const auto reason_for_a_new_call = [&] {
    grpc::ClientContext context;
    v1::ListOpsResponse response;
    stub->ListOps(&context, {}, &response);
    return Trailer(context, kReasonKey);
  };
  ASSERT_EQ(reason_for_a_new_call(), "");
  server.Signal(SIGTERM);
  ASSERT_TRUE(Eventually([&] { return reason_for_a_new_call() == "DRAINING"; }));
}

// Writes after each frame that it reads, as clients do.
void ExpectSlowReadGets(const Http2Client& client, std::size_t bytes) {
  std::this_thread::sleep_for(std::chrono::seconds(2));  // Longer than an idle peer is given.
  std::string body;
  bool got_trailers = false;
  while (const auto frame = client.Read()) {
    got_trailers |= frame->type == Frame::kHeaders && !body.empty();
    if (frame->type != Frame::kData) continue;
    body += frame->payload;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ASSERT_TRUE(client.WidenWindow(frame->payload.size())) << "after " << body.size() << " bytes";
  }
  ASSERT_TRUE(got_trailers);
  v1::EvaluateResponse response;
  ASSERT_TRUE(response.ParseFromString(body.substr(Http2Client::kMessagePrefixBytes)));
  ASSERT_EQ(response.payloads_size(), 1);
  EXPECT_TRUE(response.payloads(0) == std::string(bytes, '\x07'));
}

TEST(Drain, TheLastResponseSurvivesItsReadersWindowUpdates) {
  Monitored server({"--shutdown-grace=86400"});
  {
    const Http2Client client(server.address);
    ASSERT_NO_FATAL_FAILURE(StopWithACallOpen(server, client));
    ASSERT_TRUE(client.Send(OfBytes("x + full(2**20, 0, int8)", 1).SerializeAsString()));
    ExpectSlowReadGets(client, 1_MiB);
  }
  EXPECT_EQ(server.Wait().exit_code, 0);
}

// The response is all in the kernel before the signal, and so its call is over.
TEST(Drain, SoDoesOneThatWasWrittenBeforeTheSignal) {
  Monitored server({"--shutdown-grace=86400"});
  {
    const Http2Client client(server.address, /*buffer_bytes=*/8 << 20);
    ASSERT_TRUE(client.Begin("/tensorwire.v1.TensorService/Evaluate"));
    ASSERT_TRUE(client.Send(OfBytes("x + full(2**21, 0, int8)", 1).SerializeAsString()));
    ASSERT_TRUE(Eventually([&] {
      return server.Metric(R"(message_bytes_total{direction="sent"})") > 0 &&
             server.Metric("calls_in_flight") == 0;
    }));
    server.Signal(SIGTERM);
    ExpectSlowReadGets(client, 2_MiB);
  }
  EXPECT_EQ(server.Wait().exit_code, 0);
}

TEST(Drain, AFrozenIdlePeerDoesNotUseUpTheGrace) {
  // Keepalive would drop it too, but not within the test's time.
  Monitored server({"--shutdown-grace=86400", "--peer-timeout=86400"});
  const Http2Client client(server.address);
  ASSERT_NO_FATAL_FAILURE(StopWithACallOpen(server, client));
  ASSERT_TRUE(client.Send(OfBytes("x + 1", 1).SerializeAsString()));
  EXPECT_TRUE(server.WaitForLog("whose peers do not answer: "));
  EXPECT_EQ(server.Wait().exit_code, 0);
  bool got_response = false;
  while (const auto frame = client.Read()) got_response |= frame->type == Frame::kData;
  EXPECT_TRUE(got_response);
}

TEST(Drain, ACallThatNeverEndsIsLeftWhenTheGraceDoes) {
  Monitored server({"--shutdown-grace=2"});
  const Http2Client client(server.address);
  ASSERT_TRUE(client.Begin("/tensorwire.v1.TensorService/Evaluate"));
  ASSERT_TRUE(Eventually([&] { return server.Metric("calls_in_flight") == 1; }));
  server.Signal(SIGTERM);
  const Outcome outcome = server.Wait();
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_EQ(outcome.err.find("still running"), std::string::npos) << outcome.err;
  EXPECT_NE(outcome.err.find("outlasted --shutdown-grace: 1"), std::string::npos) << outcome.err;
}

// Each request that the server says it accepted has reached its caller, with the right answer.
void LoseNoCallInTwentySigterms(std::vector<std::string> flags,
                                const std::optional<TlsOptions>& tls) {
  flags.emplace_back("--host-memory-limit=64MiB");
  for (int round = 0; round < 20; ++round) {
    Monitored server(flags);
    const Client client(server.address, {.retry = {.max_attempts = 1}, .tls = tls});
    std::atomic<int> answered = 0;
    const auto call_until_refused = [&](std::size_t count, bool streamed) {
      const std::vector<std::int32_t> x(count, round);
      const std::unique_ptr<Stream> stream = streamed ? client.OpenStream() : nullptr;
      while (true) {
        const Request request{"x + 1", {{"x", x}}};
        std::promise<absl::StatusOr<Result>> promise;
        const ResultCallback done = [&](absl::StatusOr<Result> result) {
          promise.set_value(std::move(result));
        };
        streamed ? stream->Submit(request, done) : done(client.Evaluate(request));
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

TEST(Drain, TwentySigtermsUnderLoadLoseNoAcceptedCall) { LoseNoCallInTwentySigterms({}, {}); }

TEST(Drain, NorDoTwentyUnderTls) {
  const TempDirectory directory;
  const std::string stem = directory.path() / "server";
  MakeCertificate(stem);
  LoseNoCallInTwentySigterms({"--tls-cert", stem + ".crt", "--tls-key", stem + ".key"},
                             TlsOptions{.ca_file = stem + ".crt"});
}

}  // namespace
}  // namespace tensorwire::testing
