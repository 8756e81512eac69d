#include "kernels/cuda/disk_cache.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <thread>

#include <gmock/gmock.h>

#include "core/memory.h"
#include "kernels/cuda/compiler.h"
#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace tensorwire::testing {
namespace {

namespace fs = std::filesystem;
using cuda::DiskCache;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Key(int i) {
  return cuda::DigestOf(std::array<std::string_view, 1>{std::to_string(i)});
}

// With its checksum, it takes 16 KiB of the disk.
std::vector<char> Code(int i) { return std::vector<char>(15_KiB, static_cast<char>(i)); }

class DiskCacheTest : public ::testing::Test {
 protected:
  DiskCache::Options Options() {
    return {folder, limit, [this](std::string_view fault) { faults.emplace_back(fault); }};
  }

  fs::path FileOf(int i) const { return folder / (Key(i) + ".kernel"); }

  std::size_t BytesInFolder() const {
    std::size_t bytes = 0;
    for (const auto& entry : fs::directory_iterator(folder)) bytes += entry.file_size();
    return bytes;
  }

  void LetAnHourPass() const {
    for (const auto& entry : fs::directory_iterator(folder)) {
      fs::last_write_time(entry, entry.last_write_time() - std::chrono::hours(1));
    }
  }

  TempDirectory root;
  fs::path folder = root.path() / "caches/kernels";
  std::size_t limit = 1_MiB;
  std::vector<std::string> faults;
};

TEST(DigestOf, IsSha256AndKeepsPartsApart) {
  using Parts = std::array<std::string_view, 2>;
  // From `printf 2:ab1:c | sha256sum`.
  EXPECT_EQ(cuda::DigestOf(Parts{"ab", "c"}),
            "430fb1b4ac43316eca81fab27a1930ab8eff8fef6a1dc7903dce44bbc2790dc5");
  EXPECT_NE(cuda::DigestOf(Parts{"ab", "c"}), cuda::DigestOf(Parts{"a", "bc"}));
}

TEST_F(DiskCacheTest, KeepsCodePrivatelyForTheNextProcess) {
  DiskCache(Options()).Store(Key(1), Code(1));
  const DiskCache next(Options());
  EXPECT_EQ(next.Find(Key(1)), Code(1));
  EXPECT_FALSE(next.Find(Key(2)));
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(FileOf(1)).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_THAT(faults, ElementsAre());
}

TEST_F(DiskCacheTest, AFileThatIsDamagedOrOpenToOthersIsAMissAndIsReplaced) {
  DiskCache cache(Options());
  const fs::path file = FileOf(1);
  const std::vector<std::function<void()>> harms = {
      [&] { fs::resize_file(file, 0); },
      [&] { fs::resize_file(file, 100); },
      [&] { fs::resize_file(file, fs::file_size(file) - 1); },
      [&] { fs::resize_file(file, fs::file_size(file) + 1); },
      [&] { fs::resize_file(file, 64_GiB); },
      [&] { std::fstream(file).seekp(5000).put('x'); },
      [&] { fs::permissions(file, fs::perms::group_write, fs::perm_options::add); },
      [&] {
        cache.Store(Key(2), Code(2));
        fs::rename(FileOf(2), file);
      },
      [&] {
        fs::rename(file, root.path() / "moved");
        fs::create_symlink(root.path() / "moved", file);
      },
      [&] {
        fs::remove(file);
        ASSERT_EQ(mkfifo(file.c_str(), 0600), 0);
      },
      [&] { fs::remove_all(folder); }};
  cache.Store(Key(1), Code(1));
  for (std::size_t i = 0; i < harms.size(); ++i) {
    harms[i]();
    EXPECT_FALSE(cache.Find(Key(1))) << i;
    cache.Store(Key(1), Code(1));
    EXPECT_EQ(cache.Find(Key(1)), Code(1)) << i;
  }
  EXPECT_THAT(faults, ElementsAre());
}

TEST_F(DiskCacheTest, AFolderThatOthersCanWriteIsNeitherReadNorWritten) {
  DiskCache cache(Options());
  cache.Store(Key(1), Code(1));
  for (const fs::perms open : {fs::perms::group_write, fs::perms::others_write}) {
    fs::permissions(folder, fs::perms::owner_all | open);
    EXPECT_FALSE(cache.Find(Key(1)));
    cache.Store(Key(2), Code(2));
    EXPECT_FALSE(fs::exists(FileOf(2)));
  }
  EXPECT_THAT(faults, ElementsAre(HasSubstr(folder.string() + ": it is not this user's alone")));
  fs::permissions(folder, static_cast<fs::perms>(0755));  // As mkdir leaves one.
  EXPECT_EQ(cache.Find(Key(1)), Code(1));
}

TEST_F(DiskCacheTest, AnotherUsersFolderOrFileIsNotRead) {
  DiskCache cache(Options());
  cache.Store(Key(1), Code(1));
  for (const fs::path& path : {folder, FileOf(1)}) {
    if (chown(path.c_str(), geteuid() + 1, -1) != 0) GTEST_SKIP() << "needs root";
    EXPECT_FALSE(cache.Find(Key(1))) << path;
    ASSERT_EQ(chown(path.c_str(), geteuid(), -1), 0);
    EXPECT_EQ(cache.Find(Key(1)), Code(1)) << path;
  }
}

TEST_F(DiskCacheTest, StaysWithinItsLimitByDroppingTheLeastRecentlyUsed) {
  limit = 512_KiB;
  DiskCache cache(Options());
  cache.Store(Key(0), Code(0));
  const fs::path abandoned = FileOf(999) += ".12345";
  std::ofstream(abandoned) << "a draft";
  std::ofstream(folder / "notes.kernel") << "the user's own";
  for (int i = 1; i <= 80; ++i) {
    LetAnHourPass();
    ASSERT_EQ(cache.Find(Key(0)), Code(0));
    cache.Store(Key(i), Code(i));
    ASSERT_LE(BytesInFolder(), limit);
  }
  for (int i = 1; i <= 49; ++i) EXPECT_FALSE(cache.Find(Key(i))) << i;
  for (int i = 52; i <= 80; ++i) EXPECT_EQ(cache.Find(Key(i)), Code(i)) << i;
  EXPECT_FALSE(fs::exists(abandoned));
  EXPECT_TRUE(fs::exists(folder / "notes.kernel"));

  cache.Store(Key(81), std::vector<char>(limit));
  EXPECT_THAT(faults, ElementsAre(HasSubstr("the limit is 512")));
  EXPECT_EQ(cache.Find(Key(80)), Code(80));
}

TEST_F(DiskCacheTest, ServersShareAFolder) {
  constexpr int kServers = 4;
  limit = 256_KiB;
  std::atomic<int> hits = 0;
  const auto serve = [&] {
    DiskCache cache(Options());
    for (int i = 0; i < 200; ++i) {
      cache.Store(Key(i % 40), Code(i % 40));
      if (const auto found = cache.Find(Key(i % 40))) {
        EXPECT_EQ(*found, Code(i % 40));
        ++hits;
      }
    }
  };
  {
    std::array<std::jthread, kServers> servers;
    for (std::jthread& server : servers) server = std::jthread(serve);
  }
  EXPECT_GT(hits, 0);
  EXPECT_LE(BytesInFolder(), limit + (kServers - 1) * limit / 16);
  EXPECT_THAT(faults, ElementsAre());
}

TEST_F(DiskCacheTest, AFullDiskLeavesNoPartOfAFileAndIsReportedOnce) {
  DiskCache cache(Options());
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit full{1000, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &full), 0);
  for (const int i : {1, 2}) cache.Store(Key(i), Code(i));
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);
  EXPECT_TRUE(fs::is_empty(folder));
  EXPECT_THAT(faults, ElementsAre(HasSubstr("File too large")));
  cache.Store(Key(1), Code(1));
  EXPECT_EQ(cache.Find(Key(1)), Code(1));
}

