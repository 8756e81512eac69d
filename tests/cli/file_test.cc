// Reading and writing .npy, .npz and safetensors files.

#include <sys/stat.h>

#include <chrono>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include "client/cli/formats/npy.h"
#include "client/cli/formats/npz.h"
#include "client/cli/formats/safetensors.h"
#include "core/copy.h"
#include "tests/cli/helpers.h"

namespace tensorwire::cli {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

using Rows = std::vector<std::pair<std::string, std::string>>;

constexpr char kMatrix[] = "float32 [[0.0, 1.0, 2.0],\n [3.0, 4.0, 5.0]]";

// The values that the fixtures hold for each dtype.
Rows Samples() {
  return {{"bool", "[True, False]"},
          {"int8", "[-128, 127]"},
          {"int16", "[-32768, 32767]"},
          {"int32", "[-2147483648, 2147483647]"},
          {"int64", "[-9223372036854775808, 9223372036854775807]"},
          {"uint8", "[0, 255]"},
          {"uint16", "[0, 65535]"},
          {"uint32", "[0, 4294967295]"},
          {"uint64", "[0, 18446744073709551615]"},
          {"float16", "[0.1, -inf]"},
          {"bfloat16", "[0.1, -inf]"},
          {"float32", "[0.1, -inf]"},
          {"float64", "[0.1, -inf]"},
          {"complex64", "[0.1+2.0j, 3.0-4.0j]"},
          {"complex128", "[0.1+2.0j, 3.0-4.0j]"}};
}

std::string Npy(const std::string& dict, const std::string& data = "") {
  return std::string(kNpyMagic) + std::string{1, 0, static_cast<char>(dict.size()), 0} + dict +
         data;
}

std::string NpyOfShape(const std::string& shape, const std::string& data = "") {
  return Npy("{'descr': '<i2', 'fortran_order': False, 'shape': " + shape + "}", data);
}

std::string Safetensors(const std::string& table, const std::string& data) {
  return static_cast<char>(table.size()) + std::string(7, '\0') + table + data;
}

std::string Entry(const std::string& shape, const std::string& offsets) {
  return R"({"dtype":"I16","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

class Files : public FolderTest {
 protected:
  static absl::Status Save(const std::vector<std::string>& paths,
                           const std::vector<TensorView>& tensors) {
    std::vector<TensorType> types;
    types.reserve(tensors.size());
    for (const TensorView& tensor : tensors) types.push_back({tensor.dtype(), tensor.shape()});
    absl::StatusOr<OutputFiles> files = OutputFiles::Create(paths, types);
    if (!files.ok()) return files.status();
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const MutableTensorView& view = files->views()[i];
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(view.data()) % SizeOf(view.dtype()), 0);
      CopyElements(tensors[i], view);
    }
    const absl::Status sealed = files->Seal();
    return sealed.ok() ? files->Commit() : sealed;
  }

  const std::vector<std::int8_t> bytes_ = {1, 2, 3};
  const std::vector<double> doubles_ = {0.5};
};

TEST_F(Files, ReadsEveryDType) {
  for (const auto& [dtype, values] : Samples()) {
    const std::string expected = absl::StrFormat("%s %s", dtype, values);
    EXPECT_EQ(ShowFile(Fixture(dtype + ".npy"), DType::kBFloat16), expected);
    EXPECT_EQ(ShowFile(Fixture("several.npz:" + dtype), DType::kBFloat16), expected);
    if (dtype != "complex128") {
      EXPECT_EQ(ShowFile(Fixture("several.safetensors:" + dtype)), expected);
    }
  }
}

