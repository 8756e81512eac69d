// What a stopping server has written still reaches a client that is slow to read it.

#include <chrono>
#include <csignal>
#include <string>
#include <thread>

#include "core/memory.h"
#include "tests/e2e/http2_client.h"
#include "tests/e2e/monitored.h"
#include "tests/support/matchers.h"
#include "tests/support/served.h"

namespace tensorwire::testing {
namespace {

using Frame = Http2Client::Frame;

// Leaves one call open, and the server with nothing else to wait for. It says GOAWAY twice.
void StopWithACallOpen(Monitored& server, const Http2Client& client) {
  ASSERT_TRUE(client.Begin("/tensorwire.v1.TensorService/Evaluate"));
  ASSERT_TRUE(Eventually([&] { return server.Metric("calls_in_flight") == 1; }));
  server.Signal(SIGTERM);
  for (int goaways = 0; goaways < 2;) goaways += client.Read().value().type == Frame::kGoAway;
}

TEST(Lingering, TheLastResponseSurvivesItsReadersWindowUpdates) {
  Monitored server({"--shutdown-grace=86400"});
  {
    const Http2Client client(server.address);
    ASSERT_NO_FATAL_FAILURE(StopWithACallOpen(server, client));
    ASSERT_TRUE(client.Send(OfBytes("x + full(2**20, 0, int8)", 1).SerializeAsString()));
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
    EXPECT_TRUE(response.payloads(0) == std::string(1_MiB, '\x07'));
  }
  EXPECT_EQ(server.Wait().exit_code, 0);
}

TEST(Lingering, AClientThatNeverHangsUpIsLeftWhenTheGraceEnds) {
  Monitored server({"--shutdown-grace=2"});
  const Http2Client client(server.address);
  ASSERT_NO_FATAL_FAILURE(StopWithACallOpen(server, client));
  ASSERT_TRUE(client.Send(OfBytes("x + 1", 1).SerializeAsString()));
  const Outcome outcome = server.Wait();
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_EQ(outcome.err.find("still running"), std::string::npos) << outcome.err;
  EXPECT_NE(outcome.err.find("had not hung up: 1"), std::string::npos) << outcome.err;
}

}  // namespace
}  // namespace tensorwire::testing