TEST_F(DiskCacheTest, AFolderThatCannotBeMadeIsReportedOnce) {
  std::ofstream(root.path() / "caches") << "not a folder";
  DiskCache cache(Options());
  for (const int i : {1, 2}) cache.Store(Key(i), Code(i));
  EXPECT_FALSE(cache.Find(Key(1)));
  EXPECT_THAT(faults, ElementsAre(HasSubstr(folder.string() + ": Not a directory")));
}

TEST_F(DiskCacheTest, TheDefaultFolderFollowsXdgAndNeedsAHome) {
  folder.clear();
  const auto store = [&] { DiskCache(Options()).Store(Key(1), Code(1)); };
  setenv("HOME", root.path().c_str(), 1);
  setenv("XDG_CACHE_HOME", (root.path() / "xdg").c_str(), 1);
  store();
  EXPECT_TRUE(fs::exists(root.path() / "xdg/tensorwire/kernels" / FileOf(1)));
  unsetenv("XDG_CACHE_HOME");
  store();
  EXPECT_TRUE(fs::exists(root.path() / ".cache/tensorwire/kernels" / FileOf(1)));
  unsetenv("HOME");
  store();
  EXPECT_THAT(faults, ElementsAre(HasSubstr("no home")));
}

#ifdef TENSORWIRE_HAS_CUDA

TEST(Compiler, KnowsItsPatchLevel) {
  TW_ASSERT_OK_AND_ASSIGN(const cuda::Compiler compiler, cuda::Compiler::Load());
  TW_ASSERT_OK_AND_ASSIGN(const std::string version, compiler.Version());
  EXPECT_THAT(version, ::testing::ContainsRegex(R"(V[0-9]+\.[0-9]+\.[0-9]+)"));
}

TEST_F(DiskCacheTest, ARestartedCompilerCompilesOnlyWhatIsNewOrDamaged) {
  TW_ASSERT_OK_AND_ASSIGN(const cuda::Compiler nvrtc, cuda::Compiler::Load());
  const auto restart = [&] { return cuda::CachingCompiler::Create(nvrtc, Options()).value(); };
  const std::string source = R"(extern "C" __global__ void Set(int* x) { *x = 1; })";
  const auto first = restart().Compile(source, {90}).value();
  EXPECT_FALSE(first.is_from_disk);
  const fs::path file = *fs::directory_iterator(folder);

  const cuda::CachingCompiler compiler = restart();
  const auto again = compiler.Compile(source, {90}).value();
  EXPECT_TRUE(again.is_from_disk);
  EXPECT_EQ(again.bytes, first.bytes);
  EXPECT_FALSE(compiler.Compile(source + " ", {90}).value().is_from_disk);
  EXPECT_FALSE(compiler.Compile(source, {80}).value().is_from_disk);
  EXPECT_FALSE(compiler.Compile(source, {90, true}).value().is_from_disk);
  for (int i = 0; i < 2; ++i) EXPECT_FALSE(compiler.Compile("not C++", {90}).ok());

  fs::resize_file(file, fs::file_size(file) / 2);
  EXPECT_FALSE(compiler.Compile(source, {90}).value().is_from_disk);
  EXPECT_TRUE(compiler.Compile(source, {90}).value().is_from_disk);

  const auto uncached = cuda::CachingCompiler::Create(nvrtc, std::nullopt).value();
  EXPECT_FALSE(uncached.Compile(source, {90}).value().is_from_disk);
}

#endif

}  // namespace
}  // namespace tensorwire::testing
