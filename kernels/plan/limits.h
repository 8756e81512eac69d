// The limits on one request.

#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorwire::plan {

inline constexpr std::size_t kMaxProgramBytes = std::size_t{64} << 10;
inline constexpr std::size_t kMaxProgramNodes = 1024;  // Calls and literals.
inline constexpr std::size_t kMaxProgramNesting = 200;
inline constexpr std::size_t kMaxInputs = 64;
inline constexpr std::size_t kMaxInputNameBytes = 256;
inline constexpr std::size_t kMaxOutputs = 64;
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 40;

}  // namespace tensorwire::plan
