#include "client/load/tally.h"

#include <algorithm>

#include "client/cli/common/printable.h"

namespace tensorwire::load {
namespace {

constexpr Microseconds Breakdown::* kBreakdownParts[] = {&Breakdown::send_delay, &Breakdown::queue,
                                                         &Breakdown::copy, &Breakdown::kernel,
                                                         &Breakdown::rest};

void Count(Tally::Failures& failures, const absl::Status& status) {
  if (failures.count++ == 0) failures.example = cli::Printable(std::string(status.message()));
}

void Combine(Tally::Failures& failures, const Tally::Failures& more) {
  if (failures.count == 0) failures.example = more.example;
  failures.count += more.count;
}

double Ratio(std::int64_t count, double divisor) {
  return divisor > 0 ? static_cast<double>(count) / divisor : 0;
}

}  // namespace

void Tally::AddSuccess(std::size_t input_bytes, Clock::duration send_delay,
                       Clock::duration round_trip, const ServerTimes& times) {
  ++successes;
  payload_bytes += static_cast<std::int64_t>(input_bytes);
  latency.Add(send_delay + round_trip);
  total_time.send_delay += send_delay;
  total_time.queue += times.queue;
  total_time.copy += times.copy;
  total_time.kernel += times.kernel;
  total_time.rest += std::max(round_trip - times.queue - times.copy - times.kernel, {});
}

void Tally::AddFailure(const absl::Status& status, Clock::duration since_due) {
  Count(failures[status.code()], status);
  if (absl::IsDeadlineExceeded(status)) latency.Add(since_due);
}

void Tally::AddCheck(const absl::Status& verdict) {
  ++checked;
  if (!verdict.ok()) Count(mismatches, verdict);
}

void Tally::AddUnsent(Clock::duration since_due, std::int64_t count) {
  unsent += count;
  latency.Add(since_due, count);
}

void Tally::Merge(const Tally& other) {
  successes += other.successes;
  payload_bytes += other.payload_bytes;
  unsent += other.unsent;
  checked += other.checked;
  Combine(mismatches, other.mismatches);
  for (const auto& [code, more] : other.failures) Combine(failures[code], more);
  for (const auto part : kBreakdownParts) total_time.*part += other.total_time.*part;
  latency.Merge(other.latency);
}

void Tally::Clear() {
  successes = payload_bytes = unsent = checked = 0;
  mismatches = {};
  failures.clear();
  total_time = {};
  latency.Clear();
}

std::int64_t Tally::Errors() const {
  std::int64_t errors = 0;
  for (const auto& [code, failed] : failures) errors += failed.count;
  return errors;
}

double Tally::ErrorRate() const {
  return Ratio(Errors() + unsent, static_cast<double>(Requests() + unsent));
}

double Tally::CallsPerSecond(Seconds elapsed) const { return Ratio(successes, elapsed.count()); }

double Tally::GigabytesPerSecond(Seconds elapsed) const {
  return Ratio(payload_bytes, elapsed.count()) / 1e9;
}

Breakdown Tally::MeanBreakdown() const {
  Breakdown mean;
  for (const auto part : kBreakdownParts) {
    mean.*part = total_time.*part * Ratio(1, static_cast<double>(successes));
  }
  return mean;
}

}  // namespace tensorwire::load
