// Lists, printed tensors, times and the progress line.

#include <chrono>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include <gmock/gmock.h>

#include "client/cli/commands/progress_bar.h"
#include "client/cli/common/duration.h"
#include "client/cli/common/printable.h"
#include "client/cli/formats/element_text.h"
#include "client/cli/formats/literal.h"
#include "core/memory.h"
#include "tests/cli/helpers.h"

namespace tensorwire::cli {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

struct Case {
  std::string text;
  std::string expected;
  std::optional<DType> dtype = {};
};

std::string ShowList(const Case& row) {
  const absl::StatusOr<Literal> literal = ParseLiteral(row.text, row.dtype);
  return literal.ok() ? Show(std::get<Tensor>(*literal)) : Show(literal.status());
}

TEST(Literal, NumbersHaveNoDType) {
  const auto number = [](const char* text) { return std::get<Number>(ParseLiteral(text).value()); };
  EXPECT_EQ(number("9007199254740993"), Number(std::int64_t{9007199254740993}));
  EXPECT_EQ(number("9223372036854775807"), Number(std::int64_t{9223372036854775807}));
  EXPECT_EQ(number("9223372036854775808"), Number(std::uint64_t{1} << 63));
  EXPECT_EQ(number("18446744073709551615"), Number(~std::uint64_t{0}));
  EXPECT_EQ(number(" +3 "), Number(std::int64_t{3}));
  EXPECT_EQ(number("3."), Number(3.0));
  EXPECT_EQ(number("-1E-3"), Number(-0.001));
  EXPECT_EQ(number("True"), Number(true));
  EXPECT_EQ(number("np.False_"), Number(false));
  EXPECT_EQ(number("\ufeff\u22121_000\r\n"), Number(std::int64_t{-1000}));
}

TEST(Literal, ReadsListsAsPeopleTypeThem) {
  const std::vector<Case> cases = {
      {"[1,2,3]", "int64 [1, 2, 3]"},
      {" [ +1 , -2 , ] ", "int64 [1, -2]"},
      {"[.5, 1e-3, 2., -0.0, 1E+20]", "float64 [0.5, 0.001, 2.0, -0.0, 1e+20]"},
      {"[-inf, NaN, Infinity]", "float64 [-inf, nan, inf]"},
      {"[True, false]", "bool [True, False]"},
      {"[True, 2]", "int64 [1, 2]"},
      {"[1, 18446744073709551615]", "uint64 [1, 18446744073709551615]"},
      {"[]", "float64 []"},
      {"[[], []]", "float64 [[],\n []]"},
      {"((1, 2), (3, 4))", "int64 [[1, 2],\n [3, 4]]"},
      {"(1,)", "int64 [1]"},
      {"[[ 1.  -2.5]\r\n [ 3.   4. ]]", "float64 [[ 1.0, -2.5],\n [ 3.0,  4.0]]"},
      {"[\u22121,\u00a02]", "int64 [-1, 2]"},
      {"[3+4j, (1e-1-2J), -5j, 6]", "complex128 [3.0+4.0j, 0.1-2.0j, 0.0-5.0j, 6.0+0.0j]"},
      {"[ 1. +2.j  -3.5-4.5j nan+infj]", "complex128 [1.0+2.0j, -3.5-4.5j, nan+infj]"},
      {"3 + 4j", "complex128 3.0+4.0j"},
      {"[-128, 1e2, 7.0]", "int8 [-128, 100, 7]", DType::kInt8},
      {"[0, 1]", "bool [False, True]", DType::kBool},
      {"[65519, 1e-30, 6e-8]", "float16 [65500.0, 0.0, 6e-08]", DType::kFloat16},
      {"[3.14159]", "bfloat16 [3.14]", DType::kBFloat16},
  };
  for (const Case& row : cases) EXPECT_EQ(ShowList(row), row.expected) << row.text;
}

TEST(Literal, ReadsPastedCharacters) {
  for (const char* text :
       {"\ufeff[-1, 200]", "\xff\xfe[-1, 200]\r\n", "[\u20131,\u202f200]", "[\u200e-1\u200b, 200]",
        "\uff3b\uff0d1\uff0c200\uff3d", "[\u00a0-1\u00a0\u00a0200]", "[-1\u3000200]"}) {
    EXPECT_EQ(ShowList({text}), "int64 [-1, 200]") << text;
  }
  EXPECT_EQ(ShowList({"[0.5\u00a0200 \u2212\u221e]"}), "float64 [0.5, 200.0, -inf]");
}

TEST(Literal, ReadsWhatNumPyAndPyTorchPrint) {
  const std::vector<Case> cases = {
      {"[np.float64(1.5), np.float64(2.0)]", "float64 [1.5, 2.0]"},
      {"(np.float32(0.1), np.float32(-inf))", "float32 [0.1, -inf]"},
      {"[np.True_, np.False_]", "bool [True, False]"},
      {"[np.uint8(3)]", "uint8 [3]"},
      {"[np.complex64(1+2j), np.complex64(nan-0j)]", "complex64 [1.0+2.0j, nan-0.0j]"},
      {"np.float16(0.1)", "float16 0.1"},
      {"[np.nan, -np.inf]", "float64 [nan, -inf]"},
      {"[np.float32(0.1), 0.1]", "float64 [0.10000000149011612, 0.1]"},
      {"[np.int8(1), np.float64(2)]", "float64 [1.0, 2.0]"},
      {"[np.float32(0.1)]", "float64 [0.10000000149011612]", DType::kFloat64},
      {"array([1., 2.], dtype=float32)", "int8 [1, 2]", DType::kInt8},
      {"array([1., 2.], dtype=float32)", "float32 [1.0, 2.0]"},
      {"array([[ True],\n       [False]])", "bool [[ True],\n [False]]"},
      {"array([1, 2],\n      dtype='>i2')", "int16 [1, 2]"},
      {"array([1, 2], dtype=dtype(bfloat16))", "bfloat16 [1.0, 2.0]"},
      {"array([1. +2.j, 3.+40.j])", "complex128 [1.0+2.0j, 3.0+40.0j]"},
      {"array(1.5)", "float64 1.5"},
      {"array([], dtype=int32)", "int32 []"},
      {"array([], shape=(2, 0), dtype=float64)", "float64 [[],\n []]"},
      {"np.array([1, 2], dtype=float)", "float64 [1.0, 2.0]"},
      {"[array([1], dtype=int8), array([2], dtype=int8)]", "int8 [[1],\n [2]]"},
      {"tensor([0.1000, 2.0000])", "float32 [0.1, 2.0]"},
      {"tensor([1, 2], device='cuda:0')", "int64 [1, 2]"},
      {"tensor([1.+2.j])", "complex64 [1.0+2.0j]"},
      {"tensor([1.], dtype=torch.float16, grad_fn=<MulBackward0>)", "float16 [1.0]"},
      {"tensor([], size=(2, 0))", "float32 [[],\n []]"},
      {"[tensor(1.), tensor(2.)]", "float32 [1.0, 2.0]"},
      {"Parameter containing:\ntensor([1.], requires_grad=True)", "float32 [1.0]"},
      {"Array([1., 2.], dtype=float32, weak_type=True)", "float32 [1.0, 2.0]"},
      {"array([[[[[[[[np.complex64((1j))]]]]]]]])", "complex64 [[[[[[[[0.0+1.0j]]]]]]]]"},
  };
  for (const Case& row : cases) EXPECT_EQ(ShowList(row), row.expected) << row.text;
}

TEST(Literal, NamesAnAmbiguity) {
  const std::vector<Case> cases = {
      {"[1,000, 2,000]", "'1,000' is ambiguous: it could be 2 items, or one number with a thous"},
      {"[1,500, 2,500]", "a thousands separator or a decimal comma"},
      {"[999, 1,500]", "'1,500'"},
      {"[1,500,\n2,500]", "'1,500'"},
      {"[[1, 2], [-1,234,567.5, 3]]", "'-1,234,567.5'"},
      {"[12,34,567, 1]", "'12,34,567'"},
      {"[1,000]", "thousands separator"},
      {"[1,050.5,2]", "'1,050.5'"},
      {"[1 000 2 000]", "'1 000'"},
      {"[1 500, 2 500]", "thousands separator"},
      {"[1\u202f500 2\u202f500]", "'1 500'"},
      {"[1\u00a0500]", "thousands separator"},
      {"[0,5, 1,5]", "'0,5' is ambiguous: it could be 2 items, or one number with a decimal comma"},
      {"[3,05]", "decimal comma"},
      {"[1,5e-3, 2]", "decimal comma"},
      {"[1.234,5, 2]", "decimal comma"},
      {"array([1,5, 2,5])", "decimal comma"},
      {"[010, 020]", "octal"},
      {"-007", "leading zero"},
      {"np.int8(010)", "leading zero"},
  };
  for (const Case& row : cases) {
    EXPECT_THAT(ShowList(row), AllOf(HasSubstr("is ambiguous"), HasSubstr(row.expected)))
        << row.text;
  }
}

TEST(Literal, KeepsListsThatHaveOneReading) {
  const std::vector<Case> cases = {
      {"[100,200]", "int64 [100, 200]"},
      {"[1,0,0]", "int64 [1, 0, 0]"},
      {"[100 200]", "int64 [100, 200]"},
      {"[1,2,3,\n4,5]", "int64 [1, 2, 3, 4, 5]"},
      {"[[1,2], [3,4]]", "int64 [[1, 2],\n [3, 4]]"},
      {"[1,-2, 3]", "int64 [1, -2, 3]"},
      {"[0.5,1.5, 2]", "float64 [0.5, 1.5, 2.0]"},
      {"[0.125,2, 1e-05]", "float64 [0.125, 2.0, 1e-05]"},
      {"[01.5 02.5]", "float64 [1.5, 2.5]"},
  };
  for (const Case& row : cases) EXPECT_EQ(ShowList(row), row.expected) << row.text;
}

TEST(Literal, NamesWhatIsWrong) {
  const std::vector<Case> cases = {
      {"", "missing"},
      {"[[1, 2], [3]]", "ragged: item 2 has shape [1], and those before it [2]"},
      {"[1, [2]]", "ragged"},
      {"[1,", "no closing ']'"},
      {"[1,,2]", "expected a number at ',2]'"},
      {"[1)", "expected a number at ')'"},
      {"[1] 2", "'2' follows"},
      {"1,5", "one pair of brackets"},
      {"[1,5 2,5]", "some items with commas and others with spaces"},
      {"[1;2]", "separate items with ','"},
      {"[1 -2j]", "one number or two"},
      {"[1, ..., 9]", "summary"},
      {"array([   0,    1, ..., 1999], shape=(2000,))", "summary"},
      {"[1, 2, 3\u2026", "summary"},
      {"[1.000.000]", "leave out thousands separators"},
      {"[1'000]", "leave out thousands separators"},
      {"[1_]", "'1_' is not a number"},
      {"array([1, 2], shape=(3,))", "has shape [2], and says that it has [3]"},
      {"array([], shape=(0, -1))", "negative"},
      {"array([1, None], dtype=object)", "'None' is not a number"},
      {"array([1.], dtype=float128)", "'float128' is not supported"},
      {"array([1], ndmin=2)", "'ndmin=2' is not understood"},
      {"array([1] 2)", "expected ',' or ')' at '2'"},
      {"array([1],", "no closing ')'"},
      {"np.float64(1,5)", "'5' follows"},
      {"np.uint8(300)", "does not fit in uint8"},
      {"masked_array(data=[1, --])", "'masked_array' is not array"},
      {"[0x10]", "'0x10' is not a number"},
      {"[1e]", "'1e' is not a number"},
      {"[+-1]", "'+-1' is not a number"},
      {"[1+j]", "'1+j' is not a number"},
      {"[[[[[[[[[1]]]]]]]]]", "the limit is 8"},
      {std::string(100000, '('), "the limit is 8"},
      {"-9223372036854775809", "does not fit in int64"},
      {"18446744073709551616", "does not fit in uint64"},
      {"[-1, 9223372036854775808]", "'-1' does not fit in uint64"},
      {"1e999", "too large for float64"},
      {"[128]", "'128' does not fit in int8, which holds -128 to 127", DType::kInt8},
      {"[2]", "does not fit in bool", DType::kBool},
      {"[inf]", "does not fit in int32", DType::kInt32},
      {"[nan]", "not exactly an integer", DType::kInt32},
      {"[1.00000000000000000001]", "not exactly an integer", DType::kInt32},
      {"[65520]", "too large for float16", DType::kFloat16},
      {"[1e39j]", "too large for float32", DType::kComplex64},
      {"[1+2j]", "imaginary", DType::kFloat32},
  };
  for (const Case& row : cases) EXPECT_THAT(ShowList(row), HasSubstr(row.expected)) << row.text;
}

std::uint64_t BitsOf(const std::string& text, DType dtype) {
  std::uint64_t bits = 0;
  EXPECT_TRUE(
      StoreElement(ReadNumeral(text).value(), dtype, reinterpret_cast<std::byte*>(&bits)).ok());
  return bits;
}

// Each value is a tie, or so near one that it would become one by way of a double.
TEST(Element, RoundsOnce) {
  EXPECT_EQ(BitsOf("2049", DType::kFloat16), 0x6800);
  EXPECT_EQ(BitsOf("2049.00000000000000000001", DType::kFloat16), 0x6801);
  EXPECT_EQ(BitsOf("-2050.99999999999999999999", DType::kFloat16), 0xe801);
  EXPECT_EQ(BitsOf("2051", DType::kFloat16), 0x6802);
  EXPECT_EQ(BitsOf("2.98023223876953125e-8", DType::kFloat16), 0);
  EXPECT_EQ(BitsOf("2.98023223876953125000001e-8", DType::kFloat16), 1);
  EXPECT_EQ(BitsOf("257.00000000000000000001", DType::kBFloat16), 0x4381);
  EXPECT_EQ(BitsOf("16777217.00000000000000000001", DType::kFloat32), 0x4b800001);
}

TEST(Element, EveryHalfComesBackFromItsText) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const std::uint32_t infinity = dtype == DType::kFloat16 ? 0x7c00 : 0x7f80;
    for (std::uint32_t bits = 0; bits <= 0xffff; ++bits) {
      const std::string text = FormatElement(dtype, reinterpret_cast<const std::byte*>(&bits));
      if ((bits & 0x7fff) > infinity) {
        ASSERT_EQ(text, "nan");
      } else {
        ASSERT_EQ(BitsOf(text, dtype), bits) << dtype << " " << text;
      }
    }
  }
}

