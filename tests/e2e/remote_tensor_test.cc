// The views of a RemoteTensor, which need no server.

#include <limits>

#include <tensorwire/client.h>

#include "tests/support/matchers.h"

namespace tensorwire::testing {
namespace {

RemoteTensor Unconnected(const Shape& shape) { return {"handle", {DType::kInt32, shape}}; }

std::string LayoutOf(const RemoteTensor& view) {
  if (!view.status().ok()) return std::string(view.status().message());
  return absl::StrFormat("%s %s %d", ToString(view.shape()), ToString(view.strides()),
                         view.offset());
}

TEST(RemoteView, SlicesAsPythonDoes) {
  constexpr std::int64_t kLeast = std::numeric_limits<std::int64_t>::min();
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  const std::vector<std::pair<Range, const char*>> rows = {
      {{}, "[10] [1] 0"},
      {{2, 9, 3}, "[3] [3] 2"},
      {{2, 8, 3}, "[2] [3] 2"},
      {{-3}, "[3] [1] 7"},
      {{-99, 99}, "[10] [1] 0"},
      {{.step = -1}, "[10] [-1] 9"},
      {{8, 2, -2}, "[3] [-2] 8"},
      {{99, -99, -4}, "[3] [-4] 9"},
      {{5, 5}, "[0] [1] 0"},
      {{2, 8, -1}, "[0] [1] 0"},
      {{.step = kMost}, "[1] [1] 0"},
      {{kMost, kLeast, kLeast}, "[1] [1] 9"},
  };
  for (const auto& [range, want] : rows) {
    EXPECT_EQ(LayoutOf(Unconnected({10}).Slice(0, range)), want);
  }
}

TEST(RemoteView, ViewsCompose) {
  const RemoteTensor x = Unconnected({4, 5, 6});
  EXPECT_EQ(LayoutOf(x.Index(-2, -1)), "[4, 6] [30, 1] 24");
  EXPECT_EQ(LayoutOf(x.Transpose()), "[6, 5, 4] [1, 6, 30] 0");
  EXPECT_EQ(LayoutOf(x.Transpose({1, -1, 0})), "[5, 6, 4] [6, 1, 30] 0");
  EXPECT_EQ(LayoutOf(x.Index(0, 1).Index(0, 2).BroadcastTo({3, 6})), "[3, 6] [0, 1] 42");
  EXPECT_EQ(LayoutOf(x.Reshape({-1, 12})), "[10, 12] [12, 1] 0");
  EXPECT_EQ(LayoutOf(x.Slice(2, {1, 5}).Reshape({2, 10, 1, 2, 2})),
            "[2, 10, 1, 2, 2] [60, 6, 0, 2, 1] 1");
  EXPECT_EQ(LayoutOf(x.Slice(2, {.step = -2}).Index(0, 0).Index(0, 0).Reshape({3})), "[3] [-2] 5");
  EXPECT_EQ(LayoutOf(x.AsStrided({118, 3}, {1, 1})), "[118, 3] [1, 1] 0");
}

TEST(RemoteView, AMistakeIsTheErrorOfLaterViewsAndOfCalls) {
  const RemoteTensor x = Unconnected({4, 6});
  const std::vector<std::pair<RemoteTensor, const char*>> rows = {
      {x.Slice(2, {}), "shape [4, 6] has no axis 2"},
      {x.Slice(0, {.step = 0}), "cannot be 0"},
      {x.Index(1, -7), "index -7 is out of range for axis 1"},
      {x.Transpose({0, 0}), "do not name each axis"},
      {x.Transpose({0, 1, 1}), "do not name each axis"},
      {x.Reshape({5, -1}), "cannot be reshaped to [5, -1]"},
      {x.Reshape({-1, -1}), "cannot be reshaped"},
      {x.Transpose().Reshape({24}), "row-major copy"},
      {x.BroadcastTo({4, 12}), "does not broadcast"},
      {x.AsStrided({4, 6}, {}, 1), "reaches outside"},
      {x.AsStrided({2}, {-1}), "reaches outside"},
  };
  const Client client("unix:/nonexistent");
  for (const auto& [view, message] : rows) {
    EXPECT_TRUE(IsInvalid(view.Transpose().Slice(0, {}).Reshape({-1}).status(), message));
    EXPECT_TRUE(IsInvalid(client.Abs(view), message));
    EXPECT_TRUE(IsInvalid(client.AbsInto(1, view), message));
    EXPECT_TRUE(IsInvalid(client.Get(view), message));
  }
}

TEST(RemoteView, AMockCanMakeAndReadThem) {
  class Sevens : public Connection {
    absl::StatusOr<RemoteTensor> Allocate(const TensorType& type,
                                          const CallOptions& /*options*/) override {
      return RemoteTensor("mock", type);
    }
    absl::StatusOr<Result> Evaluate(const Request& request,
                                    const CallOptions& /*options*/) override {
      const std::vector sevens(request.inputs.at(0).value.remote()->size(), 7);
      *request.destinations.at(0).tensor() = Tensor::CopyOf(sevens).value();
      return Result();
    }
  };
  const Client client(std::make_shared<Sevens>());
  TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor x, client.Allocate(DType::kInt32, {9}));
  EXPECT_TRUE(Same(client.Get(x.Slice(0, {.stop = 2})).value(), std::vector{7, 7}));
  EXPECT_TRUE(Fails(client.ListTensors(), absl::StatusCode::kUnimplemented, "ListTensors"));
}

}  // namespace
}  // namespace tensorwire::testing
