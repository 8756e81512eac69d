// Asking a server how it would run a program.

#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <tensorwire/client.h>

#include "kernels/cpu/cpu_backend.h"
#include "tests/support/matchers.h"
#include "tests/support/served.h"

namespace tensorwire::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

class ExplainTest : public ::testing::Test {
 protected:
  const std::vector<float> values_ = std::vector<float>(1024, 1);
  const TensorView matrix_{values_.data(), {32, 32}};
  Served served_{cpu::NewBackend()};
  const Client client_{served_.address};
};

TEST_F(ExplainTest, RunsNothingAndSendsNoElements) {
  const TensorView huge(values_.data(), {std::int64_t{1} << 36});
  TW_ASSERT_OK_AND_ASSIGN(const std::string plan,
                          client_.Explain({"max(big * n)", {{"n", 3}, {"big", huge}}}));
  EXPECT_THAT(plan, StartsWith("1 pass over memory: 256 GiB read, 4 bytes written\n"));
  EXPECT_THAT(plan, HasSubstr("result#0 = max(big * 3)\n"));
  EXPECT_EQ(served_.engine->state().kernels.compiles, 0);
}

TEST_F(ExplainTest, LocalOperandsHaveTheLayoutsThatTheyWouldTravelIn) {
  const TensorView transposed(values_.data(), {32, 32}, {1, 32});
  const TensorView repeated_row(values_.data() + 31, {32, 32}, {0, -1});
  TW_ASSERT_OK_AND_ASSIGN(
      const std::string plan,
      client_.Explain({"a + b + c", {{"a", matrix_}, {"b", transposed}, {"c", repeated_row}}}));
  EXPECT_THAT(plan, HasSubstr("a (4 KiB)"));
  EXPECT_THAT(plan, HasSubstr("b (4 KiB, transposed)"));
  EXPECT_THAT(plan, HasSubstr("c (128 bytes)"));
}

TEST_F(ExplainTest, ResidentViewsAndDestinationsCount) {
  TW_ASSERT_OK_AND_ASSIGN(const RemoteTensor x, client_.Put(matrix_));
  TW_ASSERT_OK_AND_ASSIGN(const std::string in_place,
                          client_.Explain({"x + y", {{"x", x}, {"y", matrix_}}, {x}}));
  EXPECT_THAT(in_place, StartsWith("1 pass "));
  EXPECT_THAT(in_place, HasSubstr("   x = x + y\n"));
  const RemoteTensor transposed = x.AsStrided({32, 32}, {1, 32}, 0);
  TW_ASSERT_OK_AND_ASSIGN(const std::string through_a_temporary,
                          client_.Explain({"-x", {{"x", transposed}}, {x}}));
  EXPECT_THAT(through_a_temporary, StartsWith("2 passes "));
  EXPECT_THAT(through_a_temporary,
              HasSubstr("4 KiB resident, 0 bytes of new results, 4 KiB of temp"));
  TW_ASSERT_OK_AND_ASSIGN(const Tensor after, client_.Get(x));
  EXPECT_TRUE(Same(after, matrix_));
}

TEST_F(ExplainTest, ABadProgramGetsItsUsualError) {
  const Request request{"x + z", {{"x", matrix_}}};
  const absl::Status status = client_.Explain(request).status();
  EXPECT_TRUE(Fails(status, absl::StatusCode::kInvalidArgument, "'z'"));
  EXPECT_EQ(status, client_.Evaluate(request).status());
}

}  // namespace
}  // namespace tensorwire::testing
