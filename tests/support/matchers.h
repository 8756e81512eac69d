// Assertions on statuses and tensors.

#pragma once

#include <cstdlib>
#include <string>

#include <absl/status/statusor.h>
#include <gtest/gtest.h>

#include "core/status.h"
#include "tests/support/elements.h"

namespace tensorwire::testing {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <class T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

::testing::AssertionResult HasCodeAndText(const absl::Status& status, absl::StatusCode code,
                                          const std::string& text);

// Whether `result` has the code, and a message that contains `text`.
::testing::AssertionResult Fails(const auto& result, absl::StatusCode code,
                                 const std::string& text = "") {
  return HasCodeAndText(StatusOf(result), code, text);
}

::testing::AssertionResult IsInvalid(const auto& result, const std::string& text) {
  return Fails(result, absl::StatusCode::kInvalidArgument, text);
}

::testing::AssertionResult IsOk(const auto& result) { return Fails(result, absl::StatusCode::kOk); }

// The same dtype, shape and bits, any NaN counting as any other.
::testing::AssertionResult Same(const TensorView& got, const TensorView& want);

// Ends the test for want of a GPU: as skipped, or as failed if TENSORWIRE_REQUIRE_GPU is set.
#define TW_SKIP_WITHOUT_GPU(status)                                          \
  do {                                                                       \
    if (!(status).ok()) {                                                    \
      ASSERT_EQ(std::getenv("TENSORWIRE_REQUIRE_GPU"), nullptr) << (status); \
      GTEST_SKIP() << "needs CUDA: " << (status).message();                  \
    }                                                                        \
  } while (false)

#define TW_ASSERT_OK_AND_ASSIGN(target, expression) \
  TW_ASSERT_OK_AND_ASSIGN_(TW_JOIN_(result_, __LINE__), target, expression)
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations.
#define TW_ASSERT_OK_AND_ASSIGN_(result, target, expression) \
  auto result = (expression);                                \
  ASSERT_TRUE(::tensorwire::testing::IsOk(result));          \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace tensorwire::testing
