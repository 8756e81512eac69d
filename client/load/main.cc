// tensorwire-load: measures how much a server can do, and how quickly.

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>
#include <utility>

#include "client/cli/common/interrupts.h"
#include "client/cli/common/printable.h"
#include "client/cli/common/terminal.h"
#include "client/load/console.h"
#include "client/load/flags.h"
#include "client/load/report.h"
#include "client/load/text.h"
#include "core/host.h"
#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::load {
namespace {

enum ExitStatus { kPassed = 0, kFailed = 1, kBadUsage = 2 };

// Enough that an open loop seldom waits for a free caller, without their results filling memory.
int DefaultMostInFlight(const std::vector<Workload>& workloads) {
  std::size_t bytes = 0;
  for (const Workload& workload : workloads) bytes += workload.ResultBytes();
  return static_cast<int>(std::clamp<std::size_t>(2_GiB / (bytes + 1), 2, 256));
}

std::vector<Pattern> PatternsFor(const Flags& flags, const std::vector<Workload>& workloads) {
  std::vector<Pattern> patterns;
  for (const std::optional<int> concurrency : flags.concurrencies) {
    for (const std::optional<double> rate : flags.rates) {
      const int callers = concurrency.value_or(rate ? DefaultMostInFlight(workloads) : 1);
      const int streams = flags.stream ? std::min(DivideUp(callers, 8), 8) : 0;
      patterns.push_back({.concurrency = callers,
                          .rate = rate,
                          .streams = std::min(flags.streams.value_or(streams), callers),
                          .check_every = flags.check_every,
                          .seed = flags.workload.seed});
    }
  }
  return patterns;
}

// Adds each run to `report` as it ends.
absl::Status Sweep(const Flags& flags, std::stop_token stop, Console& console, Report& report) {
  const Client client = flags.client.MakeClient(flags.client_options);
  RunOptions options = flags.run;
  options.patience = flags.client.timeout.value_or(options.patience);
  options.stop = stop;
  TW_ASSIGN_OR_RETURN(report.server,
                      client.GetServerInfo({.timeout = RunOptions().patience, .stop = stop}));

  for (const Mix& mix : flags.mixes) {
    std::vector<Workload> workloads;
    for (const Share& share : mix) {
      console.ShowStatus("making inputs of " + FormatBytes(share.operand_bytes));
      TW_ASSIGN_OR_RETURN(Workload workload, Workload::Make(flags.workload, share));
      if (flags.workload.resident) TW_RETURN_IF_ERROR(workload.Upload(client, {.stop = stop}));
      workloads.push_back(std::move(workload));
    }
    for (const Pattern& pattern : PatternsFor(flags, workloads)) {
      if (stop.stop_requested()) return absl::OkStatus();
      const std::string label = RunLabel(mix, pattern);
      console.ShowStatus(label);
      options.on_progress = [&](const RunProgress& now) { console.ShowProgress(label, now); };
      TW_ASSIGN_OR_RETURN(Run run, Measure(client, workloads, pattern, options));
      report.runs.push_back(std::move(run));
      console.PrintLastRun(report);
      TW_RETURN_IF_ERROR(cli::FlushOutput());
    }
    if (stop.stop_requested()) break;
  }
  return absl::OkStatus();
}

absl::Status Write(const std::string& path, std::ios::openmode mode, const std::string& text) {
  std::ofstream file(path, mode);
  if (file << text << std::flush) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrFormat("cannot write %s: %s", Quote(path), std::strerror(errno)));
}

// Whether every run passed. The runs that ended before an error are still reported.
absl::StatusOr<bool> Test(const Flags& flags, std::stop_token stop) {
  // A bad path is better found before the runs than after them.
  if (!flags.html_path.empty()) TW_RETURN_IF_ERROR(Write(flags.html_path, std::ios::app, ""));

  Console console(flags.json ? std::cerr : std::cout);
  Report report{
      .address = flags.client.server,
      .workload = flags.workload,
      .limits = flags.limits,
      .is_sweep = flags.mixes.size() * flags.concurrencies.size() * flags.rates.size() > 1};
  absl::Status status = Sweep(flags, stop, console, report);
  if (!report.runs.empty()) {
    report.is_cut_short = !status.ok();
    console.PrintSummary(report);
    if (flags.json) std::cout << ToJson(report);
    status.Update(cli::FlushOutput());
    if (!flags.html_path.empty()) {
      status.Update(Write(flags.html_path, std::ios::trunc, ToHtml(report)));
    }
  }
  TW_RETURN_IF_ERROR(status);
  return report.Passed();
}

int Finish(const absl::Status& status) {
  if (status.ok()) return kPassed;
  std::cerr << "tensorwire-load: " << cli::Printable(std::string(status.message())) << "\n";
  return kFailed;
}

int Main(int argc, const char* const* argv) {
  const absl::StatusOr<std::optional<Flags>> flags = ParseFlags(argc, argv);
  if (!flags.ok()) {
    std::cerr << "tensorwire-load: " << flags.status().message()
              << "; see tensorwire-load --help\n";
    return kBadUsage;
  }
  if (!*flags) return Finish(cli::FlushOutput());

  const cli::Interrupts interrupts;
  const absl::StatusOr<bool> passed = Test(**flags, interrupts.token());
  if (!passed.ok()) return Finish(passed.status());
  return *passed ? kPassed : kFailed;
}

}  // namespace
}  // namespace tensorwire::load

int main(int argc, char** argv) {
  tensorwire::cli::MakeBadWritesFail();
  tensorwire::TuneProcessForGrpc();
  return tensorwire::load::Main(argc, argv);
}
