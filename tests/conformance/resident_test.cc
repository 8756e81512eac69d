// Tensors that stay on the server: moving them, viewing them, and writing to them.

#include <atomic>
#include <cstring>
#include <numeric>
#include <thread>
#include <vector>

#include "core/copy.h"
#include "core/thread_pool.h"
#include "tests/conformance/conformance.h"
#include "tests/support/naive.h"

namespace tensorwire::testing {
namespace {

using Ints = std::vector<std::int64_t>;

Ints CountTo(std::size_t count) {
  Ints values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

// The same view of a local copy.
TensorView Mirror(const RemoteTensor& view, const Ints& whole) {
  return {whole.data() + view.offset(), view.shape(), view.strides()};
}

RemoteTensor RandomStep(const RemoteTensor& view, Random& random) {
  if (view.shape().empty()) return view.BroadcastTo({2, 3});
  const auto axis = static_cast<int>(random() % view.shape().size());
  const std::int64_t extent = view.shape()[axis];
  const auto any = [&] { return static_cast<std::int64_t>(random() % (extent + 1)); };
  switch (random() % 5) {
    case 0:
      return view.Transpose();
    case 1:
      return extent == 0 ? view : view.Index(axis, any() % extent);
    case 2:
      return view.Slice(axis, {.start = any() / 3});
    case 3:
      return view.Slice(axis, {.step = -1 - any() % 3});
    default:
      return view.Slice(axis, {.stop = any(), .step = 1 + any() % 2});
  }
}

TEST_P(Conformance, AnyLocalViewGoesUpAndComesDownIntoAnyOther) {
  for (int seed = 0; seed < 120; ++seed) {
    Random random(seed);
    const DType dtype = AllDTypes()[seed % AllDTypes().size()];
    const Shape shape = RandomShape(random);
    const Strided from = RandomView(dtype, shape, random);
    const Strided to = RandomView(dtype, shape, random);
    SCOPED_TRACE(Describe(from.view) + " to " + Describe(to.view));
    const Client& client = seed % 3 == 0 ? client_ : chunking_client_;
    TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor remote, client.Put(from.view));
    ASSERT_TRUE(Same(client.Get(remote).value(), from.view));
    ASSERT_TRUE(IsOk(client.GetInto(remote, to.view)));
    ASSERT_TRUE(Same(to.view, from.view));
  }
}

TEST_P(Conformance, AFreshResidentTensorIsZerosAndNeverOldBytes) {
  for (const std::int64_t count : {1, 1000, 300'000}) {
    for (int round = 0; round < 3; ++round) {
      TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor fresh, client_.Allocate(DType::kInt64, {count}));
      ASSERT_TRUE(Same(client_.Get(fresh).value(), Ints(count)));
      ASSERT_TRUE(IsOk(client_.AbsInto(-1234567, fresh)));
      ASSERT_TRUE(Same(client_.Get(fresh).value(), Ints(count, 1234567)));
      ASSERT_TRUE(IsOk(client_.Release(fresh.handle())));
    }
  }
}

TEST_P(Conformance, ResidentViewsAreReadAndDownloadedLikeLocalOnes) {
  const Ints local = CountTo(21'000);
  TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor whole, client_.Put({local.data(), {6, 50, 70}}));
  for (int seed = 0; seed < 40; ++seed) {
    Random random(seed);
    RemoteTensor view = whole;
    for (int step = 0; step <= seed % 4; ++step) view = RandomStep(view, random);
    const TensorView want = Mirror(view, local);
    SCOPED_TRACE(Describe(want));
    ASSERT_TRUE(Same(client_.Abs(view).value(), want));
    ASSERT_TRUE(Same(chunking_client_.Get(view).value(), want));
  }
  const RemoteTensor first = whole.Reshape({-1}).Index(0, 0);
  EXPECT_TRUE(Same(client_.Abs(first).value(), {local.data(), {}}));
  EXPECT_TRUE(IsOk(client_.AbsInto(-9, first)));
  EXPECT_TRUE(Same(client_.Get(whole.Reshape({-1}).Slice(0, {0, 2})).value(), Ints{9, 1}));
}

TEST_P(Conformance, AWriteToAResidentViewChangesItsElementsAlone) {
  Ints model = CountTo(21'000);
  TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor whole, client_.Put({model.data(), {6, 50, 70}}));
  for (int seed = 0; seed < 24; ++seed) {
    Random random(seed);
    RemoteTensor view = whole;
    for (int step = 0; step <= seed % 3; ++step) view = RandomStep(view, random);
    if (view.size() == 0) continue;
    const Tensor values =
        RandomTensor(DType::kInt64, RandomlyBroadcastFrom(view.shape(), random), 0, 1e9, seed);
    ASSERT_TRUE(IsOk(chunking_client_.AbsInto(values, view)));
    CopyElements(values, {model.data() + view.offset(), view.shape(), view.strides()});
    ASSERT_TRUE(Same(client_.Get(whole.Reshape({-1})).value(), model)) << seed;
  }
}

TEST_P(Conformance, ATransposedViewIsWrittenIntoAnotherAtAnyOffset) {
  constexpr std::int64_t kSide = 171;
  std::vector<std::int16_t> values(kSide * kSide);
  std::iota(values.begin(), values.end(), 1);
  std::vector<std::int16_t> model(values.size());
  TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor from, client_.Put({values.data(), {kSide, kSide}}));
  TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor to, client_.Put({model.data(), {kSide, kSide}}));
  for (std::int64_t start = 0; start < 20; ++start) {
    const std::int64_t rows = 150 - start;
    const std::int64_t step = start % 5 == 4 ? 2 : 1;
    const RemoteTensor target =
        to.Slice(0, {start, start + rows}).Slice(1, {start, start + 140, step});
    const RemoteTensor source =
        from.Transpose().Slice(0, {2, 2 + rows}).Slice(1, {start, start + 140 / step});
    ASSERT_TRUE(IsOk(client_.AbsInto(source, target)));
    CopyElements({values.data() + source.offset(), source.shape(), source.strides()},
                 {model.data() + target.offset(), target.shape(), target.strides()});
    ASSERT_TRUE(Same(client_.Get(to.Reshape({-1})).value(), model)) << start;
  }
}

