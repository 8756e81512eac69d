// How a fuzz target reports a wrong answer.

#pragma once

#include <cstdlib>
#include <iostream>
#include <string_view>

#include <absl/status/status.h>

namespace tensorwire::fuzz {

// libFuzzer saves the input that makes the process abort.
inline void Require(bool holds, std::string_view promise) {
  if (holds) return;
  std::cout << "broken promise: " << promise << '\n' << std::flush;
  std::abort();
}

inline void RequireOk(const absl::Status& status) {
  if (!status.ok()) Require(false, "this succeeds, but it gave " + status.ToString());
}

// Bad input is the caller's fault, and never an internal error.
inline void RequireRefusal(const absl::Status& status) {
  if (absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status)) return;
  Require(false, "bad input is refused as such, but it gave " + status.ToString());
}

}  // namespace tensorwire::fuzz
