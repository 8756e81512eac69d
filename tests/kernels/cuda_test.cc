// What can be tested of the CUDA backend with no GPU: the choice of loop, and that kernels compile.

#include <cstdint>
#include <random>
#include <vector>

#include <absl/numeric/int128.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "core/host.h"
#include "core/memory.h"
#include "core/thread_pool.h"
#include "kernels/cuda/codegen.h"
#include "kernels/cuda/compiler.h"
#include "kernels/cuda/kernel_layout.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/library/loader.h"
#include "tests/support/local.h"
#include "tests/support/matchers.h"

namespace tensorwire::testing {
namespace {

using cuda::Access;
using Accesses = absl::InlinedVector<Access, 4>;

// Planning reads no elements.
TensorView Fake(const Shape& shape, const Strides& strides = {}, DType dtype = DType::kFloat32) {
  static const std::vector<std::byte> somewhere(1_MiB);
  return {dtype, &somewhere[somewhere.size() / 2], shape, strides};
}

plan::Stage StageOf(const std::string& program, const std::vector<Input>& inputs) {
  return *LowerLocal(program, inputs).value().plan.Stages().at(0);
}

cuda::KernelLayout LayoutOf(const std::string& program, const std::vector<Input>& inputs) {
  return cuda::ChooseLayout(StageOf(program, inputs), {});
}

std::string SourceOf(const plan::Stage& stage) {
  return cuda::GenerateSource(stage, cuda::ChooseLayout(stage, {}));
}

TEST(CudaLayout, ContiguousOperandsGetSixteenByteAccesses) {
  const cuda::KernelLayout layout = LayoutOf("exp2(x)", {{"x", Fake({5, 7, 11})}});
  EXPECT_EQ(layout.rank, 1);
  EXPECT_EQ(layout.width, 4);
  EXPECT_EQ(layout.access, (Accesses{Access::kFlat, Access::kFlat}));
  EXPECT_EQ(LayoutOf("exp2(x)", {{"x", Fake({99}, {}, DType::kFloat16)}}).width, 8);
  EXPECT_EQ(LayoutOf("exp2(x)", {{"x", Fake({99}, {}, DType::kInt8)}}).width, 4);
}

TEST(CudaLayout, BroadcastsKeepWideAccessesWhereRowsAllowIt) {
  const auto access_of_y = [](const Shape& x, const Shape& y) {
    return LayoutOf("logaddexp2(x, y)", {{"x", Fake(x)}, {"y", Fake(y)}}).access[1];
  };
  EXPECT_EQ(access_of_y({9, 64}, {64}), Access::kRow);
  EXPECT_EQ(access_of_y({9, 64}, {9, 1}), Access::kRepeated);
  EXPECT_EQ(access_of_y({9, 63}, {}), Access::kRepeated);
  EXPECT_EQ(access_of_y({9, 63}, {63}), Access::kScattered);
}

TEST(CudaLayout, TransposedInputsAreTiled) {
  const cuda::KernelLayout layout = LayoutOf("exp2(x)", {{"x", Fake({200, 104}, {1, 200})}});
  EXPECT_GT(layout.tile_side, 0);
  EXPECT_EQ(layout.width, 4);
  EXPECT_EQ(layout.access, (Accesses{Access::kTransposed, Access::kRow}));
  EXPECT_EQ(layout.tile_skew, 0);
  // These rows are whole vectors, but not whole sectors.
  EXPECT_EQ(LayoutOf("exp2(x)", {{"x", Fake({200, 100}, {1, 200})}}).tile_skew, 8);
  EXPECT_EQ(LayoutOf("exp2(x)", {{"x", Fake({200, 3}, {1, 200})}}).tile_side, 0);
}

TEST(CudaLayout, RaggedTilesKeepWideAccessesForWhatIsAlignedLikeTheOutput) {
  const auto layout_beside = [](const TensorView& y) {
    return LayoutOf("x + y", {{"x", Fake({201, 101}, {1, 201})}, {"y", y}});
  };
  const cuda::KernelLayout layout = layout_beside(Fake({201, 101}));
  EXPECT_EQ(layout.width, 4);
  EXPECT_EQ(layout.tile_skew, 8);
  EXPECT_EQ(layout.access, (Accesses{Access::kTransposed, Access::kRow, Access::kRow}));
  EXPECT_EQ(layout_beside(Fake({201, 101}, {105, 1})).access[1], Access::kRow);
  EXPECT_EQ(layout_beside(Fake({201, 101}, {104, 1})).access[1], Access::kScattered);
  EXPECT_EQ(layout_beside(Fake({101})).access[1], Access::kScattered);
  EXPECT_EQ(layout_beside(Fake({201, 1})).access[1], Access::kRepeated);
}

TEST(CudaLayout, FoldsFollowTheirInputThroughMemory) {
  const TensorView matrix = Fake({200, 100});
  const TensorView transposed = Fake({200, 100}, {1, 200});
  for (const auto& [program, x, across] :
       std::vector<std::tuple<std::string, TensorView, bool>>{{"sum(x)", matrix, false},
                                                              {"sum(x)", transposed, false},
                                                              {"sum(x, 1)", matrix, false},
                                                              {"sum(x, 0)", matrix, true},
                                                              {"sum(x, 1)", transposed, true},
                                                              {"cumsum(x, 0)", matrix, true}}) {
    const cuda::KernelLayout layout = LayoutOf(program, {{"x", x}});
    EXPECT_EQ(layout.across, across) << program;
    EXPECT_EQ(layout.width, 4) << program;
    EXPECT_EQ(layout.access[0], Access::kRow) << program;
  }
}

TEST(CudaLayout, AShiftedOutputHasWideAccessesOnlyIfEveryIndexKeepsItAligned) {
  const auto access_of_row = [](std::int64_t columns) {
    const std::vector<Input> inputs = {{"x", Fake({9, columns})}};
    const plan::Plan plan = LowerLocal("x[int8(1), :64] = 0; x", inputs).value().plan;
    return cuda::ChooseLayout(*plan.Stages().back(), {}).access;
  };
  EXPECT_EQ(access_of_row(68), Accesses{Access::kFlat});
  EXPECT_EQ(access_of_row(66), Accesses{Access::kScattered});
}

TEST(CudaLayout, AStencilHasAsMuchInFlightAsACopyAndWritesWholeSectors) {
  const std::vector<Input> inputs = {{"u", Fake({64, 64}, {}, DType::kFloat64)}};
  const auto last_layout = [&](const std::string& program) {
    return cuda::ChooseLayout(*LowerLocal(program, inputs).value().plan.Stages().back(), {});
  };
  const cuda::KernelLayout copy = last_layout("+u");
  const cuda::KernelLayout stencil =
      last_layout("u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]");
  EXPECT_EQ(stencil.width * stencil.steps, copy.width * copy.steps);
  EXPECT_LT(last_layout("u[:32] + u[32:]").steps, copy.steps);
  const cuda::KernelLayout unaligned = last_layout("u[1:-1, 1:-1] = u[2:, 2:]; u");
  EXPECT_EQ(unaligned.width, 1);
  EXPECT_EQ(unaligned.steps, copy.width * copy.steps);
  EXPECT_EQ(last_layout("u[1:-1, 2:] = u[2:, 2:]; u").width, copy.width);
}

TEST(CudaLayout, LogsumexpAlongMemoryHasAsMuchInFlightAsASum) {
  const auto in_flight = [](const std::string& program) {
    const cuda::KernelLayout layout = LayoutOf(program, {{"x", Fake({4096, 4096})}});
    return layout.width * layout.steps;
  };
  EXPECT_EQ(in_flight("logsumexp(x)"), in_flight("sum(x)"));
  EXPECT_LT(in_flight("logsumexp(x, 0)"), in_flight("sum(x, 0)"));
  EXPECT_EQ(in_flight("sum(log(x / 2) - (x - 4)**2 / 3 + log(i0e(x * 5)))"),
            1);  // To compile soon.
}

TEST(CudaLayout, IndicesAreWideOnlyWhenNeeded) {
  const auto wide = [](const Shape& shape, const Strides& strides) {
    return LayoutOf("abs(x)", {{"x", Fake(shape, strides, DType::kInt8)}}).wide_index;
  };
  EXPECT_FALSE(wide({1 << 30}, {1}));
  EXPECT_TRUE(wide({(std::int64_t{1} << 31) + 17}, {1}));
  EXPECT_TRUE(wide({3, 5}, {std::int64_t{1} << 30, 1}));
}

TEST(CudaLayout, DivisorsAreExact) {
  std::mt19937_64 random(1);
  for (const int bits : {32, 64}) {
    const std::uint64_t limit = (std::uint64_t{1} << (bits - 1)) - 1;
    for (int trial = 0; trial < 20'000; ++trial) {
      const std::uint64_t value = 1 + (random() % limit >> random() % (bits - 1));
      const cuda::Divisor divisor = cuda::MakeDivisor(value, bits);
      for (const std::uint64_t n :
           {random() % limit, value - 1, value, limit, limit / value * value - 1}) {
        const std::uint64_t high =
            absl::Uint128Low64(absl::uint128(n) * divisor.multiplier >> bits);
        ASSERT_EQ((high + n) >> divisor.shift, n / value) << n << " / " << value;
      }
    }
  }
}

TEST(CudaSource, HoldsNoneOfTheCallersNamesNumbersOrSizes) {
  EXPECT_EQ(SourceOf(StageOf("logaddexp2(exp2(secret), 3)", {{"secret", Fake({1000})}})),
            SourceOf(StageOf("logaddexp2(exp2(x), y)", {{"x", Fake({3, 5})}, {"y", 0.25}})));
  for (const char* program : {"mean(x * y)", "cumsum(x * y)", "sum(x[1::2] + y)"}) {
    const auto source = [&](std::int64_t count, double y) {
      return SourceOf(StageOf(program, {{"x", Fake({count})}, {"y", y}}));
    };
    EXPECT_EQ(source(1001, 2), source(1 << 28, -0.5)) << program;
  }
}

TEST(CudaSource, CallsTheCostlyComplexOpsOfALongFormula) {
  std::string program;
  for (int i = 0; i < 50; ++i) program += "z = where(abs(z) < 2, z * z + 1, z);";
  const auto source = [&](DType dtype) {
    return SourceOf(StageOf(program + "z", {{"z", Fake({1000}, {}, dtype)}}));
  };
  EXPECT_NE(source(DType::kComplex128).find("ApplyOutOfLine<Abs>"), std::string::npos);
  EXPECT_EQ(source(DType::kComplex128).find("ApplyOutOfLine<Multiply>"), std::string::npos);
  EXPECT_EQ(source(DType::kFloat64).find("ApplyOutOfLine"), std::string::npos);
}

#ifdef TENSORWIRE_HAS_CUDA

TEST(CudaLibraries, OneThatIsListedLoadsAndAMissingOneSaysWhatToInstall) {
  const Backend::LibraryInfo listed = cuda::FindLibraries().back();
  ASSERT_EQ(listed.name, "cuFFT");
  absl::StatusOr<cuda::SharedLibrary> library = cuda::SharedLibrary::Open(cuda::Library::kCufft);
  if (!listed.is_present) {
    EXPECT_TRUE(Fails(library, absl::StatusCode::kUnimplemented, "package is libcufft-"));
    return;
  }
  ASSERT_TRUE(IsOk(library));
  EXPECT_NE(library->Find<int(int*)>("cufftGetVersion"), nullptr);
  EXPECT_TRUE(IsOk(library->status()));
  EXPECT_EQ(library->Find<int()>("cufftNothing"), nullptr);
  EXPECT_TRUE(Fails(library->status(), absl::StatusCode::kUnimplemented, "lacks cufftNothing"));
}

void ExpectAllCompile(const std::vector<plan::Stage>& stages) {
  TW_ASSERT_OK_AND_ASSIGN(const cuda::Compiler compiler, cuda::Compiler::Load());
  ThreadPool("nvrtc", UsableCores() - 1).ParallelFor(std::ssize(stages), [&](std::int64_t i) {
    const std::string source = SourceOf(stages[i]);
    const absl::StatusOr<std::vector<char>> cubin = compiler.Compile(source, {90});
    ASSERT_TRUE(IsOk(cubin)) << source;
    EXPECT_NE(
        std::string_view(cubin->data(), cubin->size()).find(cuda::EntriesOf(stages[i]).back()),
        std::string_view::npos);
  });
}

// See Subtract, in kernels/ops/arithmetic.h.
TEST(Nvrtc, LeavesNoNegatedIntegerForTheAssemblerToDrop) {
  TW_ASSERT_OK_AND_ASSIGN(const cuda::Compiler compiler, cuda::Compiler::Load());
  for (const DType dtype : {DType::kInt8, DType::kInt16, DType::kInt32}) {
    const std::string source =
        SourceOf(StageOf("min(-x), max(abs(x)), min(sign(x)), max(x - (x + y)), min((x - x) - y)",
                         {{"x", Fake({4096}, {}, dtype)}, {"y", Fake({4096}, {}, dtype)}}));
    TW_ASSERT_OK_AND_ASSIGN(const auto ptx, compiler.Compile(source, {90, /*is_ptx=*/true}));
    EXPECT_THAT(std::string(ptx.begin(), ptx.end()),
                ::testing::AllOf(::testing::HasSubstr("min.s"),
                                 ::testing::Not(::testing::ContainsRegex(R"(neg\.s(16|32))"))));
  }
}

#else

void ExpectAllCompile(const std::vector<plan::Stage>& /*stages*/) {
  GTEST_SKIP() << "this build has no CUDA Toolkit";
}

#endif

TEST(Nvrtc, CompilesTheTiledLoopForEveryElementSize) {
  std::vector<plan::Stage> stages;
  for (const DType dtype :
       {DType::kBool, DType::kFloat16, DType::kFloat32, DType::kComplex64, DType::kComplex128}) {
    stages.push_back(StageOf("x + x", {{"x", Fake({64, 64}, {1, 64}, dtype)}}));
    stages.push_back(StageOf("x + x", {{"x", Fake({33, 35}, {1, 33}, dtype)}}));
  }
  ExpectAllCompile(stages);
}

TEST(Nvrtc, CompilesEveryCast) {
  std::vector<plan::Stage> stages;
  for (const DType from : AllDTypes()) {
    std::string program;
    for (const DType to : AllDTypes()) {
      program += std::string(NameOf(to)) + "(x), ";
    }
    stages.push_back(StageOf(program, {{"x", Fake({100}, {}, from)}}));
  }
  ExpectAllCompile(stages);
}

TEST(Nvrtc, CompilesEveryAccessRankAndIndexWidth) {
  constexpr std::int64_t kFar = std::int64_t{1} << 31;
  const Shape rank8(8, 2);
  std::vector<plan::Stage> stages = {StageOf("exp2(3)", {})};
  for (const auto& [x, y] : std::vector<std::pair<TensorView, TensorView>>{
           {Fake({9, 64}), Fake({64})},
           {Fake({9, 64}), Fake({9, 1})},
           {Fake({99}, {-2}), Fake({})},
           {Fake(rank8, {1, 2, 4, 8, 16, 32, 64, 128}), Fake(rank8)},
           {Fake({3, 33, 35}, {1155, 1, 33}), Fake({3, 33, 35}, {1155, 1, 33}, DType::kFloat64)},
           {Fake({3, 64}, {kFar, 1}), Fake({3, 1})},
           {Fake({64, 64}, {1, kFar}), Fake({64, 1})}}) {
    stages.push_back(StageOf("t = logaddexp2(x, y); t, logaddexp2(t, 3)", {{"x", x}, {"y", y}}));
  }
  ExpectAllCompile(stages);
}

TEST(Nvrtc, CompilesFoldsGathersAndSources) {
  std::vector<plan::Stage> stages;
  for (const auto& [program, x] : std::vector<std::pair<std::string, TensorView>>{
           {"var(x, 0)", Fake({64, 64}, {}, DType::kFloat64)},
           {"logsumexp(x, (0, 2))", Fake({5, 6, 7}, {}, DType::kBFloat16)},
           {"argmin(x)", Fake({std::int64_t{1} << 32}, {}, DType::kInt8)},
           {"all(x, 0)", Fake({64, 64}, {}, DType::kBool)},
           {"cumsum(x, 0), cumsum(x, 1)", Fake({64, 64}, {}, DType::kComplex64)},
           {"x[x[0]] + normal((64, 64), 1)", Fake({64, 64}, {1, 64}, DType::kInt16)},
           {"x[int8(1), :, x[0, 0, 0]] = x[0, 0] * 2; x", Fake({3, 8, 8}, {}, DType::kInt16)},
           {"cumprod(x, 0), cumprod(real(x), 1), cummax(imag(x), 1)",
            Fake({64, 64}, {}, DType::kComplex64)},
           {"searchsorted(x[0], x), sum(searchsorted(real(x[1]), imag(x)))",
            Fake({64, 64}, {}, DType::kComplex32)},
           {"mean(normal(1000, 1, float32))", Fake({})}}) {
    const plan::Plan plan = LowerLocal(program, {{"x", x}}).value().plan;
    for (const plan::Stage* stage : plan.Stages()) stages.push_back(*stage);
  }
  ExpectAllCompile(stages);
}

TEST(Nvrtc, CompilesMergedFoldsWithTheLargestStates) {
  std::vector<plan::Stage> stages;
  for (const char* axis : {"0", "1"}) {
    std::string widest;
    for (int k = 0; k < 8; ++k) widest += absl::StrFormat("sum(x * %d, %s),", k, axis);
    for (const std::string& program :
         {widest, absl::StrReplaceAll(widest, {{"sum", "cumsum"}}),
          absl::StrFormat("prod(x, %1$s), argmin(x, %1$s), logsumexp(x, %1$s), any(x, %1$s)",
                          axis)}) {
      stages.push_back(StageOf(program, {{"x", Fake({64, 64}, {}, DType::kFloat64)}}));
      EXPECT_GE(stages.back().fold->accumulations.size(), 4);
    }
  }
  ExpectAllCompile(stages);
}

TEST(Nvrtc, CompilesTheLargestProgram) {
  std::string program = "t = x;";
  for (int i = 0; i < 512; ++i) program += "t = i0e(erfinv(t));";
  const plan::Stage stage = StageOf(program + "t", {{"x", Fake({64, 64}, {1, 64})}});
  EXPECT_FALSE(cuda::ChooseLayout(stage, {}).inline_ops);
  EXPECT_EQ(cuda::ChooseLayout(stage, {}).tile_side, 0);
  ExpectAllCompile({stage});
}

}  // namespace
}  // namespace tensorwire::testing