TEST_P(Conformance, ResidentDestinationsMayOverlapTheInputsButNotThemselves) {
  for (const std::int64_t count : {10, 200'000}) {
    Ints want = CountTo(count);
    TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor x, client_.Put(want));
    ASSERT_TRUE(IsOk(client_.AbsInto(x.Slice(0, {.step = -1}), x)));
    std::ranges::reverse(want);
    ASSERT_TRUE(IsOk(client_.AbsInto(x.Slice(0, {.stop = -1}), x.Slice(0, {.start = 1}))));
    want.insert(want.begin(), want.front());
    want.pop_back();

    EXPECT_TRUE(
        Fails(client_.AbsInto(1, x.BroadcastTo({2, count})), absl::StatusCode::kInvalidArgument));
    EXPECT_TRUE(Fails(client_.AbsInto(Ints(3), x), absl::StatusCode::kInvalidArgument));
    EXPECT_TRUE(IsInvalid(client_.Exp2Into(x, x), "int64"));
    Ints too_small(2);
    EXPECT_TRUE(
        IsInvalid(client_.Evaluate({"7, x", {{"x", x}}, {x, too_small}}), "destination 1: "));
    EXPECT_TRUE(Same(client_.Get(x).value(), want));
  }
}

TEST_P(Conformance, EachResultComesBackIsKeptOrIsWritten) {
  for (const std::size_t count : {0, 5, 40'000}) {
    const Ints x = CountTo(count);
    const std::vector<double> reals(x.begin(), x.end());
    TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor into,
                            client_.Allocate(DType::kFloat64, {std::ssize(x)}));
    Tensor back(DType::kInt64);
    TW_ASSERT_OK_AND_ASSIGN(
        const Result result,
        chunking_client_.Evaluate(
            {"x, abs(x), x, 3", {{"x", x}}, {Keep(DType::kFloat64), &back, into, Keep()}}));
    ASSERT_EQ(result.kept.size(), 2);
    EXPECT_TRUE(result.outputs.empty());
    EXPECT_TRUE(Same(back, x));
    EXPECT_TRUE(Same(client_.Get(result.kept[0]).value(), reals));
    EXPECT_EQ(ValueAt(client_.Get(result.kept[1]).value(), 0), 3);
    EXPECT_TRUE(Same(client_.Get(into).value(), reals));
  }
  EXPECT_TRUE(Eventually([&] { return served_->engine->budget().used() == 0; }));
}

