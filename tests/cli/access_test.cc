// Tokens and TLS, between the real server and each client.

#include <csignal>
#include <future>
#include <thread>

#include <gmock/gmock.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <tensorwire/v1/service.pb.h>

#include "tensorwire/client.h"
#include "tests/cli/helpers.h"
#include "tests/support/certificate.h"

namespace tensorwire::cli {
namespace {

constexpr char kFirstToken[] = "s3cret-0123456789abcdef";
constexpr char kSecondToken[] = "s3cret-fedcba9876543210";

class Access : public FolderTest {
 protected:
  using Words = std::vector<std::string>;

  void Serve(Words flags) {
    flags.insert(flags.end(), {"--backend", "cpu", "--log-level", "debug"});
    server_.emplace(flags);
  }

  Client With(const std::string& token) const {
    return Client(server_->address(), {.token = token});
  }

  testing::Outcome Info(Words flags) const {
    flags.insert(flags.end(), {"info", "--server", server_->address()});
    return testing::RunProgram("tensorwire", flags);
  }

  static void ExpectExit(const testing::Outcome& outcome, int code, const std::string& text) {
    EXPECT_EQ(outcome.exit_code, code) << outcome.err;
    EXPECT_THAT(code == 0 ? outcome.out : outcome.err, ::testing::HasSubstr(text));
    EXPECT_THAT(outcome.out + outcome.err, ::testing::Not(::testing::HasSubstr("s3cret")));
  }

  void Certify(const std::string& name) const { testing::MakeCertificate(Path(name)); }

  // Points a symbolic link at another file, in one step.
  std::string Link(const std::string& name, const std::string& target) const {
    std::filesystem::create_symlink(target, Path("next"));
    std::filesystem::rename(Path("next"), Path(name));
    return Path(name);
  }

  // For what a client does only when it next looks at its files.
  static bool Eventually(const std::function<bool()>& holds) {
    for (int i = 0; i < 300 && !holds(); ++i)
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return holds();
  }

  grpc::StatusCode CallWithoutToken(const std::string& path) const {
    grpc::GenericStub stub(
        grpc::CreateChannel(server_->address(), grpc::InsecureChannelCredentials()));
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(30));
    const grpc::Slice nothing;
    const grpc::ByteBuffer request(&nothing, 1);
    grpc::ByteBuffer response;
    std::promise<grpc::StatusCode> code;
    stub.UnaryCall(&context, path, {}, &request, &response,
                   [&](const grpc::Status& status) { code.set_value(status.error_code()); });
    return code.get_future().get();
  }

