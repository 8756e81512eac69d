// Destinations that overlap each other are refused, and those that only interleave are not.

#include "client/src/calls/overlap.h"

#include <random>
#include <set>
#include <vector>

#include <tensorwire/client.h>

#include "core/layout.h"
#include "tests/support/faulty_backend.h"
#include "tests/support/matchers.h"
#include "tests/support/served.h"

namespace tensorwire::testing {
namespace {

struct PlacedView {
  explicit PlacedView(std::mt19937& random) {
    const auto below = [&](unsigned limit) { return static_cast<std::int64_t>(random() % limit); };
    origin = below(64);
    do {
      Shape shape(below(4));
      Strides strides(shape.size());
      for (std::int64_t& extent : shape) extent = 1 + below(4);
      for (std::int64_t& stride : strides) stride = below(25) - 12;
      layout = {below(2) == 0 ? DType::kInt8 : DType::kInt32, nullptr, shape, strides};
    } while (OverlapsItself(layout));
  }

  std::set<std::int64_t> Bytes() const {
    const auto size = static_cast<std::int64_t>(SizeOf(layout.dtype()));
    std::set<std::int64_t> bytes;
    Odometer index(layout.shape());
    do {
      for (int i = 0; i < size; ++i)
        bytes.insert(origin + index.Offset(layout.strides()) * size + i);
    } while (index.Advance());
    return bytes;
  }

  std::int64_t origin;
  TensorView layout{DType::kInt8, nullptr, {}};
};

TEST(Footprint, MeetsAnotherExactlyWhenTheyShareAByte) {
  std::mt19937 random(1);
  for (int round = 0; round < 20'000; ++round) {
    const PlacedView a(random);
    const PlacedView b(random);
    const std::set<std::int64_t> bytes = a.Bytes();
    ASSERT_EQ(client::Footprint(a.origin, a.layout).Meets({b.origin, b.layout}),
              std::ranges::any_of(b.Bytes(), [&](std::int64_t at) { return bytes.contains(at); }))
        << "round " << round;
  }
}

// Visiting their elements would need terabytes.
TEST(Footprint, SlicesOfOneArrayAreToldApartByTheirStrides) {
  constexpr std::int64_t kRows = std::int64_t{1} << 40;
  const TensorView half(DType::kInt8, nullptr, {kRows, 50}, {100, 1});
  EXPECT_FALSE(client::Footprint(0, half).Meets({50, half}));
  const TensorView alternate(DType::kInt8, nullptr, {kRows, 50}, {100, 2});
  EXPECT_FALSE(client::Footprint(1, alternate).Meets({0, alternate}));
}

TEST(Destinations, MayInterleaveButNotOverlap) {
  Faults none;
  const Served served(NewFaultyBackend(none));
  const Client client(served.address);
  const auto write = [&](const Destination& a, const Destination& b) {
    return client.Evaluate({"1, 2", {}, {a, b}});
  };
  std::vector<int> local(4);
  const MutableTensorView even(local.data(), {2}, {2});
  const RemoteTensor remote = client.Put(local).value();
  const RemoteTensor odd = remote.Slice(0, {.start = 1, .step = 2});
  Tensor empty(DType::kInt32);
  for (const auto& refused : {write(local, even), write(odd, remote), write(&empty, &empty)}) {
    EXPECT_TRUE(IsInvalid(refused, "destinations 0 and 1 overlap"));
  }
  EXPECT_TRUE(Same(local, std::vector{0, 0, 0, 0}));

  EXPECT_TRUE(IsOk(write(client.Put(local).value(), remote)));
  EXPECT_TRUE(IsOk(write(even, MutableTensorView(&local[1], {2}, {2}))));
  EXPECT_TRUE(IsOk(write(remote.Slice(0, {.step = 2}), odd)));
  EXPECT_TRUE(Same(local, std::vector{1, 2, 1, 2}));
  EXPECT_TRUE(Same(client.Get(remote).value(), local));
}

}  // namespace
}  // namespace tensorwire::testing
