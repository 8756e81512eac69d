// The steps that a Fourier transform takes, and how they may be cut.

#include <algorithm>
#include <cstring>
#include <string>
#include <variant>
#include <vector>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/lang/build_program.h"
#include "kernels/plan/fourier_batch.h"
#include "kernels/run.h"
#include "tests/kernels/on_each_backend.h"

namespace tensorwire::testing {
namespace {

// Of a resident `x`.
plan::Plan FourierPlan(const std::string& text, DType dtype, const Shape& shape,
                       const std::optional<plan::TensorArgument>& destination = {},
                       const plan::Options& options = {}) {
  const ir::Program program = lang::BuildProgram({text, {{"x", dtype}}}).value();
  const std::vector<plan::Argument> arguments = {plan::TensorArgument{shape, {}, true}};
  const std::vector<std::size_t> bytes = {ElementCount(shape) * SizeOf(dtype)};
  return plan::Lower(program, arguments, {}, {bytes, {&destination, 1}}, options).value();
}

// "s" for a stage, and for a call the number of its axes.
std::string StepsOf(const std::string& text, DType dtype, const Shape& shape,
                    const plan::Options& options = {}) {
  std::string steps;
  for (const plan::Step& step : FourierPlan(text, dtype, shape, {}, options).steps) {
    const auto* call = std::get_if<plan::LibraryCall>(&step);
    steps += call != nullptr ? std::to_string(plan::FourierBatch::Of(*call).lengths.size()) : "s";
  }
  return steps;
}

TEST(FourierSteps, AreOneCallWhereTheOperandLiesAndOneStageOnEitherSide) {
  constexpr DType kComplex = DType::kComplex64;
  EXPECT_EQ(StepsOf("fft(x)", kComplex, {100, 64}), "1");
  EXPECT_EQ(StepsOf("fft(x, axis=0)", kComplex, {100, 64}), "1");
  EXPECT_EQ(StepsOf("fft(x, axis=1)", kComplex, {100, 1024, 1024}), "1");
  EXPECT_EQ(StepsOf("fftn(x)", kComplex, {8, 1, 8, 8}), "3");
  EXPECT_EQ(StepsOf("fftn(x)", kComplex, {8, 8, 8, 8}), "31");
  EXPECT_EQ(StepsOf("rfft2(x)", DType::kFloat32, {100, 64, 64}), "2");
  EXPECT_EQ(StepsOf("abs(ifft(x * x, 32))", kComplex, {100, 64}), "s1s");
  // Many small slabs are moved, and reals at an odd offset are copied.
  EXPECT_EQ(StepsOf("ifft(x, axis=1)", kComplex, {100, 8, 8}), "s1s");
  EXPECT_EQ(StepsOf("rfft(x)", DType::kFloat32, {99}), "1");
  EXPECT_EQ(StepsOf("rfft(x)", DType::kFloat32, {2, 99}), "s1s");  // As complex numbers.
  EXPECT_EQ(StepsOf("rfft(x[2:])", DType::kFloat32, {100}), "1");
  EXPECT_EQ(StepsOf("rfft(x[1:])", DType::kFloat32, {100}), "s1");
}

TEST(FourierSteps, CopyNothingForTheCpu) {
  const plan::Options cpu = {.suit_cufft = false};
  EXPECT_EQ(StepsOf("fft(x, axis=1)", DType::kComplex64, {100, 8, 8}, cpu), "1");
  EXPECT_EQ(StepsOf("hfft(x)", DType::kComplex64, {100, 8}, cpu), "s1");
  EXPECT_EQ(StepsOf("irfftn(x, norm='forward')", DType::kComplex64, {8, 8, 8}, cpu), "21");
}

TEST(FourierSteps, FastLengthsAreTheLeastEvenOnesWithSmallFactors) {
  std::int64_t next = 0;
  for (std::int64_t n = 4096; n > 0; --n) {
    std::int64_t rest = n;
    for (const int factor : {2, 3, 5, 7}) {
      while (rest % factor == 0) rest /= factor;
    }
    if (rest == 1 && n % 2 == 0) next = n;
    ASSERT_EQ(plan::FastFourierLength(n), next) << n;
  }
}

// Runs a plan with one resident input, and gives its result's buffer. Each step takes `parts`.
std::vector<std::byte> RunInParts(Backend& backend, const plan::Plan& plan, const Tensor& x,
                                  int parts, int* launches = nullptr) {
  const auto stream = backend.NewStream(Backend::Priority::kNormal).value();
  const std::size_t result_bytes = plan.buffers[plan.outputs[0].buffer].bytes;
  const Memory host = backend.AllocateHost(std::max(x.bytes().size(), result_bytes)).value();
  std::ranges::copy(x.bytes(), host.get());
  std::vector<Memory> memory;
  const auto allocate = [&](std::size_t bytes) {
    return memory.emplace_back(stream->Allocate(std::max<std::size_t>(bytes, 1)).value()).get();
  };
  std::vector<std::byte*> buffers(plan.buffers.size());
  std::ranges::transform(plan.buffers, buffers.begin(), allocate, &plan::Plan::Buffer::bytes);
  EXPECT_TRUE(IsOk(stream->Copy(host.get(), buffers[0], x.bytes().size())));
  for (const plan::Step& step : plan.steps) {
    const std::unique_ptr<Kernel> kernel = KernelFor(backend, step).value();
    StageProgress progress = {allocate(WorkspaceBytesOf(backend, kernel.get(), step).value())};
    for (int i = 1; !progress.done() && !::testing::Test::HasFailure(); ++i) {
      EXPECT_TRUE(
          IsOk(LaunchStep(*stream, kernel.get(), step, buffers, {&progress, 1.0 * i / parts})));
      EXPECT_TRUE(IsOk(stream->Wait(DeviceStream::WaitMode::kSleep)));
      if (launches != nullptr && std::holds_alternative<plan::LibraryCall>(step)) ++*launches;
    }
  }
  EXPECT_TRUE(IsOk(stream->Copy(buffers[plan.outputs[0].buffer], host.get(), result_bytes)));
  EXPECT_TRUE(IsOk(stream->Wait(DeviceStream::WaitMode::kSleep)));
  return {host.get(), host.get() + result_bytes};
}

TEST(FourierSteps, GiveTheSameBitsOnAnyNumberOfThreads) {
  const std::unique_ptr<Backend> alone = cpu::NewBackend({.threads = 1});
  const std::unique_ptr<Backend> team = cpu::NewBackend({.threads = 3});
  // Threads share the lines of the first, and the one line of the second.
  for (const Shape& shape : {Shape{300, 131}, Shape{1 << 18}}) {
    const Tensor x = RandomTensor(DType::kComplex64, shape, -1, 1, 1);
    const plan::Plan plan = FourierPlan("fftn(x)", x.dtype(), shape);
    EXPECT_TRUE(RunInParts(*alone, plan, x, 1) == RunInParts(*team, plan, x, 1));
  }
}

class FourierParts : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    absl::StatusOr<std::unique_ptr<Backend>> backend = NewBackend(GetParam());
    TW_SKIP_WITHOUT_GPU(backend.status());
    backend_ = *std::move(backend);
  }

