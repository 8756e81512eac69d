// Whom the server takes a caller for, while its files of tokens and authorities change.

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include <gmock/gmock.h>

#include "access/user_secret.h"
#include "core/metadata.h"
#include "tests/e2e/monitored.h"
#include "tests/support/certificate.h"
#include "tests/support/matchers.h"
#include "tests/support/served.h"

namespace tensorwire::testing {
namespace {

class Callers : public ::testing::Test {
 protected:
  std::string Path(const std::string& name) const { return directory_.path() / name; }

  std::string Write(const std::string& name, const std::string& text) const {
    std::ofstream(Path("next")) << text;
    std::filesystem::rename(Path("next"), Path(name));
    return Path(name);
  }

  std::string Read(const std::string& name) const {
    return (std::ostringstream() << std::ifstream(Path(name)).rdbuf()).str();
  }

  static bool ComesToBeRefused(const Client& client) {
    return Eventually([&] { return absl::IsUnauthenticated(client.Abs(1).status()); });
  }

  const TempDirectory directory_;
};

TEST_F(Callers, ATokenThatIsNotInTheFileDoesNotWork) {
  const std::string stays = "stays-0123456789abcdef";
  const std::string leaves = "leaves-0123456789abcdef";
  const Monitored server({"--token-file", Write("tokens", stays + " a\n" + leaves + " b\n")});
  const Client staying(server.address, {.token = stays});
  const Client leaving(server.address, {.token = leaves});
  ASSERT_TRUE(IsOk(leaving.Abs(1)));

  Write("tokens", stays + " a 2Q\n# " + leaves + " b\n");
  EXPECT_TRUE(ComesToBeRefused(leaving));
  EXPECT_TRUE(IsOk(staying.Abs(1)));

  std::filesystem::remove(Path("tokens"));
  EXPECT_TRUE(ComesToBeRefused(staying));

  Write("tokens", stays + " a\n");
  EXPECT_TRUE(Eventually([&] { return staying.Abs(1).ok(); }));
}

TEST_F(Callers, AnAuthorityThatIsNotInTheFileDoesNotWorkEvenOnAnOpenConnection) {
  for (const char* name : {"server", "stays", "leaves"}) MakeCertificate(Path(name));
  const Monitored server({"--tls-cert", Path("server.crt"), "--tls-key", Path("server.key"),
                          "--tls-client-ca", Write("ca", Read("stays.crt") + Read("leaves.crt"))});
  const auto connect = [&](const std::string& name) {
    return Client(server.address, {.tls = TlsOptions{Path("server.crt"), Path(name + ".crt"),
                                                     Path(name + ".key")}});
  };
  const Client staying = connect("stays");
  const Client leaving = connect("leaves");
  ASSERT_TRUE(IsOk(leaving.Abs(1)));

  Write("ca", Read("leaves.crt").substr(0, 200) + "\n" + Read("stays.crt"));
  EXPECT_TRUE(ComesToBeRefused(leaving));
  EXPECT_TRUE(ComesToBeRefused(connect("leaves")));
  EXPECT_TRUE(IsOk(staying.Abs(1)));

  std::filesystem::remove(Path("ca"));
  EXPECT_TRUE(ComesToBeRefused(staying));
}

TEST_F(Callers, TokensBeyondLoopbackNeedTlsOrAWaiver) {
  // The address is refused as well, so no run listens beyond loopback.
  const std::vector<std::string> flags = {"--backend=cpu", "--listen=192.0.2.1:0", "--token-file",
                                          Write("tokens", "0123456789abcdef")};
  const Outcome refused = RunProgram("tensorwire-server", flags);
  EXPECT_EQ(refused.exit_code, 2);
  EXPECT_THAT(refused.err, ::testing::HasSubstr("--allow-cleartext-tokens"));
  const Outcome waived =
      RunProgram("tensorwire-server", flags, {"TENSORWIRE_ALLOW_CLEARTEXT_TOKENS=1"});
  EXPECT_THAT(waived.err, ::testing::HasSubstr("not an address of this machine"));
}

TEST_F(Callers, ATensorIsListedToItsMakerAndToTheServersOwner) {
  const Monitored server({}, "tensorwire-server", {"XDG_STATE_HOME=" + Path("state")});
  const auto stub = server.NewStub();
  const std::string maker(32, 'm');
  grpc::ClientContext making;
  making.AddMetadata(kMakerKey, maker);
  v1::AllocateRequest allocate;
  allocate.set_dtype(v1::DTYPE_INT8);
  v1::AllocateResponse allocated;
  ASSERT_TRUE(stub->Allocate(&making, allocate, &allocated).ok());

  // The count, or the reason for a refusal.
  const auto listed = [&](const char* key, const std::string& value) {
    grpc::ClientContext context;
    context.AddMetadata(key, value);
    v1::ListTensorsResponse response;
    return stub->ListTensors(&context, {}, &response).ok() ? std::to_string(response.tensors_size())
                                                           : Trailer(context, kReasonKey);
  };
  EXPECT_EQ(listed(kMakerKey, maker), "1");
  EXPECT_EQ(listed(kMakerKey, std::string(32, 'x')), "0");
  EXPECT_EQ(listed("unrelated", maker), "0");
  EXPECT_EQ(listed(kMakerKey, "short"), "INVALID_REQUEST");

  const std::vector<std::filesystem::path> folders = {Path("state/tensorwire")};
  TW_ASSERT_OK_AND_ASSIGN(const std::string secret, access::SecretInFirstOf(folders));
  const std::string instance = server.client.GetServerInfo().value().instance_id;
  EXPECT_EQ(listed(kOwnerKey, access::OwnerProof(secret, instance)), "1");
  EXPECT_EQ(listed(kOwnerKey, access::OwnerProof(secret, "another")), "NOT_OWNER");
  EXPECT_EQ(listed(kOwnerKey, access::OwnerProof("another", instance)), "NOT_OWNER");
}

}  // namespace
}  // namespace tensorwire::testing
