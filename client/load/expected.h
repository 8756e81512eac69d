#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <absl/status/status.h>

#include "client/load/random.h"
#include "tensorwire/tensor.h"

namespace tensorwire::load {

// What one result of a call should be: all of a small one, and of a large one both ends and short
// windows spread between them. So a check costs far less than the call, in time and in memory.
class Expected {
 public:
  // With a `tolerance`, an element may be off by that share of its own size plus the median size.
  Expected(const Tensor& result, Random random, double tolerance = 0);

  // Makes wrong every element that Check reads, so that only a new reply can pass.
  void Spoil(std::byte* destination) const;

  // DATA_LOSS, naming the first element that is wrong. Any NaN matches any other.
  absl::Status Check(const std::byte* destination) const;

 private:
  std::span<const std::byte> Window(std::size_t index) const {
    return std::span(bytes_).subspan(index * window_bytes_, window_bytes_);
  }

  bool IsClose(double got, double wanted) const;

  DType dtype_;
  double tolerance_;
  double median_size_ = 0;
  std::size_t window_bytes_;
  std::vector<std::size_t> offsets_;
  std::vector<std::byte> bytes_;  // The windows, one after another.
};

}  // namespace tensorwire::load
