#include "client/load/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tensorwire::load {

int Histogram::BucketOf(std::int64_t nanoseconds) {
  const auto width = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(nanoseconds)));
  const int shift = std::max(width - kPrecisionBits - 1, 0);
  return (shift << kPrecisionBits) + static_cast<int>(nanoseconds >> shift);
}

std::int64_t Histogram::MiddleOf(int bucket) {
  const int shift = std::max((bucket >> kPrecisionBits) - 1, 0);
  const std::int64_t leading = bucket - (shift << kPrecisionBits);
  return (leading << shift) + ((std::int64_t{1} << shift) / 2);
}

void Histogram::Add(Time time, std::int64_t count) {
  const std::int64_t nanoseconds = std::max<std::int64_t>(time.count(), 0);
  buckets_[BucketOf(nanoseconds)] += count;
  count_ += count;
  min_ = std::min(min_, nanoseconds);
  max_ = std::max(max_, nanoseconds);
  sum_ += static_cast<double>(nanoseconds) * static_cast<double>(count);
}

void Histogram::Merge(const Histogram& other) {
  const int last = BucketOf(other.max_);
  for (int i = BucketOf(other.min_); i <= last; ++i) buckets_[i] += other.buckets_[i];
  count_ += other.count_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
  sum_ += other.sum_;
}

void Histogram::Clear() {
  const int last = BucketOf(max_);
  for (int i = BucketOf(min_); i <= last; ++i) buckets_[i] = 0;
  count_ = 0;
  min_ = Time::max().count();
  max_ = 0;
  sum_ = 0;
}

Histogram::Time Histogram::Mean() const {
  return Time(count_ > 0 ? std::llround(sum_ / static_cast<double>(count_)) : 0);
}

Histogram::Time Histogram::Quantile(double share) const {
  // The product may round to just above a whole rank, as 0.07 * 100 does.
  const double rank = std::ceil(share * static_cast<double>(count_) * (1 - 1e-15));
  if (rank >= static_cast<double>(count_)) return max();
  int bucket = BucketOf(min_);
  for (std::int64_t seen = buckets_[bucket]; static_cast<double>(seen) < rank;) {
    seen += buckets_[++bucket];
  }
  return Time(std::clamp(MiddleOf(bucket), min_, max_));
}

}  // namespace tensorwire::load
