#pragma once

#include <chrono>
#include <cstddef>
#include <string>

#include "tensorwire/call.h"

namespace tensorwire::cli {

// "[=====>    ]  52%  4.2 GiB of 8 GiB  3.1 GB/s  2 s left", in fewer than `columns` characters.
std::string FormatProgress(const Progress& progress, std::chrono::duration<double> elapsed,
                           std::size_t columns);

// One line on standard error, erased on destruction. It shows only on a terminal, and only once the
// call has taken long enough to be noticed.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void Update(const Progress& progress);

 private:
  using Clock = std::chrono::steady_clock;

  bool enabled_;
  bool drawn_ = false;
  Clock::time_point start_;
  Clock::time_point next_draw_;
};

}  // namespace tensorwire::cli
