#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/memory.h"
#include "core/thread_pool.h"
#include "tests/support/local.h"
#include "tests/support/matchers.h"

namespace tensorwire::testing {

// An engine in this process. The parameter names its backend.
class OnEachBackend : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { Start(256_MiB); }

  void Start(std::size_t host_memory) {
    engine_.reset();
    absl::StatusOr<std::unique_ptr<Backend>> backend = NewBackend(GetParam());
    TW_SKIP_WITHOUT_GPU(backend.status());
    TW_ASSERT_OK_AND_ASSIGN(
        engine_, engine::Engine::Create(*std::move(backend), {.host_memory_limit = host_memory}));
  }

  Tensor Evaluate(const std::string& program, const std::vector<Input>& inputs = {},
                  std::optional<DType> dtype = {}) {
    absl::StatusOr<std::vector<Tensor>> results = EvaluateLocal(*engine_, program, inputs, {dtype});
    EXPECT_TRUE(IsOk(results)) << program;
    return results.ok() ? std::move(results->at(0)) : Tensor(DType::kBool);
  }

  double Number(const std::string& program, const std::vector<Input>& inputs = {}) {
    const Tensor result = Evaluate(program, inputs);
    EXPECT_EQ(result.size(), 1) << program;
    return result.size() == 1 ? ValueAt(result, 0) : 0;
  }

  // A program, with the shape and the elements that it should give.
  struct Case {
    std::string program;
    Shape shape;
    std::vector<double> values;
  };

  void ExpectAll(const std::vector<Case>& cases, const std::vector<Input>& inputs = {}) {
    helpers_.ParallelFor(std::ssize(cases), [&](std::int64_t i) {
      const auto& [program, shape, values] = cases[i];
      ASSERT_EQ(ElementCount(shape), values.size()) << program;
      EXPECT_TRUE(
          Same(Evaluate(program, inputs, DType::kFloat64), TensorView(values.data(), shape)))
          << program;
    });
  }

  std::unique_ptr<engine::Engine> engine_;
  ThreadPool helpers_{"test", 7};  // Lets kernels compile side by side.
};

#define TW_ON_EACH_BACKEND(suite)                                     \
  INSTANTIATE_TEST_SUITE_P(, suite, ::testing::Values("cpu", "cuda"), \
                           [](const auto& param) { return param.param; })

}  // namespace tensorwire::testing
