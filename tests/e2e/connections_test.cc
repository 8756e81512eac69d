// The server's two ports under floods, idle peers and addresses that are taken.

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <fstream>
#include <optional>
#include <thread>
#include <vector>

#include <absl/strings/match.h>
#include <gmock/gmock.h>

#include "core/sockets.h"
#include "core/wire/pollers.h"
#include "kernels/cpu/cpu_backend.h"
#include "server/rpc/network/heartbeat.h"
#include "tests/e2e/http2_client.h"
#include "tests/e2e/monitored.h"
#include "tests/support/matchers.h"
#include "tests/support/served.h"

namespace tensorwire::testing {
namespace {

using ::testing::HasSubstr;

std::vector<Descriptor> OpenSockets(const std::string& address, int count) {
  RaiseDescriptorLimit();
  std::vector<Descriptor> sockets;
  for (int i = 0; i < count; ++i) {
    sockets.emplace_back(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    EXPECT_TRUE(ConnectToLoopback(sockets.back().get(), address)) << "connection " << i;
  }
  return sockets;
}

// The server, started by a shell script in which "$@" is its command line.
Monitored StartedBy(const std::string& script, const std::vector<std::string>& flags = {}) {
  std::vector<std::string> arguments = {"-c", script, "bash", ProgramPath("tensorwire-server")};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  return Monitored(arguments, "/bin/bash");
}

TEST(Connections, AFloodPastTheHardLimitSparesOldCallersAndLeavesRoomForNewOnes) {
  Monitored server = StartedBy(R"(ulimit -n 1024; exec "$@")");
  EXPECT_EQ(server.WaitForLog("taking up to "), "768 connections");
  ASSERT_TRUE(IsOk(server.client.Abs(1)));
  {
    const std::vector<Descriptor> flood = OpenSockets(server.address, 5000);
    ASSERT_TRUE(
        Eventually([&] { return server.Metric("connections_refused_total") >= 5000 - 768; }));
    EXPECT_EQ(server.Metric("connections"), 768);
    EXPECT_TRUE(IsOk(server.client.Abs(1)));
    EXPECT_TRUE(Fails(Client(server.address, {.retry = {.max_attempts = 1}}).Abs(1),
                      absl::StatusCode::kUnavailable));
    EXPECT_EQ(HttpGet(server.http, "/healthz").status, 200);
    EXPECT_TRUE(server.WaitForLog("refusing connections: 768 are open"));
  }
  // Asking for metrics would count the connections again, which the server must do by itself.
  EXPECT_TRUE(Eventually([&] { return Client(server.address).Abs(1).ok(); }));
}

TEST(Connections, EveryKindOfCallSharesTheOneConnectionToAFullServer) {
  const Monitored server({"--max-connections=1"});
  const Client& client = server.client;  // It makes one attempt at each call.
  ASSERT_TRUE(IsOk(client.Abs(1)));
  const std::vector<float> large(2 << 20, -2.0F);
  const absl::StatusOr<Tensor> result = client.Abs(large);
  ASSERT_TRUE(IsOk(result));
  EXPECT_EQ(std::ranges::count(result->values<float>(), 2.0F), std::ssize(large));
  {
    const absl::StatusOr<RemoteTensor> kept = client.Put(large);
    ASSERT_TRUE(IsOk(kept));
    EXPECT_TRUE(std::ranges::equal(client.Get(*kept).value().values<float>(), large));
  }
  // A release goes the way of renewals.
  EXPECT_TRUE(Eventually([&] { return client.ListTensors().value().empty(); }));

  const std::array streams = {client.OpenStream(), client.OpenStream(), client.OpenStream()};
  for (const std::unique_ptr<Stream>& stream : streams) {
    stream->Submit({"1 + 1"}, [](const auto& answer) { EXPECT_TRUE(IsOk(answer)); });
    EXPECT_TRUE(IsOk(stream->Finish()));
  }
  EXPECT_GT(server.Metric("connections_refused_total"), 0);
}

TEST(Connections, AFullServerIsNamedAsTheCause) {
  const Monitored server({"--max-connections=1"});
  ASSERT_TRUE(IsOk(server.client.Abs(1)));
  EXPECT_TRUE(Fails(Client(server.address, {.retry = {.max_attempts = 1}}).Abs(1),
                    absl::StatusCode::kUnavailable, "(--max-connections), or that needs TLS"));
}

TEST(Connections, TlsIsNotSuspectedOfAServerThatHasAnswered) {
  std::optional<ServerProcess> server(std::vector<std::string>{"--backend=cpu"});
  const std::string address = server->address();
  const Client client(address, {.retry = {.max_attempts = 1}});
  ASSERT_TRUE(IsOk(client.Abs(1)));
  server.emplace(
      std::vector<std::string>{"--backend=cpu", "--max-connections=1", "--listen=" + address});
  const Client first(address);
  ASSERT_TRUE(IsOk(first.Abs(1)));
  absl::Status failure;
  ASSERT_TRUE(Eventually([&] {
    failure = client.Abs(1).status();
    return absl::StrContains(failure.message(), "--max-connections");
  })) << failure;
  EXPECT_THAT(failure.ToString(), ::testing::Not(HasSubstr("TLS")));
}

TEST(Connections, TheSoftLimitIsRaised) {
  const Monitored server = StartedBy(R"(ulimit -Sn 1024; ulimit -Hn 2000; exec "$@")");
  const std::vector<Descriptor> idle = OpenSockets(server.address, 1100);
  EXPECT_TRUE(IsOk(server.client.Abs(1)));
  EXPECT_EQ(server.Metric("connections_refused_total"), 0);
}

TEST(Connections, ALimitThatTheDescriptorsCannotMeetIsAnError) {
  const Outcome outcome =
      RunProgram("/bin/bash",
                 {"-c", R"(ulimit -n 1024; exec "$0" --backend=cpu --max-connections=1000)",
                  ProgramPath("tensorwire-server")},
                 {"TENSORWIRE_LISTEN=127.0.0.1:0"});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err, HasSubstr("allows only 768"));
}

TEST(Connections, FrozenAndSilentPeersAreDroppedButNotIdleOnes) {
  const Monitored server({"--peer-timeout=3"});
  ASSERT_TRUE(IsOk(server.client.Abs(1)));
  const Http2Client frozen(server.address);
  ASSERT_TRUE(frozen.Greet());
  const std::vector<Descriptor> silent = OpenSockets(server.address, 1);
  ASSERT_TRUE(Eventually([&] { return server.Metric("connections") == 3; }));
  EXPECT_TRUE(Eventually([&] { return server.Metric("connections") == 1; }));
  EXPECT_TRUE(IsOk(server.client.Abs(1)));
}

TEST(Connections, AnIdleClientThatPingsIsKept) {
  const Monitored server;
  const Http2Client client(server.address);
  ASSERT_TRUE(client.Greet());
  for (int i = 0; i < 10; ++i) {
    ASSERT_TRUE(client.Ping());
    for (bool answered = false; !answered;) {
      const Http2Client::Frame frame = client.Read().value();
      ASSERT_NE(frame.type, Http2Client::Frame::kGoAway) << "after " << i << " pings";
      answered = frame.type == Http2Client::Frame::kPing && frame.flags != 0;
    }
  }
}

// The newest idle connection is still open, so the probe did not wait for any to time out.
TEST(Connections, IdleOnesDoNotHoldUpAProbe) {
  const Monitored server;
  const std::vector<Descriptor> idle = OpenSockets(server.http, 500);
  for (const Descriptor& socket : idle) send(socket.get(), "GET /", 5, MSG_NOSIGNAL);
  EXPECT_EQ(HttpGet(server.http, "/healthz").status, 200);
  pollfd newest{idle.back().get(), POLLIN};
  EXPECT_EQ(poll(&newest, 1, 0), 0);
}

TEST(Connections, TheServerIsNotLiveOnceItsPortIsDead) {
  const Served served(cpu::NewBackend());
  ASSERT_TRUE(IsOk(served.server->CheckLive()));
  const int port = Address::Parse(served.address).value().port;
  int broken = 0;
  for (int socket = 0; socket < 1024; ++socket) {
    sockaddr_in local{};
    socklen_t size = sizeof(local);
    if (getsockname(socket, reinterpret_cast<sockaddr*>(&local), &size) == 0 &&
        local.sin_family == AF_INET && std::cmp_equal(ntohs(local.sin_port), port)) {
      broken += shutdown(socket, SHUT_RDWR) == 0 ? 1 : 0;
    }
  }
  ASSERT_EQ(broken, 1);
  ASSERT_TRUE(Eventually([&] { return !served.server->healthy(); }));
  EXPECT_TRUE(Fails(served.server->CheckLive(), absl::StatusCode::kUnavailable, "accepts no"));
}

TEST(Heartbeat, StopsWhileNobodyPollsTheQueue) {
  grpc::CompletionQueue queue;
  rpc::Heartbeat heartbeat;
  const auto start = rpc::Heartbeat::Clock::now();
  EXPECT_TRUE(heartbeat.IsAlive(queue, start));
  EXPECT_TRUE(heartbeat.IsAlive(queue, start + std::chrono::seconds(9)));
  EXPECT_FALSE(heartbeat.IsAlive(queue, start + std::chrono::seconds(11)));
  heartbeat.Stop();
  queue.Shutdown();
  wire::Poll(queue);
  EXPECT_TRUE(heartbeat.IsAlive(queue, start + std::chrono::seconds(11)));
}

TEST(Listening, LocalhostNeedsBothOfItsAddresses) {
  for (const char* one : {"127.0.0.1:0", "[::1]:0"}) {
    Address taken = Address::Parse(one).value();
    const absl::StatusOr<std::vector<Descriptor>> holder = ListenOn(taken);
    if (!holder.ok()) continue;  // This machine has no IPv6.
    const std::string both = "localhost:" + std::to_string(taken.port);
    for (const char* flag : {"--listen", "--metrics-listen"}) {
      const Outcome outcome = RunProgram("tensorwire-server", {"--backend=cpu", flag, both},
                                         {"TENSORWIRE_LISTEN=127.0.0.1:0"});
      EXPECT_EQ(outcome.exit_code, 1);
      EXPECT_THAT(outcome.err, HasSubstr("cannot listen on " + both + ": it is in use"));
    }
  }
}

TEST(Listening, ASocketFileIsReplacedOnlyIfItIsAbandoned) {
  const TempDirectory directory;
  const std::filesystem::path path = directory.path() / "socket";
  const std::vector<std::string> flags = {"--backend=cpu", "--listen=unix:" + path.string()};
  {
    const ServerProcess killed(flags);
  }
  ServerProcess next(flags);
  EXPECT_TRUE(IsOk(Client(next.address()).Abs(1)));
  next.Signal(SIGTERM);
  next.Wait();
  EXPECT_FALSE(std::filesystem::exists(path));

  std::ofstream(path) << "someone's notes";
  EXPECT_EQ(RunProgram("tensorwire-server", flags).exit_code, 1);
  EXPECT_TRUE(std::filesystem::is_regular_file(path));
}

// The reader passes the first lines on, and then leaves or stalls.
TEST(Log, TheServerOutlivesItsReader) {
  const std::string first_lines =
      R"(while read -r line; do echo "$line" >&2; [[ $line == *listening* ]] && break; done)";
  for (const char* then : {"exit", "while kill -0 $$; do sleep 0.1; done"}) {
    Monitored server = StartedBy(absl::StrFormat(R"(exec "$@" 2> >(%s; %s))", first_lines, then),
                                 {"--log-level=debug"});
    for (int i = 0; i < 1500; ++i)
      ASSERT_TRUE(IsOk(server.client.Abs(1, {.timeout = std::chrono::seconds(30)}))) << then;
    server.Signal(SIGTERM);
    EXPECT_EQ(server.Wait().exit_code, 0);
  }
}

}  // namespace
}  // namespace tensorwire::testing
