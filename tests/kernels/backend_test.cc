// Both backends against a naive evaluator, through the engine and with layouts left as they are.

#include <cstring>
#include <numeric>

#include "core/host.h"
#include "core/layout.h"
#include "core/memory.h"
#include "kernels/cpu/cpu_backend.h"
#include "tests/kernels/on_each_backend.h"
#include "tests/support/local.h"
#include "tests/support/matchers.h"
#include "tests/support/naive.h"

namespace tensorwire::testing {
namespace {

const ir::Op& Op(const char* name) { return *ir::FindOp(name); }

class BackendTest : public OnEachBackend {
 protected:
  void ExpectAsNaive(const ir::Op& op, const std::vector<TensorView>& operands,
                     std::optional<DType> dtype = {}) {
    const Shape shape = BroadcastShapes(operands.front().shape(), operands.back().shape()).value();
    std::vector<Input> inputs = {{"x", operands.front()}};
    if (operands.size() == 2) inputs.push_back({"y", operands.back()});
    EXPECT_TRUE(Same(Evaluate(PlainProgram(op), inputs, dtype),
                     EvaluateNaively(op, operands, shape, dtype)))
        << op.traits.name << " of " << Describe(operands.front()) << " and "
        << Describe(operands.back());
  }
};

TW_ON_EACH_BACKEND(BackendTest);

TEST_P(BackendTest, RandomShapesStridesAndDtypesMatchANaiveEvaluator) {
  helpers_.ParallelFor(300, [&](std::int64_t seed) {
    Random random(seed);
    const ir::Op& op =
        seed % 2 == 0 ? Op("logaddexp2") : ir::CoreOps()[random() % ir::CoreOps().size()];
    const Shape shape = RandomShape(random);
    std::vector<Strided> operands;
    std::vector<TensorView> views;
    for (int i = 0; i < op.traits.arity; ++i) {
      const Shape own = random() % 3 == 0 ? RandomlyBroadcastFrom(shape, random) : shape;
      operands.push_back(RandomView(RandomDType(op, random), own, random));
      views.emplace_back(operands.back().view);
    }
    const std::array<std::optional<DType>, 6> casts = {DType::kFloat16, DType::kComplex128};
    ExpectAsNaive(op, views, casts[random() % casts.size()]);
  });
}

TEST_P(BackendTest, TransposedInputsOfEveryElementSize) {
  const std::vector<Shape> shapes = {{2, 272, 416}, {2, 144, 136}, {3, 131, 77}, {1, 16, 16}};
  const std::vector<DType> dtypes = {DType::kInt8, DType::kFloat16, DType::kFloat32,
                                     DType::kComplex64, DType::kComplex128};
  helpers_.ParallelFor(std::ssize(shapes) * std::ssize(dtypes), [&](std::int64_t i) {
    const Shape& shape = shapes[i % shapes.size()];
    const Tensor x = RandomTensor(dtypes[i / shapes.size()], shape, -100, 100, i);
    const auto [batch, rows, columns] = std::tie(shape[0], shape[1], shape[2]);
    ExpectAsNaive(Op("abs"), {{x.dtype(), x.bytes().data(), shape, {rows * columns, 1, rows}}});
    ExpectAsNaive(Op("abs"),
                  {{x.dtype(), x.bytes().data(), {rows, batch, columns}, {1, rows, rows * batch}}});
  });
}

TEST_P(BackendTest, TransposedInputsAtEveryMisalignmentBesideOthers) {
  const std::vector<DType> dtypes = {DType::kInt8, DType::kFloat16, DType::kFloat32,
                                     DType::kFloat64};
  helpers_.ParallelFor(17 * std::ssize(dtypes), [&](std::int64_t i) {
    const std::int64_t rows = 120 + i / 4;
    const std::int64_t columns = 241 + i / 4 * 3 % 17;
    const Tensor x = RandomTensor(dtypes[i % 4], {columns, rows}, -3, 3, i);
    const Tensor y = RandomTensor(dtypes[i % 4], {rows, columns}, -3, 3, i + 1);
    const TensorView transposed(x.dtype(), x.bytes().data(), {rows, columns}, {1, rows});
    ExpectAsNaive(Op("logaddexp2"), {transposed, y});
    for (const Strides& strides : {Strides{0, 1}, Strides{1, 0}, Strides{1, rows}}) {
      ExpectAsNaive(Op("logaddexp2"),
                    {transposed, {y.dtype(), y.bytes().data(), {rows, columns}, strides}});
    }
    ExpectAsNaive(Op("logaddexp2"), {transposed, y}, DType::kFloat16);
  });
}

TEST_P(BackendTest, PositionsBesideAMisalignedTransposedInput) {
  const std::vector<std::int16_t> zeros(std::size_t{131} * 141);
  std::vector<std::int16_t> positions(zeros.size());
  std::iota(positions.begin(), positions.end(), 0);
  EXPECT_TRUE(Same(Evaluate("x + reshape(arange(131 * 141), (131, 141))",
                            {{"x", TensorView(zeros.data(), {131, 141}, {1, 131})}}, DType::kInt16),
                   TensorView(positions.data(), {131, 141})));
}

TEST_P(BackendTest, BroadcastRowsThatVectorsStraddle) {
  for (const std::int64_t columns : {3, 9, 255, 2'051}) {
    const Tensor x = RandomTensor(DType::kFloat16, {7, columns}, -3, 3, 1);
    const Tensor y = RandomTensor(DType::kFloat16, {2 * columns + 1}, -3, 3, 2);
    ExpectAsNaive(Op("logaddexp2"), {x, {y.dtype(), y.bytes().data(), {columns}, {2}}});
    ExpectAsNaive(Op("logaddexp2"), {x, {y.dtype(), y.bytes().data(), {7, 1}}});
  }
}

TEST_P(BackendTest, EveryLengthAroundAVectorAndABlock) {
  const Tensor x = RandomTensor(DType::kFloat16, {70'000}, -10, 10, 1);
  for (const std::int64_t around : {9, 64, 1024, 2048, 4096, 65'536}) {
    for (std::int64_t count = around - 9; count <= around + 9; ++count) {
      ExpectAsNaive(Op("exp2"), {{x.dtype(), x.bytes().data(), {count}}});
    }
  }
}

TEST_P(BackendTest, EveryCastMatchesTheHosts) {
  const auto reference = engine::Engine::Create(
      cpu::NewBackend({.instruction_set = cpu::InstructionSet::kBaseline}), {64_MiB});
  helpers_.ParallelFor(std::ssize(AllDTypes()), [&](std::int64_t i) {
    const Tensor x = RandomBits(AllDTypes()[i], {20'000}, i);
    std::string program;
    std::vector<std::optional<DType>> dtypes;
    for (const DType to : AllDTypes()) {
      if (KindOf(to) < KindOf(x.dtype())) continue;
      program += "x, ";
      dtypes.emplace_back(to);
    }
    TW_ASSERT_OK_AND_ASSIGN(const auto got, EvaluateLocal(*engine_, program, {{"x", x}}, dtypes));
    TW_ASSERT_OK_AND_ASSIGN(const auto want,
                            EvaluateLocal(**reference, program, {{"x", x}}, dtypes));
    for (std::size_t k = 0; k < got.size(); ++k) EXPECT_TRUE(Same(got[k], want[k])) << x.dtype();
  });
}

TEST_P(BackendTest, GivesTheBitsOfEveryCpuInstructionSetInEveryDtype) {
  for (const cpu::InstructionSet set : cpu::SupportedInstructionSets()) {
    const auto reference =
        engine::Engine::Create(cpu::NewBackend({.instruction_set = set}), {64_MiB});
    helpers_.ParallelFor(std::ssize(AllDTypes()), [&](std::int64_t i) {
      const DType dtype = AllDTypes()[i];
      for (const ir::Op& op : ir::CoreOps()) {
        if (!ir::ComputeDType(op, dtype)) continue;
        const auto [low, high] = op.traits.useful_range;
        for (const Tensor& x :
             {RandomBits(dtype, {8193}, i), RandomTensor(dtype, {8193}, low, high, i)}) {
          const std::vector<Input> inputs = {
              {"x", TensorView(dtype, x.bytes().data(), {8192})},
              {"y", TensorView(dtype, &x.bytes()[SizeOf(dtype)], {8192})}};
          EXPECT_TRUE(Same(Evaluate(PlainProgram(op), inputs),
                           EvaluateLocal(**reference, PlainProgram(op), inputs).value().at(0)))
              << op.traits.name << " of " << dtype;
        }
      }
    });
  }
}

TEST_P(BackendTest, FusingChangesNoBit) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
    const Tensor x = RandomTensor(dtype, {5000}, -1, 1, 1);
    const Tensor y = RandomTensor(dtype, {5000}, -9, 9, 2);
    const Tensor erfinv = Evaluate("erfinv(x)", {{"x", x}});
    const Tensor abs = Evaluate("abs(x)", {{"x", y}});
    const Tensor left = Evaluate("exp2(x)", {{"x", erfinv}});
    const Tensor right = Evaluate("i0e(x)", {{"x", abs}});
    EXPECT_TRUE(Same(Evaluate("logaddexp2(exp2(erfinv(x)), i0e(abs(y)))", {{"x", x}, {"y", y}}),
                     Evaluate("logaddexp2(x, y)", {{"x", left}, {"y", right}})));
  }
}

TEST_P(BackendTest, LongProgramsAndManyOperands) {
  std::vector<Tensor> tensors;
  std::vector<Input> inputs;
  std::string program = "t = x0;";
  for (int i = 0; i < 64; ++i) {
    tensors.push_back(RandomTensor(DType::kFloat32, {3001}, -5, 5, i));
    inputs.push_back({"x" + std::to_string(i), tensors.back()});
    program += "t = logaddexp2(i0e(t), " + inputs.back().name + ");";
  }
  Tensor want = Tensor::CopyOf(tensors.front()).value();
  for (const Tensor& x : tensors) {
    want =
        EvaluateNaively(Op("logaddexp2"), {EvaluateNaively(Op("i0e"), {want}, {3001}), x}, {3001});
  }
  EXPECT_TRUE(Same(Evaluate(program + "t", inputs), want));
}

// Ends each launch once it has done `share` of its stage, or the least that the backend can.
class ImpatientStream final : public DeviceStream {
 public:
  ImpatientStream(std::unique_ptr<DeviceStream> real, double share, std::atomic<int>& cuts)
      : real_(std::move(real)), share_(share), cuts_(cuts) {}

  absl::StatusOr<Memory> Allocate(std::size_t bytes) override { return real_->Allocate(bytes); }
  absl::Status Zero(std::byte* memory, std::size_t bytes) override {
    return real_->Zero(memory, bytes);
  }
  absl::Status Copy(const std::byte* from, std::byte* to, std::size_t bytes) override {
    return real_->Copy(from, to, bytes);
  }
  absl::Status Launch(const Kernel& kernel, const plan::Stage& stage,
                      std::span<std::byte* const> buffers, Part part) override {
    part.until = part.progress->share() + share_;
    absl::Status status = real_->Launch(kernel, stage, buffers, part);
    if (!part.progress->done()) ++cuts_;
    return status;
  }
  absl::Status Mark() override { return real_->Mark(); }
  bool IsIdle() override { return real_->IsIdle(); }
  absl::StatusOr<Intervals> Wait(WaitMode mode) override { return real_->Wait(mode); }

 private:
  const std::unique_ptr<DeviceStream> real_;
  const double share_;
  std::atomic<int>& cuts_;
};

class Impatient final : public Backend {
 public:
  Impatient(std::unique_ptr<Backend> real, double share, std::atomic<int>& cuts)
      : real_(std::move(real)), share_(share), cuts_(cuts) {}

  const Info& info() const override { return real_->info(); }
  absl::StatusOr<Memory> AllocateHost(std::size_t bytes) override {
    return real_->AllocateHost(bytes);
  }
  std::string KernelKey(const plan::Stage& stage) const override { return real_->KernelKey(stage); }
  absl::StatusOr<std::unique_ptr<Kernel>> Compile(const plan::Stage& stage) override {
    return real_->Compile(stage);
  }
  // The most that any stage asks for, so that even a modest fold is cut inside its blocks.
  std::size_t WorkspaceBytes(const Kernel& /*kernel*/,
                             const plan::Stage& /*stage*/) const override {
    return 16_MiB;
  }
  absl::StatusOr<std::unique_ptr<DeviceStream>> NewStream(Priority priority) override {
    TW_ASSIGN_OR_RETURN(std::unique_ptr<DeviceStream> real, real_->NewStream(priority));
    return std::make_unique<ImpatientStream>(std::move(real), share_, cuts_);
  }

 private:
  const std::unique_ptr<Backend> real_;
  const double share_;
  std::atomic<int>& cuts_;
};

TEST_P(BackendTest, LaunchingInPartsChangesNoBit) {
  const Tensor x = RandomTensor(DType::kFloat32, {1051, 1028}, 0.99, 1.01, 1);
  const std::array programs = {"x * x",
                               "x.T + 1",
                               "prod(x)",
                               "sum(x[:, 1:])",
                               "var(x, 0)",
                               "sum(x, 1)",
                               "sum(float64(x[:99]) % 0.3)",
                               "cumsum(reshape(x, -1)[:-3])",
                               "cumsum(x, 0)",
                               "cumsum(x, 1)",
                               "x[int8(x[0])] - mean(x)"};
  for (const double share : {0.0, 0.3}) {
    std::atomic<int> cuts = 0;
    const auto in_parts = engine::Engine::Create(
        std::make_unique<Impatient>(NewBackend(GetParam()).value(), share, cuts), {128_MiB});
    helpers_.ParallelFor(std::ssize(programs), [&](std::int64_t i) {
      EXPECT_TRUE(Same(EvaluateLocal(**in_parts, programs[i], {{"x", x}}).value().at(0),
                       Evaluate(programs[i], {{"x", x}})))
          << programs[i];
    });
    EXPECT_GT(cuts, std::ssize(programs));
  }
}

TEST_P(BackendTest, AnyNonzeroByteIsTrue) {
  const std::vector<std::uint8_t> bytes = {0, 1, 2, 255};
  const TensorView x(DType::kBool, bytes.data(), {4});
  EXPECT_TRUE(Same(Evaluate("exp2(x)", {{"x", x}}), std::vector<float>{1, 2, 2, 2}));
  EXPECT_TRUE(Same(Evaluate("abs(x)", {{"x", x}}), std::array{false, true, true, true}));
}

// A short pattern, broadcast, so that only the result needs gigabytes.
TEST_P(BackendTest, WritesEveryOneOfMoreThan2To31Elements) {
  if (UsableMemory() < 8_GiB) GTEST_SKIP() << "needs 8 GiB of memory";
  constexpr std::int64_t kPeriod = 65'537;
  constexpr std::int64_t kRows = 32'769;
  Start(2_GiB + 64_MiB);
  const Tensor pattern = RandomBits(DType::kInt8, {kPeriod}, 1);
  const TensorView x(pattern.values<std::int8_t>().data(), {kRows, kPeriod}, {0, 1});
  TW_ASSERT_OK_AND_ASSIGN(const LocalPlan local, LowerLocal("abs(x)", {{"x", x}}));

  const engine::CallContext context;
  TW_ASSERT_OK_AND_ASSIGN(const engine::Job job,
                          StartFuture(engine_->Admit(local.plan, context)).get());
  std::ranges::copy(pattern.bytes(), job.buffers[0].data.get());
  ASSERT_TRUE(IsOk(StartFuture(engine_->Run(job, context)).get()));
  const Tensor want = EvaluateNaively(Op("abs"), {pattern}, {kPeriod});
  for (std::int64_t row = 0; row < kRows; ++row) {
    ASSERT_EQ(std::memcmp(job.buffers[1].data.get() + row * kPeriod, want.bytes().data(), kPeriod),
              0)
        << "row " << row;
  }
}

}  // namespace
}  // namespace tensorwire::testing