TEST_F(Files, ReadsEveryForm) {
  const Rows rows = {
      {"version1.npy", kMatrix},
      {"version2.npy", kMatrix},
      {"version3.npy", kMatrix},
      {"fortran.npy",
       "int16 [[[ 0,  1],\n  [ 2,  3],\n  [ 4,  5]],\n\n [[ 6,  7],\n  [ 8,  9],\n  [10, 11]]]"},
      {"big_endian_fortran.npy", "float64 [[0.0, 1.0, 2.0],\n [3.0, 4.0, 5.0]]"},
      {"big_endian_complex.npy", "complex64 [0.1+2.0j, 3.0-4.0j]"},
      {"big_endian_int16.npy", "int16 [-32768, 32767]"},
      {"zero_d.npy", "float64 2.5"},
      {"empty.npy", "float32 [[],\n\n []]"},
      {"archive.npz", kMatrix},
      {"archive.npz:x", kMatrix},
      {"compressed.npz:arr_0", kMatrix},
      {"zip64.npz:x", kMatrix},
      {"several.npz:größe/a:0", kMatrix},
      {"several.npz:zeros", "float64 [0.0, 0.0, 0.0, ..., 0.0, 0.0, 0.0]"},
      {"one.safetensors", kMatrix},
      {"one.safetensors:weight", kMatrix},
  };
  for (const auto& [name, expected] : rows) EXPECT_EQ(ShowFile(Fixture(name)), expected) << name;
  EXPECT_THAT(InputFile::Open(Fixture("fortran.npy"))->view().strides(), ElementsAre(1, 2, 6));
}

TEST_F(Files, WidensEveryFloat8Exactly) {
  for (const std::string kind : {"e4m3", "e5m2"}) {
    const std::string name = Fixture("float8.safetensors:" + kind);
    EXPECT_THAT(ShowFile(name), AllOf(StartsWith("float32 [ "), ShowFile(name + "_float32")));
  }
}

TEST_F(Files, ReadsBigEndianBFloat16) {
  const std::string file = Npy("{'descr': '>V2', 'fortran_order': False, 'shape': ()}", "\x3f\xc0");
  EXPECT_EQ(ShowFile(Write("a.npy", file), DType::kBFloat16), "bfloat16 1.5");
  EXPECT_THAT(ShowFile(Path("a.npy"), DType::kFloat16), HasSubstr("--dtype bfloat16"));
}

TEST_F(Files, ReadsUnalignedDataFromOtherWriters) {
  const std::string dict = R"({"shape":(1L,),"fortran_order":False,"descr":"=i2"})";
  const std::string table = R"({"a":)" + Entry("[1]", "[0,2]") + "}";
  for (const char* padding : {"", " "}) {
    EXPECT_EQ(ShowFile(Write("a.npy", Npy(dict + padding, "\1\2"))), "int16 [513]");
    EXPECT_EQ(ShowFile(Write("a.safetensors", Safetensors(table + padding, "\1\2"))),
              "int16 [513]");
  }
}

TEST_F(Files, TakesAnyName) {
  const std::string npy = ReadBytes(Fixture("version1.npy"));
  for (const char* name : {"A.NPY", "no extension", "12:30.npy", "x.safetensors:y"}) {
    EXPECT_EQ(ShowFile(Write(name, npy)), kMatrix) << name;
  }
  const std::string path = Write("12:30.SafeTensors", ReadBytes(Fixture("several.safetensors")));
  EXPECT_EQ(ShowFile(path + ":dense/kernel:0"), kMatrix);
}

