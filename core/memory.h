// Amounts of memory: units, rounding, and sizes as people write them.

#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace tensorwire {

constexpr std::size_t operator""_KiB(unsigned long long count) { return count << 10; }
constexpr std::size_t operator""_MiB(unsigned long long count) { return count << 20; }
constexpr std::size_t operator""_GiB(unsigned long long count) { return count << 30; }

template <class T>
constexpr T DivideUp(T count, T divisor) {
  return count / divisor + (count % divisor != 0 ? 1 : 0);
}

template <class T>
constexpr T RoundUp(T count, T multiple) {
  return DivideUp(count, multiple) * multiple;
}

// Every buffer that a kernel sees starts at a multiple of this. On a GPU it can also be read up
// to the next one.
inline constexpr std::size_t kBufferAlignment = 256;

// "512 MiB", "1.5 GiB", "100 bytes".
std::string FormatBytes(std::size_t bytes);

// Reads "4096", "512MiB", "1.5 GiB" or "2G", in any letter case. As in Kubernetes, K, M, G and T
// are powers of 1000, and Ki, Mi, Gi and Ti are powers of 1024.
absl::StatusOr<std::size_t> ParseBytes(std::string_view text);

}  // namespace tensorwire