  std::unique_ptr<Backend> backend_;
};
TW_ON_EACH_BACKEND(FourierParts);

TEST_P(FourierParts, GiveTheSameBitsHoweverABatchIsCut) {
  const Shape shape = {4, 6, 9, 10};
  for (const std::string name : {"fft2", "rfft2", "irfft2"}) {
    const Tensor x =
        RandomTensor(name == "rfft2" ? DType::kFloat64 : DType::kComplex128, shape, -1, 1, 2);
    const plan::Plan plan = FourierPlan(name + "(x, axes=(1, 2))", x.dtype(), shape);
    const std::vector<std::byte> whole = RunInParts(*backend_, plan, x, 1);
    for (const int parts : {1, 2, 4}) {
      int launches = 0;
      EXPECT_TRUE(RunInParts(*backend_, plan, x, parts, &launches) == whole) << name << parts;
      if (name == "fft2") {
        EXPECT_EQ(launches, parts);
      } else if (!backend_->info().has_device_memory) {  // A GPU's reals are in one small piece.
        EXPECT_GE(launches, parts) << name;
      }
    }
  }
}

TEST_P(FourierParts, MayWriteOverTheirOwnOperand) {
  const Tensor x = RandomTensor(DType::kComplex64, {12, 12}, -1, 1, 3);
  const auto run = [&](const std::string& text, const std::optional<plan::TensorArgument>& into) {
    return RunInParts(*backend_, FourierPlan(text, x.dtype(), x.shape(), into), x, 1);
  };
  EXPECT_TRUE(run("fft(x)", {{x.shape(), {}, true}}) == run("fft(x)", {}));
  EXPECT_TRUE(run("fft2(x)", {{x.shape(), {0, 0, {1, 12}}, true}}) == run("fft2(x).T", {}));
}

// A GPU takes a batch in pieces of 2^25 elements, and here the last is shorter. Row i is a cosine
// of frequency i % 100 + 1.
TEST_P(FourierParts, CoverABatchOfSeveralPieces) {
  const std::int64_t rows = backend_->info().has_device_memory ? 40'000 : 21;
  TW_ASSERT_OK_AND_ASSIGN(const auto engine, engine::Engine::Create(std::move(backend_),
                                                                    {.host_memory_limit = 16_MiB}));
  TW_ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> errors, EvaluateLocal(*engine, R"(
      f = arange(rows)[:, None] % 100 + 1
      x = cos(f * arange(1000) % 1000 * (2 * pi / 1000))
      y = rfft(x, norm='forward')
      max(abs(y - 0.5 * (arange(501) == f))), max(abs(irfft(y, 1000, norm='forward') - x)))",
                                                                          {{"rows", rows}}));
  EXPECT_LT(ValueAt(errors[0], 0), 1e-14);
  EXPECT_LT(ValueAt(errors[1], 0), 1e-13);
}

}  // namespace
}  // namespace tensorwire::testing