TEST_F(Files, NamesTheFileAndTheCause) {
  const std::string npy = ReadBytes(Fixture("version1.npy"));
  const auto one = [](const std::string& entry) {
    return Safetensors("{\"a\":" + entry + "}", "12");
  };
  const std::string first = R"({"a":)" + Entry("[1]", "[0,2]") + R"(,"b":)";
  ASSERT_EQ(mkfifo(Path("pipe.npy").c_str(), 0600), 0);
  const Rows rows = {
      {Path("missing.npy"), "No such file"},
      {Path(""), "a directory"},
      {Path("pipe.npy"), "a pipe"},
      {Fixture("checkpoint.pt"), "a zip archive without .npy files"},
      {Fixture("empty.npz"), "no tensors"},
      {Fixture("zip64.npz"), "holds 2 tensors; add :KEY to its name, with one of 'first', 'x'"},
      {Fixture("bzip2.npz"), "zip method 12"},
      {Write("a.npz", ReadBytes(Fixture("archive.npz")).substr(0, 200)), "damaged or cut off"},
      {Fixture("bfloat16.npy"), "if they are bfloat16, add --dtype bfloat16"},
      {Fixture("raw_float8.npy"), "if they are 8-bit floats, save them as .safetensors"},
      {Fixture("objects.npy"), "pickled Python objects"},
      {Fixture("strings.npy"), "strings"},
      {Fixture("structured.npy"), "structured"},
      {Fixture("several.safetensors"), "holds 16 tensors; add :KEY to its name, with one of 'bf"},
      {Write("a.csv", "1,2\n3,4\n"), "CSV"},
      {Write("b.npy", ""), "empty"},
      {Write("c.npy", npy.substr(0, npy.size() - 1)), "cut off: float32 [2, 3] needs 24 bytes"},
      {Write("d.npy", npy + "\n"), "goes on after"},
      {Write("e.npy", npy + npy), "several arrays"},
      {Write("f.npy", "\x93NUMPY\4" + npy.substr(7)), "version 4.0"},
      {Write("g.npy", NpyOfShape("(4294967296, 4294967296)")), "overflows"},
      {Write("h.npy", NpyOfShape("(99999999999999999999,)")), "fits in 64 bits"},
      {Write("i.npy", NpyOfShape("(-1,)")), "negative"},
      {Write("j.npy", NpyOfShape("(1,1,1,1,1,1,1,1,1)", "12")), "9 dimensions"},
      {Write("k.npy", Npy("{'descr': '<i2'}")), "lacks"},
      {Write("a.safetensors", Safetensors("{", "")), "not valid JSON"},
      {Write("b.safetensors", Safetensors("{}", "")), "no tensors"},
      {Write("c.safetensors", one("3")), "tensor 'a': it has no 'dtype'"},
      {Write("d.safetensors", one(Entry("[-1]", "[0,2]"))), "'shape' is not"},
      {Write("e.safetensors", one(Entry("[1]", "[2,0]"))), "'data_offsets' is not"},
      {Write("f.safetensors", one(Entry("[2]", "[0,4]"))), "cut off"},
      {Write("g.safetensors", one(Entry("[0]", "[0,0]"))), "goes on after"},
      {Write("h.safetensors", one(Entry("[2]", "[0,2]"))),
       "needs 4 bytes, and its offsets cover 2"},
      {Write("i.safetensors", one(Entry("[4294967296,4294967296]", "[0,2]"))), "overflows"},
      {Write("j.safetensors", Safetensors(first + Entry("[1]", "[1,3]") + "}", "123")), "overlap"},
      {Write("k.safetensors", Safetensors(first + Entry("[1]", "[3,5]") + "}", "12345")), "a gap"},
  };
  for (const auto& [path, cause] : rows) {
    EXPECT_THAT(ShowFile(path), AllOf(StartsWith("error: " + path + ": "), HasSubstr(cause)));
  }
  EXPECT_THAT(ShowFile(Fixture("one.safetensors:w")), HasSubstr("'w'; the keys are 'weight'"));
  EXPECT_THAT(ShowFile(Fixture("archive.npz:w")), HasSubstr("'w'; the keys are 'x'"));
  EXPECT_THAT(ShowFile(Fixture("several.npz:objects")), HasSubstr("'objects': the array holds pi"));
  EXPECT_THAT(
      ShowFile(Write("l.safetensors", one(R"({"dtype":"F4","shape":[4],"data_offsets":[0,2]})"))),
      HasSubstr("'F4' is not supported"));
  EXPECT_THAT(ShowFile(Fixture("bool.npy:w")), HasSubstr("has no keys"));
}

// Whatever a reader accepts lies inside the file.
TEST_F(Files, SurvivesEveryCutAndEveryChangedByte) {
  for (const std::string name : {"version1.npy", "version2.npy", "one.safetensors"}) {
    const auto parse = [&name](std::span<const std::byte> file) {
      return name.ends_with(".npy") ? ParseNpy(file) : ParseSafetensors(file, std::nullopt);
    };
    const std::string text = ReadBytes(Fixture(name));
    const std::span whole = std::as_bytes(std::span(text));
    ASSERT_TRUE(parse(whole).ok()) << name;
    for (std::size_t at = 0; at < whole.size(); ++at) {
      const std::span start = whole.first(at);
      EXPECT_FALSE(parse(std::vector(start.begin(), start.end())).ok()) << name << " " << at;

      std::vector file(whole.begin(), whole.end());
      for (int value = 0; value < 256; ++value) {
        file[at] = static_cast<std::byte>(value);
        const absl::StatusOr<StoredTensor> stored = parse(file);
        if (!stored.ok()) continue;
        const TensorView& view = stored->view;
        ASSERT_GE(view.data(), file.data());
        ASSERT_EQ(view.data() + (view.size() * SizeOf(view.dtype())), file.data() + file.size());
      }
    }
  }
}

