#pragma once

#include <array>
#include <chrono>
#include <cstdint>

namespace tensorwire::load {

// Counts times in a fixed amount of memory. Each power of two is cut into 128 equal buckets, so a
// quantile is within 0.4% of the true one. The least, the greatest and the mean are exact.
class Histogram {
 public:
  using Time = std::chrono::nanoseconds;

  // A negative time counts as zero.
  void Add(Time time, std::int64_t count = 1);
  void Merge(const Histogram& other);
  void Clear();

  std::int64_t count() const { return count_; }

  // All of these are zero if nothing was added.
  Time min() const { return Time(count_ > 0 ? min_ : 0); }
  Time max() const { return Time(max_); }
  Time Mean() const;
  // The least time that at least `share` of the times do not exceed.
  Time Quantile(double share) const;

 private:
  static constexpr int kPrecisionBits = 7;
  static constexpr int kBuckets = (64 - kPrecisionBits) << kPrecisionBits;

  static int BucketOf(std::int64_t nanoseconds);
  static std::int64_t MiddleOf(int bucket);

  std::int64_t count_ = 0;
  std::int64_t min_ = Time::max().count();
  std::int64_t max_ = 0;
  double sum_ = 0;
  std::array<std::int64_t, kBuckets> buckets_ = {};
};

}  // namespace tensorwire::load
