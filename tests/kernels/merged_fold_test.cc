// Stages with several accumulations, against a model.

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "core/copy.h"
#include "kernels/run.h"
#include "tests/kernels/on_each_backend.h"
#include "tests/support/model.h"
#include "tests/support/naive.h"

namespace tensorwire::testing {
namespace {

using Names = std::vector<std::string>;

// Between them, over floats of both widths and integers, they have every accumulator.
const std::vector<Names>& Teams() {
  static const std::vector<Names> kTeams = {{"mean", "var", "min", "max", "argmax"},
                                            {"sum", "prod", "argmin", "logsumexp", "any"}};
  return kTeams;
}

std::string ProgramOf(const Names& names, const Shape& axes) {
  return absl::StrJoin(names, ", ", [&](std::string* out, const std::string& name) {
    absl::StrAppendFormat(out, "%s(x, axis=(%s), keepdims=true)", name, absl::StrJoin(axes, ","));
  });
}

std::string RunningProgram(int axis) {
  return absl::StrFormat("cumsum(x, %1$d), cumsum(x > 1, %1$d), cumsum(float64(-x), %1$d)", axis);
}

// Products of these neither overflow nor wrap.
Tensor NearOne(DType dtype, const Shape& shape, std::uint64_t seed) {
  return KindOf(dtype) == DTypeKind::kFloat ? RandomTensor(dtype, shape, 0.99, 1.01, seed)
                                            : RandomTensor(dtype, shape, -1.9, 1.9, seed);
}

bool HasAMergedStage(const plan::Plan& plan) {
  return std::ranges::any_of(plan.Stages(), [](const plan::Stage* stage) {
    return stage->fold && stage->fold->accumulations.size() > 1;
  });
}

// Runs a plan over host memory, with each step whole or in many parts, and gives its outputs'
// bytes.
std::vector<std::string> RunInParts(Backend& backend, const LocalPlan& local, double share) {
  const auto stream = backend.NewStream(Backend::Priority::kNormal).value();
  std::vector<Memory> memory;
  std::vector<std::byte*> buffers;
  buffers.reserve(local.plan.buffers.size());
  for (const plan::Plan::Buffer& buffer : local.plan.buffers) {
    buffers.push_back(memory.emplace_back(backend.AllocateHost(buffer.bytes).value()).get());
  }
  std::ranges::copy(local.input_buffers.at(0), buffers[0]);
  const Memory workspace = stream->Allocate(64_MiB).value();
  for (const plan::Step& step : local.plan.steps) {
    const std::unique_ptr<Kernel> kernel = KernelFor(backend, step).value();
    for (StageProgress progress{workspace.get()}; !progress.done();) {
      Part part{&progress, progress.share() + share};
      if (share < 1) part.deadline = std::chrono::steady_clock::time_point::min();
      EXPECT_TRUE(IsOk(LaunchStep(*stream, kernel.get(), step, buffers, part)));
      if (!stream->Wait(DeviceStream::WaitMode::kSpin).ok()) return {};
    }
  }
  std::vector<std::string> outputs;
  outputs.reserve(local.plan.outputs.size());
  for (const plan::Plan::Output& output : local.plan.outputs) {
    outputs.emplace_back(reinterpret_cast<const char*>(buffers[output.buffer]),
                         local.plan.buffers[output.buffer].bytes);
  }
  return outputs;
}

class MergedFolds : public OnEachBackend {
 protected:
  std::vector<Tensor> EvaluateMerged(const std::string& program, const TensorView& x) {
    LocalPlan local = LowerLocal(program, {{"x", x}}).value();
    EXPECT_TRUE(HasAMergedStage(local.plan)) << program << " of " << Describe(x);
    return StartFuture(RunLocal(*engine_, std::move(local))).get().value();
  }

  // The bounds are those of each reduction alone. A product rounds once for each element.
  void ExpectAsModel(const Names& names, const TensorView& x, const Shape& axes) {
    const std::vector<Tensor> results = EvaluateMerged(ProgramOf(names, axes), x);
    const Model model = Model::Of(x);
    for (std::size_t i = 0; i < names.size(); ++i) {
      const std::string& name = names[i];
      const bool cancels = name == "sum" || name == "mean" || name == "logsumexp";
      double ulps = name == "logsumexp" || name == "var" ? 2 : 1;
      if (name == "prod" && x.dtype() == DType::kFloat64) {
        ulps = static_cast<double>(x.size()) / static_cast<double>(results[i].size());
      }
      EXPECT_TRUE(Agrees(results[i], ReduceModel(name, model, axes), ulps, cancels ? 1 : 0))
          << name << " over " << ToString(axes) << " of " << Describe(x);
    }
  }

  void ExpectRunningAsModel(const TensorView& x, int axis) {
    const std::vector<Tensor> results = EvaluateMerged(RunningProgram(axis), x);
    std::vector<Model> models(3, Model::Of(x));
    for (long double& value : models[1].values) value = value > 1 ? 1 : 0;
    for (long double& value : models[2].values) value = -value;
    for (std::size_t i = 0; i < models.size(); ++i) {
      EXPECT_TRUE(Agrees(results[i], ReduceModel("cumsum", models[i], {axis}), 1, 1))
          << i << " along " << axis << " of " << Describe(x);
    }
  }

