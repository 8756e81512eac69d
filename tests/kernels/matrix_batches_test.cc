// What holds for every function of linear algebra: layouts, repeated runs, slices and costs.

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <deque>
#include <variant>

#include "core/host.h"
#include "kernels/cuda/device/matrices.cuh"
#include "kernels/run.h"
#include "tests/kernels/matrix_reference.h"

#ifdef TENSORWIRE_HAS_CUDA
#include "kernels/cuda/compiler.h"
#include "kernels/cuda/library/matrix_kernels.h"
#endif

namespace tensorwire::testing {
namespace {

std::string EveryFunction() {
  return RowAndColumn() +
         "q, r = qr(a); w, v = eigh(a); l, x = eig(a); u, s, vh = svd(a); b = a[..., :2]; "
         "solve(a, b), inv(a), det(a), cholesky(where(i == j, a + 2 * n, a)), "
         "q, r, w, v, l, x, u, s, vh, "
         "lstsq(a, b)[0], solve_triangular(a, b, 1, true), solve_triangular(a, b)";
}

std::vector<plan::LibraryCall> CallsOf(const std::string& program) {
  std::vector<plan::LibraryCall> calls;
  const LocalPlan lowered = LowerLocal(program, {}).value();
  for (const plan::Step& step : lowered.plan.steps) {
    if (const auto* call = std::get_if<plan::LibraryCall>(&step)) calls.push_back(*call);
  }
  return calls;
}

class MatrixBatches : public LinearAlgebraTest {};
TW_ON_EACH_BACKEND(MatrixBatches);

TEST_P(MatrixBatches, OperandsMayHaveAnyLayout) {
  const Tensor memory = Random(DType::kFloat64, {2000});
  for (const std::int64_t n : {3, 10}) {
    // Transposed, reversed with gaps, and a repeated matrix whose rows overlap.
    for (const Strides& strides :
         {Strides{n * n, 1, n}, Strides{-3 * n * n, 3 * n, -2}, Strides{0, 1, 1}}) {
      const TensorView view(&memory.values<double>()[1000], {3, n, n}, strides);
      TW_ASSERT_OK_AND_ASSIGN(const Tensor dense, Tensor::CopyOf(view));
      TW_ASSERT_OK_AND_ASSIGN(const auto got, Try(EveryFunction(), {{"a", view}, {"n", n}}));
      TW_ASSERT_OK_AND_ASSIGN(const auto want, Try(EveryFunction(), {{"a", dense}, {"n", n}}));
      // The last three add in an order that depends on the layout.
      for (std::size_t i = 0; i < got.size(); ++i) {
        if (i + 3 < got.size()) {
          EXPECT_TRUE(Same(got[i], want[i])) << i;
        } else {
          EXPECT_LE(Number("max(abs(x - y)) / max(abs(y))", {{"x", got[i]}, {"y", want[i]}}),
                    1e-10);
        }
      }
    }
  }
}

TEST_P(MatrixBatches, EveryRunGivesTheSameBitsBesideOthers) {
  for (const MatrixSize& size : {MatrixSize{{150}, 4}, {{20}, 12}, {{}, 110}}) {
    const Tensor a = Random(DType::kFloat32, size.Of(size.n, size.n));
    const std::vector<Input> inputs = {{"a", a}, {"n", size.n}};
    TW_ASSERT_OK_AND_ASSIGN(const auto want, Try(EveryFunction(), inputs));
    helpers_.ParallelFor(3, [&](std::int64_t /*run*/) {
      TW_ASSERT_OK_AND_ASSIGN(const auto got, Try(EveryFunction(), inputs));
      for (std::size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(Same(got[i], want[i])) << i;
    });
  }
}

TEST_P(MatrixBatches, ALongBatchIsDoneToItsEnd) {
  // The eigenvalues of [[k, 1], [1, k]] are k - 1 and k + 1.
  const std::string batch = "n = 2; " + RowAndColumn() +
                            "k = arange(2.0, 40002)[:, None]; a = where(i == j, k[:, None], 1); ";
  for (const char* ratio : {"eigvalsh(a) / (k - 1 + 2 * j)", "svdvals(a) / (k + 1 - 2 * j)",
                            "solve(a, full(2, 1)) * (k + 1)"}) {
    EXPECT_LE(Number(batch + "max(abs(" + ratio + " - 1))"), Bound(DType::kFloat64, 2)) << ratio;
  }
}

TEST_P(MatrixBatches, ACallStopsBetweenMatricesAtItsDeadline) {
  const plan::Step step = CallsOf("eigvals(normal((40, 20, 20), 1))").at(0);
  const auto& call = std::get<plan::LibraryCall>(step);
  TW_ASSERT_OK_AND_ASSIGN(const auto backend, NewBackend(GetParam()));
  TW_ASSERT_OK_AND_ASSIGN(const auto stream, backend->NewStream(Backend::Priority::kNormal));
  TW_ASSERT_OK_AND_ASSIGN(const auto routine, KernelFor(*backend, step));
  TW_ASSERT_OK_AND_ASSIGN(const auto bytes, WorkspaceBytesOf(*backend, routine.get(), step));
  TW_ASSERT_OK_AND_ASSIGN(const Memory memory, stream->Allocate(3_MiB + bytes));
  ASSERT_TRUE(IsOk(stream->Zero(memory.get(), 3_MiB)));
  std::array<std::byte*, 16> buffers = {};
  buffers.at(call.inputs[0].view.buffer) = memory.get();
  buffers.at(call.outputs[0].view.buffer) = memory.get() + 1_MiB;
  buffers.at(call.outputs[1].view.buffer) = memory.get() + 2_MiB;

  for (const bool by_clock : {true, false}) {
    StageProgress progress{.workspace = memory.get() + 3_MiB};
    Part part{&progress};
    if (by_clock) part.deadline = {};
    if (!by_clock) part.until = 0.1;
    ASSERT_TRUE(IsOk(LaunchStep(*stream, routine.get(), step, buffers, part)));
    ASSERT_TRUE(IsOk(stream->Wait(DeviceStream::WaitMode::kSleep)));
    EXPECT_GT(progress.launched, 0);
    // Each of the CPU's threads takes one piece before it looks at the clock.
    EXPECT_LE(progress.launched, by_clock ? UsableCores() : 4);
  }
}

// Memory whose next page cannot be read.
class BeforeAGuardPage {
 public:
  explicit BeforeAGuardPage(std::size_t bytes) : bytes_(bytes) {
    mprotect(mapping_, kHalf, PROT_READ | PROT_WRITE);
  }
  BeforeAGuardPage(const BeforeAGuardPage&) = delete;
  ~BeforeAGuardPage() { munmap(mapping_, 2 * kHalf); }

  std::byte* data() const { return static_cast<std::byte*>(mapping_) + kHalf - bytes_; }

 private:
  static constexpr std::size_t kHalf = 4_MiB;
  const std::size_t bytes_;
  void* const mapping_ = mmap(nullptr, 2 * kHalf, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

// OpenBLAS reads past the operands of these, if it is given them as they are.
TEST(Lapack, ReadsNothingPastItsOperands) {
  TW_ASSERT_OK_AND_ASSIGN(const auto backend, NewBackend("cpu"));
  TW_ASSERT_OK_AND_ASSIGN(const auto stream, backend->NewStream(Backend::Priority::kNormal));
  for (const char* program :
       {"svdvals(full((14, 14), 1j))", "svd(full((19, 11), 1j))", "svd(full((60, 9), 1j), false)",
        "solve_triangular(full((146, 146), 1j).T, full(146, 1j), lower=true)",
        "solve_triangular(full((146, 146), 1j), full(146, 1j), 1, lower=true)"}) {
    const plan::Step step = CallsOf(program).at(0);
    const auto& call = std::get<plan::LibraryCall>(step);
    std::deque<BeforeAGuardPage> memory;
    std::array<std::byte*, 16> buffers = {};
    for (const auto& operands : {call.inputs, call.outputs}) {
      for (const auto& [dtype, shape, view] : operands) {
        const Tensor values = RandomTensor(dtype, shape, 1, 2, 1);
        buffers.at(view.buffer) = memory.emplace_back(values.bytes().size()).data();
        std::ranges::copy(values.bytes(), buffers.at(view.buffer));
      }
    }
    TW_ASSERT_OK_AND_ASSIGN(const auto routine, KernelFor(*backend, step));
    TW_ASSERT_OK_AND_ASSIGN(const auto bytes, WorkspaceBytesOf(*backend, routine.get(), step));
    StageProgress progress{.workspace = memory.emplace_back(bytes).data()};
    EXPECT_TRUE(IsOk(LaunchStep(*stream, routine.get(), step, buffers, {&progress}))) << program;
  }
}

TEST(MatrixPlans, AMatrixIsFactorisedOnce) {
  const auto calls = CallsOf(
      "a = normal((9, 9), 1); solve(a, normal((500, 9, 1), 2)), det(a), slogdet(a)[1], inv(a)");
  EXPECT_EQ(std::ranges::count(calls, "lu", &plan::LibraryCall::routine), 1);
  EXPECT_EQ(std::ranges::find(calls, "lu", &plan::LibraryCall::routine)->most_pieces, 1);
  EXPECT_EQ(CallsOf("qr(normal((9, 9), 1))[1]").size(), 1);
}

TEST(MatrixPlans, TheDefaultLimitOfAGpuAdmitsEveryFunctionAt8192) {
  for (const auto& call :
       CallsOf("n = 8192; a = complex128(normal((2, n, n), 1)); " + EveryFunction())) {
    EXPECT_LE(call.work / static_cast<double>(call.divisible ? call.most_pieces : 1), 0x1p46)
        << call.routine;
  }
}

TEST(MatrixKernels, ACholeskyFactorIsNanFromWhereItStopped) {
  const double nan = std::nan("");
  std::array<double, 18> a = {2, 7, 7, 9, -5, 7, 1, 1, 5, 2, 7, 7, 9, 5, 7, 1, 1, 5};
  const std::array<double, 18> want = {2, 0, 0, nan, nan, 0, nan, nan, nan,
                                       2, 0, 0, 9,   5,   0, 1,   1,   5};
  std::array<int, 2> status = {2, 0};
  const ops::MatrixBatch batch{.count = 2,
                               .n = 3,
                               .k = 9,
                               .a = {reinterpret_cast<char*>(a.data()), 9 * sizeof(double)},
                               .status = {reinterpret_cast<char*>(status.data()), sizeof(int)}};
  for (int thread = 0; thread < 64; ++thread) {
    ops::small::RunThread<ops::small::FinishCholesky, double>(batch, thread);
  }
  EXPECT_TRUE(Same(a, want));
  EXPECT_EQ(status, (std::array{2, 0}));
}

#ifdef TENSORWIRE_HAS_CUDA
TEST(MatrixKernels, Compile) {
  TW_ASSERT_OK_AND_ASSIGN(const cuda::Compiler compiler, cuda::Compiler::Load());
  for (const DType dtype : {DType::kFloat64, DType::kComplex64}) {
    EXPECT_TRUE(IsOk(compiler.Compile(cuda::MatrixKernels::Source(dtype), {90})));
  }
}
#endif

}  // namespace
}  // namespace tensorwire::testing
