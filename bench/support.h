// What the benchmarks share.

#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

namespace tensorwire::bench {

// A benchmark has nothing better to do with an error than to stop.
inline void Must(const absl::Status& status) {
  if (status.ok()) return;
  std::cout.flush();
  std::cerr << status << "\n";
  std::_Exit(EXIT_FAILURE);
}

template <class T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

template <class Work>
double SecondsOf(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double Quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  return samples[std::lround(fraction * static_cast<double>(samples.size() - 1))];
}

inline double Median(std::vector<double> samples) { return Quantile(std::move(samples), 0.5); }

}  // namespace tensorwire::bench
