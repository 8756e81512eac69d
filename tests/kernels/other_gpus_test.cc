// The CUDA backend on GPUs unlike the one at hand. The linker sends the backend's calls of some of
// the runtime's functions to the wrappers here, which make this GPU pass for another.

#include <fstream>
#include <map>
#include <regex>

#include "kernels/cuda/compiler.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/runtime.h"
#include "tests/support/local.h"
#include "tests/support/matchers.h"

namespace {

struct Disguise {
  std::map<cudaDeviceAttr, int> attributes = {};
  std::size_t pinnable_bytes = SIZE_MAX;
};

Disguise disguise;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
extern "C" {
decltype(cudaDeviceGetAttribute) __real_cudaDeviceGetAttribute;
decltype(cudaMemPoolCreate) __real_cudaMemPoolCreate;
decltype(cudaHostAlloc) __real_cudaHostAlloc;

cudaError_t __wrap_cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  if (!disguise.attributes.contains(attribute))
    return __real_cudaDeviceGetAttribute(value, attribute, device);
  *value = disguise.attributes.at(attribute);
  return cudaSuccess;
}

cudaError_t __wrap_cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return disguise.attributes.contains(cudaDevAttrMemoryPoolsSupported)
             ? cudaErrorNotSupported
             : __real_cudaMemPoolCreate(pool, properties);
}

cudaError_t __wrap_cudaHostAlloc(void** data, std::size_t bytes, unsigned flags) {
  return bytes > disguise.pinnable_bytes ? cudaErrorMemoryAllocation
                                         : __real_cudaHostAlloc(data, bytes, flags);
}
}
// NOLINTEND(bugprone-reserved-identifier)

namespace tensorwire::testing {
namespace {

class OtherGpus : public ::testing::Test {
 protected:
  void SetUp() override {
    disguise = {};
    const absl::Status found = cuda::NewBackend().status();
    TW_SKIP_WITHOUT_GPU(found);
  }

  // With a temporary, a fold of two kernels, a 16-bit op, and memory that is copied to the device.
  static void ExpectToWork() {
    TW_ASSERT_OK_AND_ASSIGN(std::unique_ptr<Backend> backend, cuda::NewBackend());
    TW_ASSERT_OK_AND_ASSIGN(const auto engine, engine::Engine::Create(std::move(backend)));
    const std::vector<float> x(1 << 22, 3);
    TW_ASSERT_OK_AND_ASSIGN(
        const std::vector<Tensor> results,
        EvaluateLocal(*engine, "sum(float32(exp2(float16(x))) - mean(x))", {{"x", x}}));
    EXPECT_EQ(results.at(0).values<float>()[0], 5 << 22);
  }
};

TEST_F(OtherGpus, OneThatNvrtcDoesNotKnowRunsPtx) {
  int minor = 0;
  ASSERT_EQ(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, 0), cudaSuccess);
  disguise.attributes[cudaDevAttrComputeCapabilityMinor] = minor + 1;
  ExpectToWork();
}

TEST_F(OtherGpus, OneThatIsTooOldIsRefused) {
  disguise.attributes[cudaDevAttrComputeCapabilityMajor] = 3;
  EXPECT_TRUE(Fails(cuda::NewBackend(), absl::StatusCode::kFailedPrecondition, "the GPU is sm_3"));
}

TEST_F(OtherGpus, OneWithoutMemoryPoolsWorks) {
  disguise.attributes[cudaDevAttrMemoryPoolsSupported] = 0;
  ExpectToWork();
}

TEST_F(OtherGpus, OneThatPinsLittleWorks) {
  disguise.pinnable_bytes = 500'000'000;
  ExpectToWork();
}

TEST(Nvrtc, AGpuThatIsNewerGetsPtxOfTheNewestThatIsKnown) {
  TW_ASSERT_OK_AND_ASSIGN(const cuda::Compiler compiler, cuda::Compiler::Load());
  EXPECT_FALSE(compiler.TargetFor(90).value().is_ptx);
  EXPECT_TRUE(Fails(compiler.TargetFor(30), absl::StatusCode::kFailedPrecondition, "sm_30"));
  TW_ASSERT_OK_AND_ASSIGN(const cuda::Target target, compiler.TargetFor(990));
  EXPECT_TRUE(target.is_ptx);
  EXPECT_GE(target.capability, 120);
  TW_ASSERT_OK_AND_ASSIGN(const std::vector<char> code,
                          compiler.Compile(R"(extern "C" __global__ void Idle() {})", target));
  EXPECT_NE(std::string(code.data()).find(".entry Idle"), std::string::npos);
}

TEST(CudaErrors, EachThatTheToolkitCallsFatalIsALostDevice) {
  std::ifstream header(TENSORWIRE_DRIVER_TYPES_H);
  if (!header) GTEST_SKIP() << "needs " << TENSORWIRE_DRIVER_TYPES_H;
  const std::regex definition(R"(^\s*(cudaError\w+)\s*=\s*(\d+))");
  int fatal = 0;
  bool needs_new_process = false;
  for (std::string line; std::getline(header, line);) {
    needs_new_process |= line.find("relaunched") != std::string::npos;
    std::smatch match;
    if (!std::regex_search(line, match, definition) || !std::exchange(needs_new_process, false))
      continue;
    ++fatal;
    EXPECT_EQ(cuda::CodeOf(static_cast<cudaError_t>(std::stoi(match[2]))),
              absl::StatusCode::kUnavailable)
        << match[1];
  }
  EXPECT_GE(fatal, 10);
}

}  // namespace
}  // namespace tensorwire::testing
