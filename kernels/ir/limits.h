// The limits on one request.

#pragma once

#include <cstddef>
#include <cstdint>

#include "core/status.h"

namespace tensorwire::ir {

inline constexpr std::size_t kMaxProgramBytes = std::size_t{64} << 10;
inline constexpr std::size_t kMaxProgramNodes = 1024;  // Calls, operators, subscripts and literals.
inline constexpr std::size_t kMaxProgramNesting = 200;
inline constexpr std::size_t kMaxInputs = 64;
inline constexpr std::size_t kMaxInputNameBytes = 256;
inline constexpr std::size_t kMaxOutputs = 64;
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 40;

// These bound the time to compile a request's kernels, and the size of their arguments. A stage's
// size is kSizeOfAnyStage, plus its instructions, plus their cost as far as they are inlined.
inline constexpr std::size_t kMaxPlanSize = 10'000;
inline constexpr std::size_t kSizeOfAnyStage = 64;
inline constexpr std::size_t kMostInlinedCost = 1600;
inline constexpr std::size_t kMaxStageInputs = 128;
inline constexpr std::size_t kMaxStageScalars = 1024;

// Refuses a program whose parts may be within the limits as requests of their own.
template <class... Args>
absl::Status ProgramTooLarge(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return WithReason(Reason::kProgramTooLarge, InvalidArgument(format, args...));
}

}  // namespace tensorwire::ir