TEST_P(Conformance, GetIntoCastsAndBroadcastsLikeAnyDestination) {
  TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor x, client_.Put(Ints{1, 2}));
  std::vector<float> cast(2);
  Ints twice(4);
  ASSERT_TRUE(IsOk(client_.GetInto(x, cast)));
  ASSERT_TRUE(IsOk(client_.GetInto(x, MutableTensorView(twice.data(), {2, 2}))));
  EXPECT_TRUE(Same(cast, std::vector<float>{1, 2}));
  EXPECT_TRUE(Same(twice, Ints{1, 2, 1, 2}));
  EXPECT_TRUE(IsInvalid(client_.GetInto(x, twice), "cannot hold"));
}

TEST_P(Conformance, ACallThatCannotBeChunkedTakesInputsAndGivesResultsOfAnySize) {
  const Ints x = CountTo(60'000);
  const TensorView turned(&x.back(), {200, 300}, {-1, -200});
  const Ints y = {-1, -2};
  std::vector<Progress> reports;
  TW_ASSERT_OK_AND_ASSIGN(
      const Result result,
      chunking_client_.Evaluate("abs(x), abs(y)", {{"x", turned}, {"y", y}},
                                {.on_progress = [&](const Progress& p) { reports.push_back(p); }}));
  EXPECT_TRUE(Same(result.outputs.at(0), turned));
  EXPECT_TRUE(Same(result.outputs.at(1), Ints{1, 2}));
  EXPECT_EQ(reports.front().total_bytes, 2 * 480'000 + 16);
  EXPECT_EQ(reports.back().done_bytes, reports.front().total_bytes);
  EXPECT_TRUE(Eventually([&] { return served_->engine->budget().used() == 0; }));
}

TEST_P(Conformance, AReductionOverALargeLocalTensorAndALargeResultOfNoInputsSimplyWork) {
  const Ints x = CountTo(100'000);
  EXPECT_EQ(ValueAt(chunking_client_.Evaluate("sum(x)", {{"x", x}}).value().outputs.at(0), 0),
            4'999'950'000);
  EXPECT_TRUE(
      Same(chunking_client_.Evaluate("arange(n)", {{"n", 100'000}}).value().outputs.at(0), x));
  EXPECT_TRUE(Eventually([&] { return served_->engine->budget().used() == 0; }));
}

TEST_P(Conformance, AnIndexOutOfRangeFailsTheCallBeforeItWritesOrKeepsAnything) {
  for (const std::int64_t count : {4, 100'000}) {
    const Ints before = CountTo(count);
    TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor x, client_.Put(before));
    Ints indices(before.rbegin(), before.rend());
    const Request shuffle{"t = take(x, i, axis=0); t, t", {{"x", x}, {"i", indices}}, {x, Keep()}};
    indices[1] = count;
    EXPECT_TRUE(IsInvalid(client_.Evaluate(shuffle), std::to_string(count)));
    EXPECT_TRUE(Same(client_.Get(x).value(), before));
    indices[1] = count - 2;
    EXPECT_TRUE(IsOk(client_.Evaluate(shuffle)));
    EXPECT_TRUE(Same(client_.Get(x).value(), indices));
  }
  EXPECT_TRUE(Eventually([&] { return served_->engine->budget().used() == 0; }));
}

// No two of the steps commute, and each program has to be compiled while later requests wait.
TEST_P(Conformance, TenThousandPipelinedUpdatesGiveWhatTheyGiveOneByOne) {
  Ints want = CountTo(64);
  TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor x, client_.Put(want));
  const std::unique_ptr<Stream> stream = client_.OpenStream();
  std::atomic<int> done = 0;
  for (std::int64_t k = 0; k < 10'000; ++k) {
    const bool late = k >= 5000 && k % 7 == 0;
    stream->Submit({late ? "x ^ k" : "(x * 31 + k) & 1048575", {{"x", x}, {"k", k}}, {x}},
                   [&](const absl::StatusOr<Result>& result) { done += result.ok() ? 1 : 0; });
    for (std::int64_t& value : want) value = late ? value ^ k : (value * 31 + k) & 1048575;
  }
  ASSERT_TRUE(IsOk(stream->Finish()));
  EXPECT_EQ(done, 10'000);
  EXPECT_TRUE(Same(client_.Get(x).value(), want));
}

TEST_P(Conformance, ConcurrentReadersNeverSeeHalfOfAWrite) {
  TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor a, client_.Allocate(DType::kInt64, {70'000}));
  TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor b, client_.Allocate(DType::kInt64, {100}));
  constexpr std::int64_t kWritesEach = 150;
  std::atomic<int> writers = 2;
  const auto write = [&](const RemoteTensor& first, const RemoteTensor& second) {
    for (int i = 0; i < kWritesEach; ++i) {
      EXPECT_TRUE(
          IsOk(client_.Evaluate({"p + 1, q + 1", {{"p", first}, {"q", second}}, {first, second}})));
    }
    --writers;
  };
  const auto read = [&] {
    const Result seen =
        client_.Evaluate("min(a), max(a), min(b), max(b)", {{"a", a}, {"b", b}}).value();
    for (const Tensor& each : seen.outputs) EXPECT_TRUE(Same(each, seen.outputs.front()));
  };
  const auto download = [&] {
    const Tensor seen = chunking_client_.Get(a).value();
    EXPECT_EQ(std::ranges::count(seen.values<std::int64_t>(), ValueAt(seen, 0)), seen.size());
  };
  ThreadPool("callers", 4).ParallelFor(5, [&](std::int64_t caller) {
    if (caller < 2) return caller == 0 ? write(a, b) : write(b, a);
    do {
      caller == 2 ? download() : read();
    } while (writers > 0);
  });
  EXPECT_TRUE(Same(client_.Get(b).value(), Ints(100, 2 * kWritesEach)));
}

TEST_P(Conformance, NewNumbersAndSizesCompileNothing) {
  const auto likelihood = [&](std::int64_t count, double a, double s2) {
    const RemoteTensor m = client_.Put(RandomTensor(DType::kFloat32, {count}, 1, 9, 1)).value();
    return Evaluate("sum(log(m/s2) - (m-a)**2/(2*s2) + log(i0e(m*a/s2)))",
                    {{"m", m}, {"a", a}, {"s2", s2}});
  };
  const auto compiles = [&] { return client_.GetServerInfo().value().usage.compiles; };
  const Tensor first = likelihood(300'000, 4, 1.5);
  const std::int64_t at_first = compiles();
  EXPECT_GT(at_first, 0);
  EXPECT_FALSE(Same(likelihood(300'000, 4.5, 2), first));
  for (const std::int64_t count : {300'004, 400'000, 1'000'000}) likelihood(count, 3, 0.7);
  EXPECT_EQ(compiles(), at_first);
}

}  // namespace
}  // namespace tensorwire::testing
