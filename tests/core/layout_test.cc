#include "core/layout.h"

#include <array>
#include <cmath>
#include <vector>

#include "core/address.h"
#include "core/copy.h"
#include "core/memory.h"
#include "tests/support/matchers.h"
#include "tests/support/naive.h"

namespace tensorwire::testing {
namespace {

constexpr std::int64_t k2To32 = std::int64_t{1} << 32;

TEST(CopyPastCache, CopiesExactlyItsBytesAtAnyAlignment) {
  std::vector<std::byte> from(10'000);
  for (std::size_t i = 0; i < from.size(); ++i) from[i] = static_cast<std::byte>(1 + i % 251);
  for (std::size_t start = 0; start < 70; ++start) {
    for (const std::size_t count : {0, 1, 63, 64, 65, 255, 256, 300, 500, 9'900}) {
      std::vector<std::byte> got(10'000);
      std::vector<std::byte> want(10'000);
      CopyPastCache(&from[3], &got[start], count);
      std::copy_n(&from[3], count, &want[start]);
      ASSERT_EQ(got, want) << start << " " << count;
    }
  }
}

TEST(DType, NamesAndCppTypes) {
  for (const DType dtype : AllDTypes()) EXPECT_EQ(DTypeNamed(NameOf(dtype)), dtype);
  EXPECT_EQ(DTypeNamed("float"), std::nullopt);
  EXPECT_EQ(kDTypeOf<std::int8_t>, DType::kInt8);
  EXPECT_EQ(kDTypeOf<const std::uint16_t>, DType::kUInt16);
  EXPECT_EQ(kDTypeOf<int>, DType::kInt32);
  EXPECT_EQ(kDTypeOf<unsigned long long>, DType::kUInt64);
  EXPECT_EQ(kDTypeOf<std::complex<float>>, DType::kComplex64);
}

TEST(DType, HalvesWidenExactly) {
  EXPECT_EQ(static_cast<float>(Float16{0xc100}), -2.5F);
  EXPECT_EQ(static_cast<float>(Float16{0x0001}), 0x1p-24F);
  EXPECT_EQ(static_cast<float>(Float16{0x7c00}), INFINITY);
  EXPECT_TRUE(std::isnan(static_cast<float>(Float16{0x7e00})));
  EXPECT_EQ(static_cast<float>(BFloat16{0xc020}), -2.5F);
}

TEST(Shape, ByteSizeIsChecked) {
  EXPECT_EQ(CheckedByteSize(DType::kFloat32, {}).value(), 4);
  EXPECT_EQ(CheckedByteSize(DType::kFloat64, {2, 3}).value(), 48);
  EXPECT_EQ(CheckedByteSize(DType::kFloat64, {2, 0}).value(), 0);
  EXPECT_TRUE(IsInvalid(CheckedByteSize(DType::kInt8, {-1, 4}), "[-1, 4] has a negative"));
  EXPECT_TRUE(IsInvalid(CheckedByteSize(DType::kInt8, {k2To32, k2To32}), "overflows"));
  EXPECT_TRUE(IsInvalid(CheckedByteSize(DType::kInt8, {0, k2To32, k2To32}), "overflows"));
  EXPECT_TRUE(IsInvalid(CheckedByteSize(DType::kInt8, Shape(9, 1)), "9 dimensions"));
}

TEST(Layout, BroadcastsAsNumPyDoes) {
  EXPECT_EQ(BroadcastShapes({4, 5, 1}, {4, 5, 6}), (Shape{4, 5, 6}));
  EXPECT_EQ(BroadcastShapes({3}, {2, 1}), (Shape{2, 3}));
  EXPECT_EQ(BroadcastShapes({}, {0}), Shape{0});
  EXPECT_EQ(BroadcastShapes({1}, {0}), Shape{0});
  EXPECT_EQ(BroadcastShapes({2}, {0}), std::nullopt);
  EXPECT_EQ(BroadcastShapes({2, 3}, {2}), std::nullopt);
}

TEST(Layout, CoalescesOnlyWhatEveryOperandAllows) {
  Shape shape = {2, 1, 3, 4};
  Strides dense = {12, 99, 4, 1};
  Strides row = {0, 0, 0, 1};
  Coalesce(shape, std::array{&dense, &row});
  EXPECT_EQ(shape, (Shape{6, 4}));
  EXPECT_EQ(dense, (Strides{4, 1}));
  EXPECT_EQ(row, (Strides{0, 1}));
}

TEST(Layout, SelfOverlapIsExact) {
  const std::array<float, 16> data{};
  const auto overlaps = [&](const Shape& shape, const Strides& strides) {
    return OverlapsItself(TensorView(&data[4], shape, strides));
  };
  EXPECT_TRUE(overlaps({2}, {0}));
  EXPECT_TRUE(overlaps({2, 2}, {1, -1}));
  EXPECT_TRUE(overlaps({3, 2}, {2, 4}));
  EXPECT_FALSE(overlaps({3, 2}, {2, 3}));  // Interleaved: 0, 3, 2, 5, 4, 7.
  EXPECT_FALSE(overlaps({1, 3}, {0, -1}));
  EXPECT_FALSE(overlaps({0, 3}, {0, 0}));
}

TEST(Copy, MovesEveryElementBetweenRandomLayoutsAndNothingElse) {
  for (int seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const DType dtype = AllDTypes()[seed % AllDTypes().size()];
    const Shape shape = RandomShape(random);
    const Strided from = RandomView(dtype, RandomlyBroadcastFrom(shape, random), random);
    const Strided to = RandomView(dtype, shape, random);
    const Tensor storage_before = Tensor::CopyOf(to.storage).value();
    const Tensor view_before = Tensor::CopyOf(to.view).value();

    CopyElements(from.view, to.view);
    ASSERT_TRUE(Same(to.view, {dtype, from.view.data(), shape,
                               BroadcastStrides(from.view.shape(), from.view.strides(), shape)}));
    CopyElements(view_before, to.view);
    ASSERT_TRUE(Same(to.storage, storage_before));
  }
}

TEST(Tensor, RefusesWhatItCannotHold) {
  EXPECT_TRUE(Fails(Tensor::Allocate(DType::kFloat64, {k2To32, 1 << 20}),
                    absl::StatusCode::kResourceExhausted, "32 PiB"));
  EXPECT_TRUE(IsInvalid(Tensor::CopyOf({DType::kInt8, nullptr, {3}}), "null pointer"));
  EXPECT_DEATH(Tensor(DType::kFloat64).values<float>(), "float32 values of a float64 tensor");
}

TEST(Bytes, AreReadAsPeopleWriteThem) {
  EXPECT_EQ(ParseBytes("4096").value(), 4096);
  EXPECT_EQ(ParseBytes("512MiB").value(), 512_MiB);
  EXPECT_EQ(ParseBytes(" 1.5 gib ").value(), 1536_MiB);
  EXPECT_EQ(ParseBytes("4Ki").value(), 4_KiB);
  EXPECT_EQ(ParseBytes("2G").value(), 2'000'000'000);
  for (const char* bad : {"", "MiB", "-1", "1.5", "1,5G", "2X", "2Gx", "inf", "nan", "1e30"}) {
    EXPECT_TRUE(IsInvalid(ParseBytes(bad), "is not a size")) << bad;
  }
  EXPECT_EQ(FormatBytes(1536_MiB), "1.5 GiB");
}

TEST(Address, TellsLocalFromReachable) {
  for (const char* local :
       {"127.0.0.1:1", "127.9.9.9:0", "localhost:80", "LocalHost.:80", "a.localhost:1", "[::1]:80",
        "[0::1]:80", "[::ffff:127.0.0.1]:1", "unix:a/b"}) {
    EXPECT_TRUE(Address::Parse(local).value().IsLocal()) << local;
    EXPECT_EQ(Address::Parse(local).value().ToString(), local);
  }
  for (const char* reachable :
       {"0.0.0.0:1", "[::]:1", "127.example:1", "notlocalhost:1", "localhost.example:1"}) {
    EXPECT_FALSE(Address::Parse(reachable).value().IsLocal()) << reachable;
  }
  for (const char* bad : {"", "host", ":80", "host:", "host:65536", "::1:80", "http://host:80"}) {
    EXPECT_TRUE(IsInvalid(Address::Parse(bad), "HOST:PORT")) << bad;
  }
}

}  // namespace
}  // namespace tensorwire::testing
