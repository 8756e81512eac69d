// For benchmarks that drive a backend's stream themselves.

#pragma once

#include <algorithm>
#include <chrono>
#include <span>
#include <vector>

#include <absl/functional/function_ref.h>
#include <tensorwire/tensor.h>

#include "bench/support.h"
#include "kernels/backend.h"

namespace tensorwire::bench {

inline void FillByRepeating(DeviceStream& stream, const Tensor& sample, std::span<std::byte> to) {
  Must(stream.Copy(sample.bytes().data(), to.data(), sample.bytes().size()));
  for (std::size_t done = sample.bytes().size(); done < to.size(); done *= 2)
    Must(stream.Copy(to.data(), to.data() + done, std::min(done, to.size() - done)));
  Must(stream.Wait(DeviceStream::WaitMode::kSpin));
}

// The median of launches that run back to back, timed on the stream.
inline double MedianSecondsOn(DeviceStream& stream, int repeats,
                              absl::FunctionRef<absl::Status()> launch) {
  constexpr int kWarmUps = 3;
  for (int i = 0; i < kWarmUps + repeats; ++i) {
    Must(launch());
    if (i >= kWarmUps - 1) Must(stream.Mark());
  }
  std::vector<double> seconds;
  for (const auto interval : Must(stream.Wait(DeviceStream::WaitMode::kSpin)))
    seconds.push_back(std::chrono::duration<double>(interval).count());
  return Median(seconds);
}

}  // namespace tensorwire::bench