  static constexpr std::array kDTypes = {DType::kFloat32, DType::kFloat64, DType::kInt8};
};

TW_ON_EACH_BACKEND(MergedFolds);

TEST(MergedFoldTeams, HaveEveryAccumulatorInAStageWithOthers) {
  std::set<std::string> all;
  for (const ir::Accumulator& one : ir::AllAccumulators()) all.insert(one.traits.name);
  std::set<std::string> merged;
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kInt8}) {
    const Tensor x = NearOne(dtype, {9}, 0);
    for (const Names& team : Teams()) {
      const plan::Plan plan = LowerLocal(ProgramOf(team, {0}), {{"x", x}}).value().plan;
      for (const plan::Stage* stage : plan.Stages()) {
        if (!stage->fold || stage->fold->accumulations.size() < 2) continue;
        for (const auto& one : stage->fold->accumulations)
          merged.insert(one.accumulator->traits.name);
      }
    }
  }
  // No cheaper fold chooses the costly second pass of a float64 variance. The test of the largest
  // state has that one.
  const Tensor x = NearOne(DType::kFloat64, {9}, 0);
  const plan::Plan plan = LowerLocal("var(x), var(-x)", {{"x", x}}).value().plan;
  ASSERT_EQ(plan.Stages().at(1)->fold->accumulations.size(), 2);
  merged.insert(plan.Stages()[1]->fold->accumulations[0].accumulator->traits.name);
  EXPECT_EQ(merged, all);
}

// Along and across, short and cut into segments, with and without whole vectors.
TEST_P(MergedFolds, LongWideAndTallOnesMatchAModel) {
  const std::vector<Shape> shapes = {{1, 70'003}, {3, 24'000}, {18'000, 4}, {1100, 68}, {203, 317}};
  helpers_.ParallelFor(std::ssize(shapes) * 4, [&](std::int64_t i) {
    const Tensor x = NearOne(kDTypes[i % 3], shapes[i / 4], i);
    const int axis = static_cast<int>(i % 2);
    ExpectAsModel(Teams()[i / 2 % 2], x, {axis});
    if (i % 4 < 2) ExpectRunningAsModel(x, axis);
  });
}

TEST_P(MergedFolds, RandomAxesAndLayoutsMatchAModel) {
  helpers_.ParallelFor(36, [&](std::int64_t seed) {
    Random random(seed);
    Shape shape;
    while (shape.empty() || ElementCount(shape) < 2 || ElementCount(shape) > 20'000) {
      shape = RandomShape(random);
    }
    Shape axes;
    for (std::int64_t d = 0; d < std::ssize(shape); ++d) {
      if (random() % 2 == 0) axes.push_back(d);
    }
    const Strided x = RandomView(kDTypes[seed % 3], shape, random);
    CopyElements(NearOne(x.view.dtype(), shape, seed), x.view);
    ExpectAsModel(Teams()[seed % 2], x.view, axes);
    if (seed % 4 == 0) ExpectRunningAsModel(x.view, static_cast<int>(random() % shape.size()));
  });
}

TEST_P(MergedFolds, FillAllTheBytesThatAStateMayHave) {
  const Tensor x = NearOne(DType::kFloat64, {300, 200}, 1);
  for (const int axis : {0, 1}) {
    std::string program;
    for (int k = 0; k < 8; ++k)
      absl::StrAppendFormat(&program, "var(x * %d, %d, keepdims=true),", 1 << k, axis);
    const plan::Plan plan = LowerLocal(program, {{"x", x}}).value().plan;
    EXPECT_EQ(plan.Stages().back()->fold->StateBytes(), plan::kMostStateBytes);
    Model want = ReduceModel("var", Model::Of(x), {axis});
    for (const Tensor& result : EvaluateMerged(program, x)) {
      EXPECT_TRUE(Agrees(result, want, 2)) << axis;
      for (long double& value : want.values) value *= 4;
    }
  }
}

TEST_P(MergedFolds, GiveTheSameBitsInSlices) {
  const std::unique_ptr<Backend> backend = NewBackend(GetParam()).value();
  for (const Shape& shape : {Shape{2, 60'001}, Shape{400, 300}}) {
    const Tensor x = NearOne(shape[0] == 2 ? DType::kFloat64 : DType::kFloat32, shape, 2);
    for (const int axis : {0, 1}) {
      for (const std::string& program :
           {ProgramOf(Teams()[0], {axis}), ProgramOf(Teams()[1], {axis}), RunningProgram(axis)}) {
        const LocalPlan local = LowerLocal(program, {{"x", x}}).value();
        const std::vector<std::string> whole = RunInParts(*backend, local, 1);
        ASSERT_EQ(whole.size(), local.plan.outputs.size());
        EXPECT_TRUE(RunInParts(*backend, local, 0.07) == whole) << program << " of " << Describe(x);
      }
    }
  }
}

}  // namespace
}  // namespace tensorwire::testing
