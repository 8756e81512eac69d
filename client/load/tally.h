// What a load test counts.

#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>

#include <absl/status/status.h>

#include "client/load/histogram.h"
#include "tensorwire/call.h"

namespace tensorwire::load {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Microseconds = std::chrono::duration<double, std::micro>;

// Where the mean successful call spent its time.
struct Breakdown {
  Microseconds send_delay{};  // From when it was due until it was sent.
  // The server's times are sums over chunks, which overlap, so they may add up to more than the
  // call took. The rest is then zero.
  Microseconds queue{};
  Microseconds copy{};
  Microseconds kernel{};
  Microseconds rest{};
};

// Sums over some calls. Its size does not depend on how many.
struct Tally {
  struct Failures {
    std::int64_t count = 0;
    std::string example;  // The message of one of them.
  };

  void AddSuccess(std::size_t input_bytes, Clock::duration send_delay, Clock::duration round_trip,
                  const ServerTimes& times);
  void AddFailure(const absl::Status& status, Clock::duration since_due);
  void AddCheck(const absl::Status& verdict);
  void AddUnsent(Clock::duration since_due, std::int64_t count);

  void Merge(const Tally& other);
  void Clear();

  std::int64_t Errors() const;
  std::int64_t Requests() const { return successes + Errors(); }
  // The share of all calls, unsent ones included, that did not succeed.
  double ErrorRate() const;
  // Both count successful calls alone.
  double CallsPerSecond(Seconds elapsed) const;
  double GigabytesPerSecond(Seconds elapsed) const;
  Breakdown MeanBreakdown() const;

  std::int64_t successes = 0;
  std::int64_t payload_bytes = 0;  // The inputs of the successes.
  std::int64_t unsent = 0;         // Calls that an open loop was too far behind to make.
  std::int64_t checked = 0;
  Failures mismatches;
  std::map<absl::StatusCode, Failures> failures;
  Breakdown total_time;
  // Of successes, and of calls that timed out or were never sent, which count for as long as they
  // waited. Other failures are left out: quick refusals would flatter the server.
  Histogram latency;
};

}  // namespace tensorwire::load