  std::optional<testing::ServerProcess> server_;
};

TEST_F(Access, OnlyHealthNeedsNoToken) {
  Serve({"--token-file", Write("tokens", kFirstToken)});
  const auto& service = *v1::Limits::descriptor()->file()->service(0);
  for (int i = 0; i < service.method_count(); ++i) {
    const std::string path =
        absl::StrFormat("/%s/%s", service.full_name(), service.method(i)->name());
    EXPECT_EQ(CallWithoutToken(path), grpc::StatusCode::UNAUTHENTICATED) << path;
  }
  EXPECT_EQ(CallWithoutToken("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"),
            grpc::StatusCode::UNAUTHENTICATED);
  EXPECT_EQ(CallWithoutToken("/grpc.health.v1.Health/Check"), grpc::StatusCode::OK);

  ExpectExit(Info({}), 1, "no token was given (--token-file)");
  ExpectExit(Info({"--token-file", Write("wrong", kSecondToken)}), 1, "the token is wrong");
  ExpectExit(Info({"--token-file", Write("two", "s3cret-one\ns3cret-two")}), 1, "has 2 tokens");
  ExpectExit(Info({"--token-file", Path("tokens")}), 0, "token-");
  EXPECT_TRUE(absl::IsUnauthenticated(With(std::string(kFirstToken, 10)).ListOps().status()));
  EXPECT_TRUE(absl::IsInvalidArgument(With("two\nlines").ListOps().status()));
  server_->Signal(SIGTERM);
  ExpectExit(server_->Wait(), 0, "");
}

TEST_F(Access, CallersHaveTheirOwnTensorsAndQuotas) {
  Serve({"--token-file",
         Write("tokens",
               absl::StrFormat("\xEF\xBB\xBF%s\tbatch\t1 MiB  \r\n\r\n# Others\r\n %s web # none",
                               kFirstToken, kSecondToken))});
  const Client batch = With(kFirstToken);
  const Client web = With(kSecondToken);
  const RemoteTensor tensor = batch.Allocate(DType::kUInt8, {1000}).value();
  EXPECT_TRUE(absl::IsNotFound(web.Attach(tensor.handle()).status()));
  EXPECT_TRUE(absl::IsNotFound(web.Release(tensor.handle())));
  EXPECT_TRUE(web.ListTensors().value().empty());
  EXPECT_TRUE(absl::IsResourceExhausted(batch.Allocate(DType::kUInt8, {2 << 20}).status()));
  EXPECT_TRUE(web.Allocate(DType::kUInt8, {2 << 20}).ok());
  const ServerInfo info = batch.GetServerInfo().value();
  EXPECT_EQ(info.caller, "batch");
  EXPECT_EQ(info.limits.caller_memory_bytes, 1 << 20);
  EXPECT_GE(info.usage.caller_memory_bytes, 1000);

  ExpectExit(
      testing::RunProgram("tensorwire", {"eval", "1", "-o", "@" + tensor.handle(), "--out-dtype",
                                         "float32", "--server", server_->address(), "--token-file",
                                         Write("mine", kFirstToken)}),
      1, "keeps its dtype");

  // The release comes from the thread that renews leases.
  EXPECT_TRUE(batch.Allocate(DType::kUInt8, {8}).ok());
  EXPECT_TRUE(Eventually([&] { return batch.ListTensors().value().size() == 1; }));
}

TEST_F(Access, TokensReloadAndRevokeOpenStreams) {
  Write("old", kFirstToken);
  Write("bad", std::string(kFirstToken) + "\n" + kSecondToken + " web 2Q");
  Write("new", std::string(kSecondToken) + " web");
  Serve({"--token-file", Link("tokens", "old")});
  const Client following(server_->address(), {.token_file = Path("tokens")});
  const Client fixed = With(kFirstToken);
  const std::unique_ptr<Stream> stream = fixed.OpenStream();
  const auto submit = [&] {
    std::promise<absl::Status> status;
    stream->Submit({"1 + 1", {}}, [&](const absl::StatusOr<Result>& result) {
      status.set_value(result.status());
    });
    return status.get_future().get();
  };
  Link("tokens", "bad");
  ASSERT_TRUE(server_->WaitForLog("keeping only those of the tokens"));
  EXPECT_EQ(submit(), absl::OkStatus());
  Link("tokens", "new");
  ASSERT_TRUE(server_->WaitForLog("reloaded the tokens"));
  EXPECT_TRUE(absl::IsUnauthenticated(submit()));
  EXPECT_TRUE(absl::IsUnauthenticated(fixed.ListOps().status()));
  EXPECT_EQ(following.GetServerInfo().value().caller, "web");
}

TEST_F(Access, AClientStopsSendingATokenThatLeavesItsFile) {
  Serve({"--token-file", Write("tokens", kFirstToken)});
  const Client client(server_->address(), {.token_file = Write("mine", kFirstToken)});
  for (const bool deleted : {true, false}) {
    ASSERT_EQ(client.ListOps().status(), absl::OkStatus());
    if (deleted) {
      std::filesystem::remove(Path("mine"));
    } else {
      Write("mine", "");
    }
    EXPECT_TRUE(Eventually([&] { return absl::IsUnauthenticated(client.ListOps().status()); }));
    EXPECT_THAT(client.ListOps().status().ToString(), ::testing::HasSubstr(Path("mine")));
    Write("mine", kFirstToken);
  }
}

// Each user is a state folder, and the server runs as the one called "owner".
class Users : public Access {
 protected:
  void ServeAsOwner(Words flags) {
    flags.insert(flags.end(), {"--backend", "cpu", "--listen", "127.0.0.1:0"});
    process_.emplace("tensorwire-server", flags, Words{"XDG_STATE_HOME=" + Path("owner")});
    address_ = process_->WaitForLog("listening on ").value();
  }