TEST_F(Files, ADamagedArchiveNeverGivesOtherValues) {
  for (const std::string name : {"archive.npz", "zip64.npz"}) {
    const std::string text = ReadBytes(Fixture(name));
    const std::span whole = std::as_bytes(std::span(text));
    for (std::size_t at = 0; at < whole.size(); ++at) {
      EXPECT_FALSE(ReadNpz(whole.first(at), "x").ok()) << name << " " << at;
      for (int bit = 0; bit < 8; ++bit) {
        std::vector file(whole.begin(), whole.end());
        file[at] ^= std::byte{1} << bit;
        const absl::StatusOr<NpzMember> member = ReadNpz(file, "x");
        if (member.ok()) {
          ASSERT_EQ(Show(member->stored.view), kMatrix) << name << " " << at;
        } else {
          ASSERT_TRUE(absl::IsInvalidArgument(member.status())) << at << " " << member.status();
        }
      }
    }
  }
}

TEST_F(Files, RefusesAFalseSizeBeforeTakingMemory) {
  const auto claiming = [this](const std::string& name, std::uint32_t size) {
    constexpr std::size_t kSizeInDirectoryEntry = 24;
    std::string file = ReadBytes(Fixture(name));
    std::memcpy(&file[file.rfind("PK\1\2") + kSizeInDirectoryEntry], &size, sizeof size);
    return ShowFile(Write(name, file));
  };
  EXPECT_THAT(claiming("archive.npz", 153), HasSubstr("claims 153 bytes from only 152"));
  EXPECT_THAT(claiming("compressed.npz", 4'000'000'000), HasSubstr("claims 4000000000 bytes"));
  EXPECT_THAT(claiming("compressed.npz", 153), HasSubstr("shorter than its stated size"));

  const std::string start = NpyOfShape("(1,)", "12");
  EXPECT_THAT(Show(CheckNpyHeader(std::as_bytes(std::span(start)), 1_GiB, std::nullopt)),
              HasSubstr("goes on after"));
}

TEST_F(Files, NoticesAnInputThatIsWrittenWhileOpen) {
  const std::string npy = ReadBytes(Fixture("version1.npy"));
  const std::string path = Write("a.npy", npy);
  fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(1));
  const InputFile file = InputFile::Open(path).value();
  EXPECT_TRUE(file.CheckUnchanged().ok());
  Write("a.npy", npy);
  EXPECT_THAT(Show(file.CheckUnchanged()), HasSubstr("a.npy: the file changed"));

  const InputFile replaced = InputFile::Open(path).value();
  fs::rename(Write("b.npy", "other"), path);
  EXPECT_TRUE(replaced.CheckUnchanged().ok());
  EXPECT_EQ(Show(replaced.view()), kMatrix);
}

TEST_F(Files, AnInputThatIsCutShortEndsTheProcessWithAMessage) {
  const InputFile file = InputFile::Open(Write("a.npy", NpyOfShape("(1,)", "12"))).value();
  fs::resize_file(Path("a.npy"), 0);
  const auto use = [&file] {
    ExitWhenAMappedFileShrinks();
    Show(file.view());
  };
  EXPECT_EXIT(use(), ::testing::ExitedWithCode(1), "cut short");
}

TEST_F(Files, SaysWhichOutputsAFailedCommitHasReplaced) {
  const std::vector<TensorType> types(2, {DType::kInt8, {0}});
  OutputFiles files = OutputFiles::Create({Path("a.npy"), Path("b.npy")}, types).value();
  ASSERT_TRUE(files.Seal().ok());
  fs::create_directory(Path("b.npy"));
  EXPECT_THAT(Show(files.Commit()),
              AllOf(HasSubstr("b.npy: cannot write"), HasSubstr("a.npy has its new contents")));
}

TEST_F(Files, WritesTheBytesThatNumPyWrites) {
  std::vector<std::string> names = {"version1.npy", "zero_d.npy", "empty.npy"};
  for (const auto& [dtype, values] : Samples()) {
    if (dtype != "bfloat16") names.push_back(dtype + ".npy");
  }
  for (const std::string& name : names) {
    ASSERT_TRUE(Save({Path(name)}, {InputFile::Open(Fixture(name))->view()}).ok());
    EXPECT_EQ(ReadBytes(Path(name)), ReadBytes(Fixture(name))) << name;
  }
}

TEST_F(Files, WritesSeveralResults) {
  ASSERT_TRUE(Save({Path("both.safetensors")}, {bytes_, doubles_}).ok());
  EXPECT_EQ(ShowFile(Path("both.safetensors:result0")), "int8 [1, 2, 3]");
  EXPECT_EQ(ShowFile(Path("both.safetensors:result1")), "float64 [0.5]");

  ASSERT_TRUE(Save({Path("a.NPY"), Path("b.safetensors")}, {bytes_, doubles_}).ok());
  EXPECT_EQ(ShowFile(Path("a.NPY")), "int8 [1, 2, 3]");
  EXPECT_EQ(ShowFile(Path("b.safetensors:result")), "float64 [0.5]");
}

TEST_F(Files, RefusesWhatCannotBeWritten) {
  const std::vector<BFloat16> brain(1);
  const std::vector<Complex32> complex(1);
  fs::create_directory(Path("folder.npy"));
  fs::create_symlink("loop.npy", Path("loop.npy"));
  const auto refusal = [this](const std::string& name, const std::vector<TensorView>& tensors) {
    return Show(Save({Path(name)}, tensors));
  };
  EXPECT_THAT(refusal("a.npy", {brain}), HasSubstr("no bfloat16; write a .safetensors file"));
  EXPECT_THAT(refusal("a.npy", {complex}), HasSubstr("--out-dtype complex64"));
  EXPECT_THAT(refusal("a.safetensors", {complex}), HasSubstr("--out-dtype complex64"));
  EXPECT_THAT(refusal("a.npy", {bytes_, bytes_}), HasSubstr("has 2 results"));
  EXPECT_THAT(refusal("folder.npy", {bytes_}), HasSubstr("a directory"));
  EXPECT_THAT(refusal("loop.npy", {bytes_}), HasSubstr("symbolic links"));
  EXPECT_THAT(refusal("nowhere/a.npy", {bytes_}), HasSubstr("No such file"));
  EXPECT_THAT(Show(Save({Path("a.npy"), Path("b.npy")}, {bytes_})), HasSubstr("2 output files"));
  EXPECT_THAT(Show(Save({Path("a.npy"), Path("b.npy")}, {bytes_, brain})), HasSubstr("b.npy: "));
  EXPECT_THAT(Listing(), ElementsAre("folder.npy", "loop.npy"));
}

TEST_F(Files, ChangeNothingWithoutACommit) {
  const std::string path = Write("old.npy", "old");
  {
    const std::unique_ptr<PendingFile> file = PendingFile::Create(path, 3).value();
    std::memcpy(file->bytes().data(), "new", 3);
    ASSERT_TRUE(file->Seal().ok());
  }
  EXPECT_EQ(ReadBytes(path), "old");
  EXPECT_THAT(Listing(), ElementsAre("old.npy"));
}

TEST_F(Files, KeepPermissionsAndLinks) {
  constexpr auto kMode = static_cast<fs::perms>(0640);
  fs::permissions(Write("old.npy", "old"), kMode);
  fs::create_symlink("old.npy", Path("link.npy"));
  fs::create_symlink("new.npy", Path("dangling.npy"));
  ASSERT_TRUE(Save({Path("link.npy"), Path("dangling.npy")}, {bytes_, doubles_}).ok());

  EXPECT_EQ(ShowFile(Path("old.npy")), "int8 [1, 2, 3]");
  EXPECT_EQ(ShowFile(Path("new.npy")), "float64 [0.5]");
  EXPECT_EQ(fs::status(Path("old.npy")).permissions(), kMode);
  EXPECT_TRUE(fs::is_symlink(Path("link.npy")));
  EXPECT_THAT(Listing(), ElementsAre("dangling.npy", "link.npy", "new.npy", "old.npy"));
}

}  // namespace
}  // namespace tensorwire::cli
