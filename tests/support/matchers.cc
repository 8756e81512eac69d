#include "tests/support/matchers.h"

namespace tensorwire::testing {

::testing::AssertionResult HasCodeAndText(const absl::Status& status, absl::StatusCode code,
                                          const std::string& text) {
  if (status.code() == code && std::string(status.message()).find(text) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "got " << status << "; want " << code << ": " << text;
}

::testing::AssertionResult Same(const TensorView& got, const TensorView& want) {
  const std::optional<std::string> difference = FindDifference(got, want);
  return difference ? ::testing::AssertionFailure() << *difference : ::testing::AssertionSuccess();
}

}  // namespace tensorwire::testing