TEST(Element, HasTheFewestDigits) {
  const std::vector<float> floats = {0.1F, 1.0F / 3, 16777216, 1e-45F, 3.4028235e38F};
  EXPECT_EQ(FormatTensor(floats), "[0.1, 0.33333334, 16777216.0, 1e-45, 3.4028235e+38]");
  // 2^-6 is 0.015625. Of its two neighbours with four digits, only the upper rounds back to it.
  const std::vector<Float16> halves = {{0x2e66}, {0x2400}};
  EXPECT_EQ(FormatTensor(halves), "[0.1, 0.01563]");
}

TEST(Print, ReadsBackInEveryDType) {
  std::mt19937 random(1);
  for (const DType dtype : AllDTypes()) {
    Tensor tensor = Tensor::Allocate(dtype, {2, 3, 20}).value();
    // Without this bit no exponent is all ones, so there is no NaN with a payload to lose.
    const unsigned mask = dtype == DType::kBool ? 1 : 0xef;
    for (std::byte& byte : tensor.bytes()) byte = static_cast<std::byte>(random() & mask);

    const Tensor back = std::get<Tensor>(ParseLiteral(FormatTensor(tensor), dtype).value());
    ASSERT_EQ(back.shape(), tensor.shape()) << dtype;
    EXPECT_TRUE(std::ranges::equal(back.bytes(), tensor.bytes())) << dtype;
  }
}

