#include "access/user_secret.h"

#include <filesystem>
#include <fstream>
#include <future>
#include <set>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/process.h"

namespace tensorwire::access {
namespace {

namespace fs = std::filesystem;

class UserSecretTest : public ::testing::Test {
 protected:
  std::string Secret() const { return SecretInFirstOf(folders).value(); }

  testing::TempDirectory root;
  const std::vector<fs::path> folders = {root.path() / "home/state/tensorwire",
                                         root.path() / "spare"};
};

TEST_F(UserSecretTest, IsMadeOnceAndKeptPrivate) {
  std::vector<std::future<std::string>> racers(8);
  for (auto& racer : racers) racer = std::async(std::launch::async, [this] { return Secret(); });
  std::set<std::string> secrets;
  for (auto& racer : racers) secrets.insert(racer.get());
  EXPECT_THAT(secrets, ::testing::ElementsAre(Secret()));
  EXPECT_THAT(Secret(), ::testing::MatchesRegex("[0-9a-f]{64}"));
  EXPECT_EQ(fs::status(folders[0]).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(folders[0] / "secret").permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(std::distance(fs::directory_iterator(folders[0]), {}), 1);
  EXPECT_FALSE(fs::exists(folders[1]));
}

TEST_F(UserSecretTest, IsStableWithoutAHome) {
  std::ofstream(root.path() / "home") << "not a folder";
  EXPECT_EQ(Secret(), Secret());
  EXPECT_TRUE(fs::exists(folders[1] / "secret"));
}

TEST_F(UserSecretTest, PassesOverWhatOthersCouldHaveMadeOrRead) {
  const std::string first = Secret();
  const std::string spare = SecretInFirstOf({&folders[1], 1}).value();
  ASSERT_NE(first, spare);
  for (const fs::path& path : {folders[0], folders[0] / "secret"}) {
    for (const fs::perms open : {fs::perms::group_read, fs::perms::others_write}) {
      fs::permissions(path, open, fs::perm_options::add);
      EXPECT_EQ(Secret(), spare) << path;
      fs::permissions(path, open, fs::perm_options::remove);
    }
    fs::rename(path, root.path() / "moved");
    fs::create_symlink(root.path() / "moved", path);
    EXPECT_EQ(Secret(), spare) << path;
    fs::remove(path);
    fs::rename(root.path() / "moved", path);
    EXPECT_EQ(Secret(), first) << path;
  }
}

TEST_F(UserSecretTest, SaysWhyNoFolderWillDo) {
  Secret();
  fs::resize_file(folders[0] / "secret", 3);
  fs::create_directory(folders[1]);
  fs::permissions(folders[1], fs::perms::all);
  EXPECT_THAT(SecretInFirstOf(folders).status().ToString(),
              ::testing::ContainsRegex("is damaged.*not this user's alone.*XDG_STATE_HOME"));
}

TEST(ProofTest, DiffersWithUserServerAndPurpose) {
  const std::set<std::string> proofs = {OwnerProof("ann", "a"), OwnerProof("ann", "b"),
                                        OwnerProof("ann", ""),  OwnerProof("bob", "a"),
                                        MakerSecret("ann"),     MakerSecret("bob")};
  EXPECT_EQ(proofs.size(), 6);
  // From Python's hmac.new(b"ann", b"tensorwire-owner a", "sha256").
  EXPECT_EQ(OwnerProof("ann", "a"),
            "bedf78ac1985df0a534ac33869b4bd41ef1efe51429e6b3cda623a0e5c84552f");
}

}  // namespace
}  // namespace tensorwire::access
