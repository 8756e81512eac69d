// How the clients reach an address: proxies, `localhost`, and tokens without TLS.

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include "tensorwire/client.h"
#include "tests/cli/helpers.h"

namespace tensorwire::cli {
namespace {

// A loopback port that takes connections and answers none.
class SilentPort {
 public:
  SilentPort() {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket_, generic, size) != 0 || listen(socket_, 8) != 0 ||
        getsockname(socket_, generic, &size) != 0) {
      throw std::runtime_error("cannot listen");
    }
    port_ = std::to_string(ntohs(address.sin_port));
  }
  SilentPort(const SilentPort&) = delete;
  ~SilentPort() { close(socket_); }

  const std::string& port() const { return port_; }

  bool WasDialled(int wait_millis = 0) const {
    pollfd waiting{socket_, POLLIN, 0};
    return poll(&waiting, 1, wait_millis) == 1;
  }

  std::string FirstBytes() const {
    if (!WasDialled(30'000)) return "";
    const int connection = accept(socket_, nullptr, nullptr);
    std::string bytes(100, '\0');
    bytes.resize(std::max<ssize_t>(read(connection, bytes.data(), bytes.size()), 0));
    close(connection);
    return bytes;
  }

 private:
  const int socket_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::string port_;
};

class Link : public FolderTest {
 protected:
  using Words = std::vector<std::string>;

  // It does not count as local, yet a connection to it stays on loopback.
  static constexpr char kNotLocal[] = "0.0.0.0";

  static std::string On(const std::string& host, const testing::ServerProcess& server) {
    return host + server.address().substr(server.address().rfind(':'));
  }

  // With these variables and no others.
  static testing::Process Launch(Words variables, const std::string& name, const Words& flags) {
    variables.insert(variables.begin(), "-i");
    if (const char* libraries = std::getenv("LD_LIBRARY_PATH")) {
      variables.push_back(std::string("LD_LIBRARY_PATH=") + libraries);
    }
    variables.push_back(testing::ProgramPath(name));
    variables.insert(variables.end(), flags.begin(), flags.end());
    return {"/usr/bin/env", variables};
  }

  static std::string Health(const Words& variables, const std::string& server) {
    const testing::Outcome outcome =
        Launch(variables, "tensorwire", {"health", "--server", server}).Wait();
    return outcome.out + outcome.err;
  }

  static ClientOptions Resolving(const Words& ips, ClientOptions options) {
    options.resolver = [ips](const std::string& /*host*/) { return ips; };
    return options;
  }

  const std::string token_ = "0123456789abcdef";
};

TEST_F(Link, AProxyIsNeverUsedForThisMachineOrAnExemptHost) {
  const testing::ServerProcess tcp;
  const testing::ServerProcess local({"--backend", "cpu", "--listen", "unix:" + Path("socket")});
  const SilentPort proxy;
  const std::string setting = "http_proxy=http://127.0.0.1:" + proxy.port();
  for (const std::string& address : {tcp.address(), On("localhost", tcp), On("a.localhost", tcp),
                                     On("[::ffff:127.0.0.1]", tcp), local.address()}) {
    EXPECT_EQ(Health({setting}, address), "serving\n") << address;
  }
  for (const std::string exempting : {"no_proxy=a.test,", "no_grpc_proxy="}) {
    EXPECT_EQ(Health({setting, exempting + kNotLocal}, On(kNotLocal, tcp)), "serving\n");
  }
  EXPECT_FALSE(proxy.WasDialled());
}

TEST_F(Link, AProxyIsGivenAnyOtherName) {
  for (const std::string variable : {"grpc_proxy", "https_proxy", "http_proxy"}) {
    const SilentPort proxy;
    const testing::Process command = Launch({variable + "=http://127.0.0.1:" + proxy.port()},
                                            "tensorwire", {"health", "--server", "gpu.test:1"});
    EXPECT_THAT(proxy.FirstBytes(), ::testing::StartsWith("CONNECT gpu.test:1 ")) << variable;
  }
}

// No host's files or name server know the last of these names.
TEST_F(Link, LocalhostIsEitherLoopbackAddressWithNoLookup) {
  for (const std::string ip : {"127.0.0.1", "[::1]"}) {
    testing::Process server("tensorwire-server", {"--backend", "cpu", "--listen", ip + ":0"});
    const std::optional<std::string> port = server.WaitForLog("listening on " + ip);
    if (!port && ip == "[::1]") GTEST_SKIP() << "this machine has no IPv6";
    for (const std::string name : {"localhost", "LocalHost.", "gpu.localhost"}) {
      const Client client(name + port.value(), Resolving({}, {.token = token_}));
      EXPECT_EQ(client.CheckHealth(), absl::OkStatus()) << name << " on " << ip;
    }
  }
}

TEST_F(Link, NothingIsDialledIfATokenWouldCrossInTheClear) {
  const SilentPort server;
  const std::string far = kNotLocal + (":" + server.port());
  const std::string near = "127.0.0.1:" + server.port();
  const auto names_both_ways_out = ::testing::ContainsRegex("--tls.*--allow-cleartext-tokens");
  const ClientOptions options{.timeout = std::chrono::seconds(10), .token = token_};
  for (const Client& client :
       {Client(far, options), Client(absl::StrCat(near, ",", far), options),
        Client("gpu.test:" + server.port(), Resolving({"127.0.0.1", kNotLocal}, options))}) {
    absl::Status streamed;
    const std::unique_ptr<Stream> stream = client.OpenStream();
    stream->Submit({"1"}, [&](const auto& result) { streamed = result.status(); });
    stream->Finish().IgnoreError();
    for (const absl::Status& status : {client.Abs(1).status(), client.CheckHealth(), streamed,
                                       client.Attach("0-1-2").status()}) {
      EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
      EXPECT_THAT(status.ToString(), names_both_ways_out);
    }
  }
  EXPECT_THAT(Client(far).ListTensors({.as_owner = true}).status().ToString(), names_both_ways_out);

  const Words variables = {"TENSORWIRE_TOKEN_FILE=" + Write("token", token_),
                           "TENSORWIRE_ALLOW_CLEARTEXT_TOKENS=0"};
  EXPECT_THAT(Health(variables, far), names_both_ways_out);
  EXPECT_THAT(Launch(variables, "tensorwire-load", {"--server", far}).Wait().err,
              names_both_ways_out);
  EXPECT_FALSE(server.WasDialled());

  const std::string proxy = "http_proxy=http://" + near;
  EXPECT_THAT(Health({variables[0], proxy}, "gpu.test:1"), names_both_ways_out);
  EXPECT_FALSE(server.WasDialled());
}

TEST_F(Link, ATokenGoesToLoopbackByAnyNameAndElsewhereWithAWaiver) {
  const testing::ServerProcess server({"--backend", "cpu", "--token-file", Write("t", token_)});
  const auto call = [&](const std::string& ip, const ClientOptions& options) {
    return Client(On("gpu.test", server), Resolving({ip}, options)).Abs(1).status();
  };
  EXPECT_EQ(call("127.0.0.1", {.token = token_}), absl::OkStatus());
  EXPECT_EQ(call(kNotLocal, {.token = token_, .allow_cleartext_tokens = true}), absl::OkStatus());

  Words flags = {"info", "--server", On(kNotLocal, server), "--token-file", Path("t")};
  EXPECT_EQ(Launch({"TENSORWIRE_ALLOW_CLEARTEXT_TOKENS=1"}, "tensorwire", flags).Wait().err, "");
  flags.emplace_back("--allow-cleartext-tokens");
  EXPECT_EQ(Launch({}, "tensorwire", flags).Wait().exit_code, 0);
}

}  // namespace
}  // namespace tensorwire::cli