TEST(Print, LaysOutLikeNumPy) {
  std::vector<std::int32_t> counts(1001);
  std::iota(counts.begin(), counts.end(), 0);
  EXPECT_EQ(FormatTensor(TensorView(&counts[7], {})), "7");
  EXPECT_EQ(FormatTensor(TensorView(&counts[4], {2, 2, 2})),
            "[[[ 4,  5],\n  [ 6,  7]],\n\n [[ 8,  9],\n  [10, 11]]]");
  EXPECT_THAT(FormatTensor(TensorView(counts.data(), {24})), EndsWith(" 19,\n 20, 21, 22, 23]"));
  EXPECT_THAT(FormatTensor(TensorView(counts.data(), {1000})), Not(HasSubstr("...")));
  EXPECT_EQ(FormatTensor(counts), "[0, 1, 2, ..., 998, 999, 1000]");
  EXPECT_EQ(FormatTensor(TensorView(counts.data(), {1LL << 40, 0})),
            "[[],\n [],\n [],\n ...,\n [],\n [],\n []]");
}

TEST(Duration, IsSecondsOrHasAUnit) {
  EXPECT_EQ(ParseDuration("2.5").value(), 2500ms);
  EXPECT_EQ(ParseDuration("500ms").value(), 500ms);
  EXPECT_EQ(ParseDuration("1m 30s").value(), 90s);
  EXPECT_EQ(ParseDuration("1.5d").value(), 36h);
  EXPECT_EQ(ParseDuration("2d 3h").value(), 51h);
  EXPECT_EQ(FormatDuration(51h + 500ms), "2d3h0.5s");
  EXPECT_EQ(ParseDuration("1e30").value(), ParseDuration("inf").value());
  for (const char* text : {"", "0", "-1", "-1s", "nan", "5 parsecs", "1,5"}) {
    EXPECT_FALSE(ParseDuration(text).ok()) << text;
  }
}

TEST(ProgressLine, FitsTheTerminal) {
  const Progress half{.done_bytes = 2_GiB, .total_bytes = 4_GiB};
  EXPECT_EQ(FormatProgress(half, 2s, 66), "[=====>    ]  50%  2 GiB of 4 GiB  1.07 GB/s  2 s left");
  EXPECT_EQ(FormatProgress(half, 2s, 12), " 50%  2 GiB");
  EXPECT_THAT(FormatProgress({}, 0s, 80), HasSubstr("==] 100%"));
}

TEST(Printable, EscapesControlsAndKeepsOtherText) {
  EXPECT_EQ(Printable("\x1b[2J\n\xc2\x9b µs"), R"(\x1b[2J\x0a\xc2\x9b µs)");
}

}  // namespace
}  // namespace tensorwire::cli