  testing::Outcome As(const std::string& user, const Words& words) const {
    Words env = {"XDG_STATE_HOME=" + Path(user), "TENSORWIRE_SERVER=" + address_};
    const std::string token_file = Path(user + ".token");
    if (std::filesystem::exists(token_file)) env.push_back("TENSORWIRE_TOKEN_FILE=" + token_file);
    return testing::RunProgram("tensorwire", words, env);
  }

  std::optional<testing::Process> process_;
  std::string address_;
};

TEST_F(Users, SeeTheirOwnTensorsAndTheServersOwnerSeesAll) {
  ServeAsOwner({});
  const std::string anns = As("ann", {"put", "[1]"}).out;
  const std::string bobs = As("bob", {"eval", "2", "--keep"}).out;
  EXPECT_EQ(As("ann", {"ls", "-q"}).out, anns);
  EXPECT_EQ(As("bob", {"ls", "-q"}).out, bobs);
  EXPECT_EQ(As("bob", {"get", anns}).out, "[1]\n");
  for (const char* command : {"ls", "rm"}) ExpectExit(As("ann", {command, "--all"}), 1, "owner");
  EXPECT_EQ(As("owner", {"ls", "-q"}).out, "");
  EXPECT_EQ(As("owner", {"ls", "-q", "--all"}).out, anns + bobs);
  ExpectExit(As("owner", {"rm", "--all"}), 0, "");
  EXPECT_EQ(As("owner", {"ls", "--json", "--all"}).out, "[]\n");
}

TEST_F(Users, TheServersOwnerRemovesAnotherTokensTensor) {
  Write("ann.token", kFirstToken);
  Write("owner.token", kSecondToken);
  ServeAsOwner({"--token-file", Write("tokens", std::string(kFirstToken) + "\n" + kSecondToken)});
  const std::string first = As("ann", {"put", "[1]"}).out;
  const std::string second = As("ann", {"put", "[2]"}).out;
  ExpectExit(As("owner", {"rm", first}), 1, "no such tensor");
  ExpectExit(As("owner", {"rm", "--as-owner", first}), 0, "");
  EXPECT_EQ(As("ann", {"ls", "-q"}).out, second);
}

TEST_F(Access, BadFilesStopTheServer) {
  const auto start = [](Words flags) {
    flags.insert(flags.end(), {"--backend", "cpu", "--listen", "127.0.0.1:0"});
    return testing::RunProgram("tensorwire-server", flags);
  };
  for (const auto& [text, error] : std::vector<std::pair<std::string, std::string>>{
           {"\n", "it is empty"},
           {"s3cret-one a\n\ns3cret-one b", "line 3 repeats the token of line 1"},
           {"s3cret-one 2G", "line 1 has a size where the name belongs"},
           {"0123456789 a s3cret", "line 1 has a quota that is not"},
           {"s3cret-one a 1G\ns3cret-two a", "line 2 has the name of line 1, but another quota"},
           {"s3cret-one\xC2\xA0", "not visible ASCII"}}) {
    ExpectExit(start({"--token-file", Write("tokens", text)}), 1, error);
  }
  Certify("a");
  Certify("b");
  ExpectExit(start({"--token-file", Path("none")}), 1, "No such file");
  ExpectExit(start({"--token-file", ""}), 2, "the path is empty");
  ExpectExit(start({"--tls-cert", Path("a.crt")}), 2, "requires --tls-key");
  ExpectExit(start({"--tls-cert", Path("a.crt"), "--tls-key", Path("b.key")}), 1, "is not the key");
  ExpectExit(start({"--tls-cert", Path("a.key"), "--tls-key", Path("a.key")}), 1, "no certificate");
}

TEST_F(Access, AnEmptyVariableIsBadUsageUnlessAFlagOverridesIt) {
  Serve({});
  for (const std::string name :
       {"TOKEN_FILE", "TLS", "TLS_CA", "TLS_CERT", "TLS_KEY", "TLS_SERVER_NAME"}) {
    const std::string variable = "TENSORWIRE_" + name;
    const Words env = {variable + "=", "TENSORWIRE_SERVER=" + server_->address()};
    const std::string error = variable + ": it is set but empty";
    ExpectExit(testing::RunProgram("tensorwire", {"info"}, env), 2, error);
    ExpectExit(testing::RunProgram("tensorwire-load", {"--duration", "0.1"}, env), 2, error);
  }
  const Words flags = {"info", "--server", server_->address(), "--token-file",
                       Write("token", kFirstToken)};
  ExpectExit(testing::RunProgram("tensorwire", flags, {"TENSORWIRE_TOKEN_FILE="}), 0, "anonymous");
}

// With the next, this provokes each failure to connect that grpc_wording.h tells apart.
TEST_F(Access, TlsChecksTheServer) {
  Certify("a");
  Certify("b");
  Serve({"--tls-cert", Path("a.crt"), "--tls-key", Path("a.key")});
  ExpectExit(Info({"--tls-ca", Path("a.crt")}), 0, "anonymous");
  ExpectExit(Info({"--tls-ca", Path("a.crt"), "--tls-server-name", "gpu.test"}), 0, "anonymous");
  const auto failure = [&](const std::optional<TlsOptions>& tls) {
    const Client client(server_->address(), {.retry = {.max_attempts = 1}, .tls = tls});
    return client.ListOps().status().ToString();
  };
  using ::testing::HasSubstr;
  EXPECT_THAT(failure(std::nullopt), HasSubstr("needs TLS"));
  EXPECT_THAT(failure(TlsOptions{}), HasSubstr("trusted authority"));
  EXPECT_THAT(failure(TlsOptions{.ca_file = Path("b.crt")}), HasSubstr("trusted authority"));
  EXPECT_THAT(failure(TlsOptions{.ca_file = Path("a.crt"), .server_name = "other.test"}),
              HasSubstr("for another name"));
  Serve({});
  EXPECT_THAT(failure(TlsOptions{.ca_file = Path("a.crt")}), HasSubstr("does not use TLS"));
}

TEST_F(Access, MutualTlsChecksTheClientAndFollowsRotation) {
  for (const char* name : {"old", "new", "client", "stranger"}) Certify(name);
  Serve({"--tls-cert", Link("crt", "old.crt"), "--tls-key", Link("key", "old.key"),
         "--tls-client-ca", Path("client.crt"), "--token-file", Write("tokens", kFirstToken)});
  const auto connect = [&](const TlsOptions& tls) {
    return Client(server_->address(),
                  {.retry = {.max_attempts = 1}, .tls = tls, .token = kFirstToken});
  };
  const auto trusting = [&](const std::string& authority) {
    return connect({Path(authority), Path("client.crt"), Path("client.key")}).CheckHealth();
  };
  EXPECT_THAT(connect({.ca_file = Path("old.crt")}).CheckHealth().ToString(),
              ::testing::HasSubstr("client certificate"));
  const Client following =
      connect({Path("crt"), Link("my.crt", "stranger.crt"), Link("my.key", "stranger.key")});
  EXPECT_TRUE(absl::IsUnavailable(following.CheckHealth()));
  ExpectExit(
      testing::RunProgram("tensorwire-load",
                          {"--server", server_->address(), "--duration", "0.1", "--warmup", "0",
                           "--program", "abs(x) * pi", "--tls-ca", Path("old.crt"), "--tls-cert",
                           Path("client.crt"), "--tls-key", Path("client.key")},
                          {"TENSORWIRE_TOKEN_FILE=" + Path("tokens")}),
      0, "");

  Write("cut.crt", ReadBytes(Path("new.crt")).substr(0, 200));
  Link("crt", "cut.crt");
  ASSERT_TRUE(server_->WaitForLog("is damaged or cut short"));
  EXPECT_EQ(trusting("old.crt"), absl::OkStatus());
  Link("crt", "new.crt");
  Link("key", "new.key");
  Link("my.crt", "client.crt");
  Link("my.key", "client.key");
  ASSERT_TRUE(server_->WaitForLog("reloaded the certificates"));
  EXPECT_EQ(trusting("new.crt"), absl::OkStatus());
  EXPECT_TRUE(absl::IsUnavailable(trusting("old.crt")));
  EXPECT_EQ(following.ListOps().status(), absl::OkStatus());
}

}  // namespace
}  // namespace tensorwire::cli
