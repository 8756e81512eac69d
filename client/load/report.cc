#include "client/load/report.h"

#include <algorithm>

#include "client/cli/common/printable.h"
#include "client/load/text.h"
#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::load {
namespace {

Row RowOf(const std::string& size, const std::string& load, const Tally& tally, Seconds elapsed) {
  const auto latency = [&](double share) {
    return tally.latency.count() > 0 ? FormatTime(tally.latency.Quantile(share)) : "-";
  };
  const Breakdown mean = tally.MeanBreakdown();
  const auto part = [&](Microseconds time) { return tally.successes > 0 ? FormatTime(time) : "-"; };
  return {size,
          load,
          FormatNumber(tally.CallsPerSecond(elapsed)),
          FormatNumber(tally.GigabytesPerSecond(elapsed)),
          latency(0.5),
          latency(0.99),
          latency(1),
          part(mean.queue),
          part(mean.copy),
          part(mean.kernel),
          FormatCount(tally.Errors())};
}

}  // namespace

std::vector<std::string> Faults(const Run& run, const Limits& limits) {
  const Tally& total = run.total;
  std::vector<std::string> faults;
  if (total.successes == 0) faults.emplace_back("no call succeeded");
  if (total.mismatches.count > 0) {
    faults.push_back(absl::StrFormat("%s of %s checked replies were wrong; in one, %s",
                                     FormatCount(total.mismatches.count),
                                     FormatCount(total.checked), total.mismatches.example));
  }
  if (const auto p99 = total.latency.Quantile(0.99); limits.p99 && p99 > *limits.p99) {
    faults.push_back(absl::StrFormat("p99 is %s, over the limit of %s", FormatTime(p99),
                                     FormatTime(*limits.p99)));
  }
  if (limits.error_rate && total.ErrorRate() > *limits.error_rate) {
    faults.push_back(
        absl::StrFormat("%s%% of calls failed or were never sent, over the limit of %g%%",
                        FormatNumber(100 * total.ErrorRate()), 100 * *limits.error_rate));
  }
  return faults;
}

bool Report::Passed() const {
  return !is_cut_short &&
         std::ranges::all_of(runs, [&](const Run& run) { return Faults(run, limits).empty(); });
}

std::vector<std::string> Remarks(const Run& run, const Limits& limits) {
  std::vector<std::string> remarks;
  if (run.interrupted) remarks.push_back("interrupted after " + FormatTime(run.elapsed));
  for (const auto& [code, failed] : run.total.failures) {
    remarks.push_back(absl::StrFormat("%s %s: %s", FormatCount(failed.count),
                                      absl::StatusCodeToString(code), failed.example));
  }
  if (run.total.unsent > 0) {
    remarks.push_back(absl::StrFormat(
        "fell behind the rate: %s of %s calls were never sent (at most %s may be in flight); their "
        "wait counts as latency",
        FormatCount(run.total.unsent), FormatCount(run.total.unsent + run.total.Requests()),
        FormatCount(run.pattern.concurrency)));
  }
  for (const std::string& fault : Faults(run, limits)) remarks.push_back("FAILED: " + fault);
  return remarks;
}

std::vector<std::string> ReplicaShares(const Run& run) {
  std::vector<std::string> shares;
  if (run.by_replica.size() < 2) return shares;
  double total = 0;
  for (const auto& [address, requests] : run.by_replica) total += static_cast<double>(requests);
  for (const auto& [address, requests] : run.by_replica) {
    shares.push_back(absl::StrFormat("%s: %s requests (%.1f%%)", cli::Printable(address),
                                     FormatCount(requests),
                                     100 * static_cast<double>(requests) / std::max(total, 1.0)));
  }
  return shares;
}

Row TableHeader() {
  return {"size", "load",  "calls/s", "GB/s",   "p50",   "p99",
          "max",  "queue", "copy",    "kernel", "errors"};
}

std::vector<Row> TableRows(const Run& run) {
  std::vector<Row> rows = {
      RowOf(SizeLabel(run.mix), LoadLabel(run.pattern), run.total, run.elapsed)};
  for (std::size_t i = 0; run.mix.size() > 1 && i < run.mix.size(); ++i) {
    rows.push_back(RowOf(FormatBytes(run.mix[i].operand_bytes), "", run.by_size[i], run.elapsed));
  }
  return rows;
}

std::string Title(const Report& report) {
  return absl::StrFormat("%s in %s%s on %s (%s, %s)", report.workload.program,
                         report.workload.resident ? "resident " : "", NameOf(report.workload.dtype),
                         report.address, cli::Printable(report.server.backend),
                         cli::Printable(report.server.device));
}

}  // namespace tensorwire::load
