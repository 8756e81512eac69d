// The `out` forms, whole and in chunks. Each difference from PyTorch that docs/client.md lists has
// a test here whose name starts with Unlike.

#include <numeric>
#include <vector>

#include "core/copy.h"
#include "core/thread_pool.h"
#include "tests/conformance/conformance.h"
#include "tests/support/naive.h"

namespace tensorwire::testing {
namespace {

using Floats = std::vector<float>;

Floats Negatives(std::size_t count) {
  Floats values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = -static_cast<float>(i);
  return values;
}

TEST_P(Conformance, RandomDestinationsMatchANaiveEvaluator) {
  ThreadPool("test", 7).ParallelFor(160, [&](std::int64_t seed) {
    Random random(1000 + seed);
    const ir::Op& op = ir::CoreOps()[random() % ir::CoreOps().size()];
    const Shape shape = RandomShape(random);
    const Shape result_shape = random() % 4 == 0 ? RandomlyBroadcastFrom(shape, random) : shape;
    std::vector<Strided> operands;
    std::vector<TensorView> views;
    Request request{PlainProgram(op)};
    for (const char* name : std::vector{"x", "y"}) {
      if (std::ssize(views) == op.traits.arity) break;
      const Shape own = views.empty() ? result_shape : RandomlyBroadcastFrom(result_shape, random);
      operands.push_back(RandomView(RandomDType(op, random), own, random));
      views.emplace_back(operands.back().view);
      request.inputs.push_back({name, views.back()});
    }
    const DTypeKind kind = KindOf(EvaluateNaively(op, views, {0}).dtype());
    DType dtype = DType::kBool;
    do {
      dtype = AllDTypes()[random() % AllDTypes().size()];
    } while (KindOf(dtype) < kind);
    const Strided out = RandomView(dtype, shape, random);
    const Tensor storage_before = Tensor::CopyOf(out.storage).value();
    const Tensor view_before = Tensor::CopyOf(out.view).value();
    request.destinations = {out.view};

    SCOPED_TRACE(absl::StrFormat("%s of %s and %s into %s", op.traits.name, Describe(views.front()),
                                 Describe(views.back()), Describe(out.view)));
    ASSERT_TRUE(IsOk((seed % 2 == 0 ? client_ : chunking_client_).Evaluate(request)));
    EXPECT_TRUE(Same(out.view, EvaluateNaively(op, views, shape, dtype)));
    CopyElements(view_before, out.view);
    EXPECT_TRUE(Same(out.storage, storage_before)) << "something outside the view was written";
  });
}

TEST_P(Conformance, EachOpHasAnOutFormThatWorksInPlace) {
  for (const Client& client : {client_, chunking_client_}) {
    Tensor x = RandomTensor(DType::kFloat32, {30'000}, -1, 1, 1);
    const Tensor want = Evaluate("logaddexp2(i0e(exp2(erfinv(abs(x)))), 1)", {{"x", x}});
    const std::byte* const memory = x.bytes().data();
    ASSERT_TRUE(IsOk(client.AbsInto(x, &x)));
    ASSERT_TRUE(IsOk(client.ErfinvInto(x, x.values<float>())));
    ASSERT_TRUE(IsOk(client.Exp2Into(x, x.mutable_view())));
    ASSERT_TRUE(IsOk(client.I0eInto(x, &x)));
    ASSERT_TRUE(IsOk(client.Logaddexp2Into(x, 1, &x)));
    EXPECT_TRUE(Same(x, want));
    EXPECT_EQ(x.bytes().data(), memory);
  }
}

TEST_P(Conformance, ATensorThatIsEmptyOrDoesNotFitIsResizedAndKeepsItsDtype) {
  for (const Client& client : {client_, chunking_client_}) {
    for (const Shape& before : {Shape{0}, Shape{7}, Shape{0, 1}}) {
      Tensor out = Tensor::Allocate(DType::kFloat64, before).value();
      ASSERT_TRUE(IsOk(client.Exp2Into(Floats(9000, 3), &out)));
      EXPECT_TRUE(Same(out, std::vector<double>(9000, 8)));
    }
    Tensor grows = Tensor::CopyOf(Floats{4}).value();
    ASSERT_TRUE(IsOk(client.Logaddexp2Into(grows, Floats(9000, 4), &grows)));
    EXPECT_TRUE(Same(grows, Floats(9000, 5)));
  }
}

TEST_P(Conformance, ARefusedCallLeavesItsDestinationsUntouched) {
  const Floats x = Negatives(9000);
  for (const Client& client : {client_, chunking_client_}) {
    Floats out(9000, 7);
    Floats too_short(5, 7);
    std::vector<int> integers(9000, 7);
    EXPECT_TRUE(IsInvalid(client.AbsInto(x, integers), "float32 and cannot be cast to int32"));
    EXPECT_TRUE(IsInvalid(client.AbsInto(x, MutableTensorView(out.data(), {9000}, {0})),
                          "strides [0] names some element more than once"));
    EXPECT_TRUE(IsInvalid(client.Evaluate({"x, x", {{"x", x}}, {out}}), "has 2 results"));
    EXPECT_TRUE(
        IsInvalid(client.Evaluate({"x, x", {{"x", x}}, {out, too_short}}), "destination 1"));
    EXPECT_TRUE(IsInvalid(client.AbsInto(x, static_cast<Tensor*>(nullptr)), "null pointer"));
    EXPECT_EQ(out, Floats(9000, 7));
    EXPECT_EQ(integers, std::vector(9000, 7));
  }
}

TEST_P(Conformance, UnlikePyTorchTheResultIsBroadcastToALargerDestination) {
  Tensor out = Tensor::Allocate(DType::kFloat32, {2, 2}).value();
  ASSERT_TRUE(IsOk(client_.Exp2Into(Floats{1, 2}, &out)));
  const Floats want = {2, 4, 2, 4};
  EXPECT_TRUE(Same(out, {want.data(), {2, 2}}));
}

TEST_P(Conformance, UnlikePyTorchAViewThatDoesNotFitIsRefused) {
  Floats out(6);
  EXPECT_TRUE(IsInvalid(client_.AbsInto(Floats(6), MutableTensorView(out.data(), {2, 3})),
                        "shape [2, 3], which cannot hold a result of shape [6]"));
  EXPECT_TRUE(IsInvalid(client_.AbsInto(Floats(1), std::span(out).first(0)), "cannot hold"));
}

TEST_P(Conformance, UnlikePyTorchAnyOverlapReadsAllInputsFirst) {
  constexpr std::int64_t kSide = 200;
  constexpr std::int64_t kCount = kSide * kSide;
  for (const Client& client : {client_, chunking_client_}) {
    Floats data;
    const auto check = [&](const auto& make_input, const auto& make_output) {
      data = Negatives(2 * kCount);
      const TensorView x = make_input(data.data());
      const MutableTensorView out = make_output(data.data());
      const Tensor want = EvaluateNaively(*ir::FindOp("abs"), {x}, out.shape(), out.dtype());
      ASSERT_TRUE(IsOk(client.AbsInto(x, out)));
      EXPECT_TRUE(Same(out, want)) << Describe(x) << " into " << Describe(out);
    };
    const auto flat = [](float* at) { return MutableTensorView(at, {kCount}); };
    const auto square = [](float* at) { return MutableTensorView(at, {kSide, kSide}); };
    check(flat, [](float* at) { return MutableTensorView(at + 9001, {kCount}); });
    check([](float* at) { return TensorView(at + kCount - 1, {kCount}, {-1}); }, flat);
    check([](float* at) { return TensorView(at, {kSide, kSide}, {1, kSide}); }, square);
    check([](float* at) { return TensorView(at + 1, {kSide, kSide}, {0, 1}); }, square);
    check([](float* at) { return TensorView(at, {kSide, kSide}, {1, 1}); }, square);
    check(flat, [](float* at) { return MutableTensorView(DType::kFloat64, at, {kCount}); });
  }
}

TEST_P(Conformance, UnlikePyTorchEverySelfOverlappingDestinationIsRefused) {
  Floats out(3);
  EXPECT_TRUE(IsInvalid(client_.AbsInto(Floats{1}, MutableTensorView(out.data(), {2, 2}, {1, 1})),
                        "more than once"));
}

TEST_P(Conformance, UnlikePyTorchAbsCastsItsResultAndTakesBool) {
  std::vector<double> out(2);
  ASSERT_TRUE(IsOk(client_.AbsInto(std::vector<std::int8_t>{-5, -128}, out)));
  EXPECT_EQ(out, (std::vector<double>{5, -128}));
  EXPECT_TRUE(Same(client_.Abs(std::array{true, false}).value(), std::array{true, false}));
}

TEST_P(Conformance, UnlikePyTorchLogaddexp2TakesIntegersAndNumbers) {
  EXPECT_TRUE(Same(client_.Logaddexp2(std::vector{3}, 3).value(), std::vector{4.0}));
}

TEST_P(Conformance, UnlikePyTorchExp2RefusesComplexNumbers) {
  EXPECT_TRUE(IsInvalid(client_.Exp2(std::vector{std::complex(1.0, 2.0)}), "not complex128"));
}

TEST_P(Conformance, UnlikePyTorchAZeroDimensionalTensorPromotesLikeAnyOther) {
  const double three = 3;
  EXPECT_TRUE(
      Same(client_.Logaddexp2(Floats{3}, TensorView(&three, {})).value(), std::vector{4.0}));
}

TEST_P(Conformance, UnlikePyTorchNewResultsAreRowMajor) {
  const Floats x = Negatives(6);
  const Tensor got = client_.Abs(TensorView(x.data(), {3, 2}, {1, 3})).value();
  EXPECT_TRUE(Same(got.values<float>(), Floats{0, 3, 1, 4, 2, 5}));
}

}  // namespace
}  // namespace tensorwire::testing
