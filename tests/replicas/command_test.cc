// The `tensorwire` command with several servers.

#include <absl/strings/ascii.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "tests/replicas/fleet.h"

namespace tensorwire::testing {
namespace {

class ManyServers : public Fleet {
 protected:
  Outcome Command(const Words& words, int exit_code = 0) const {
    Outcome outcome = RunProgram("tensorwire", words, {"TENSORWIRE_SERVER=" + List()});
    EXPECT_EQ(outcome.exit_code, exit_code) << outcome.err;
    absl::StripTrailingAsciiWhitespace(&outcome.out);
    return outcome;
  }
};

TEST_F(ManyServers, TensorsFromSeparateCommandsCanBeUsedTogether) {
  StartAll(3);
  const std::string a = Command({"put", "[1, 2]"}).out;
  for (int i = 0; i < 3; ++i) {
    const std::string b = Command({"put", "[10, 20]"}).out;
    EXPECT_EQ(Command({"eval", "a + b", "a=@" + a, "b=@" + b}).out, "[11, 22]");
    Command({"rm", b});
  }
  const std::string apart =
      Command({"put", "[5]", "--server", AddressOf((OwnerOf(a) + 1) % 3)}).out;
  EXPECT_THAT(Command({"eval", "a + b", "a=@" + a, "b=@" + apart}, 1).err,
              ::testing::HasSubstr("tensors are on two servers"));
  const std::string beside = Command({"put", "[1, 2]", "--beside", apart}).out;
  EXPECT_EQ(Command({"eval", "a + b", "a=@" + beside, "b=@" + apart}).out, "[6, 7]");
  EXPECT_THAT(Command({"put", "[1]", "--beside", "0-1-2"}, 1).err,
              ::testing::HasSubstr("--beside: no such"));
  EXPECT_EQ(nlohmann::json::parse(Command({"ls", "--json"}).out).size(), 3);
}

TEST_F(ManyServers, SurveysNameTheReplicasThatDoNotAnswer) {
  using ::testing::HasSubstr;
  StartAll(3);
  const std::string handle = Command({"put", "[1]", "--server", AddressOf(2)}).out;
  Command({"health", "--all"});
  Kill(0);
  EXPECT_THAT(Command({"health"}).out, HasSubstr(AddressOf(1) + ": serving"));
  EXPECT_THAT(Command({"health", "--all"}, 1).err, HasSubstr("2 of the 3"));
  const Outcome listed = Command({"ls", "-q"}, 1);
  EXPECT_EQ(listed.out, handle);
  EXPECT_THAT(listed.err, HasSubstr("leaving out " + AddressOf(0)));
  const auto info = nlohmann::json::parse(Command({"info", "--json"}).out);
  EXPECT_EQ(info.at("server"), AddressOf(1));
  EXPECT_EQ(info.at("replicas").size(), 2);
  EXPECT_EQ(info.at("unanswered").get<Words>(), Words{AddressOf(0)});
  EXPECT_EQ(info.at("replicas").at(1).at("usage").at("resident_tensors"), 1);
  Kill(1);
  Kill(2);
  Command({"health"}, 1);
  EXPECT_THAT(Command({"ls"}, 1).err, HasSubstr("no replica answered"));
}

}  // namespace
}  // namespace tensorwire::testing
