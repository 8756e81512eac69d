#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace tensorwire::rpc {

// Until when the responses written to each connection may still be on their way. The kernel cannot
// say, since a proxy acknowledges megabytes that it has yet to pass on. So this supposes a slow
// link.
//
// A connection is known by its peer's port, or by 0 if it has none. Those that share a port share
// an estimate, which is then only longer. Thread-safe: a race can drop one response from a busy
// link's.
class TransitTimes {
 public:
  using Clock = std::chrono::steady_clock;

  void RecordWrite(std::uint16_t port, std::size_t bytes, Clock::time_point now = Clock::now()) {
    constexpr std::chrono::microseconds kTimePerByte{4};
    constexpr std::chrono::seconds kLongest{30};
    const Clock::time_point start = std::max(now, ArrivalAt(port));
    arrivals_[port].store(
        std::min(start + kTimePerByte * static_cast<std::int64_t>(bytes), now + kLongest),
        std::memory_order_relaxed);
  }

  Clock::time_point ArrivalAt(std::uint16_t port) const {
    return arrivals_[port].load(std::memory_order_relaxed);
  }

 private:
  std::vector<std::atomic<Clock::time_point>> arrivals_ =
      std::vector<std::atomic<Clock::time_point>>(1 << 16);
};

}  // namespace tensorwire::rpc
