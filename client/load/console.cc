#include "client/load/console.h"

#include <algorithm>
#include <iostream>

#include <absl/strings/str_format.h>

#include "client/cli/common/terminal.h"
#include "client/load/text.h"
#include "core/host.h"
#include "core/memory.h"

namespace tensorwire::load {
namespace {

bool StartsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

// A line that wrapped could not be drawn over.
std::string CutToTerminal(std::string line) {
  std::size_t room = cli::TerminalColumns();
  line.erase(std::ranges::find_if(line, [&](char c) { return StartsCharacter(c) && --room == 0; }),
             line.end());
  return line;
}

}  // namespace

Console::Console(std::ostream& table) : table_(table), is_live_(cli::CanRedraw()) {}

void Console::ShowStatus(const std::string& status) {
  if (is_live_) std::cerr << "\r\x1b[K" + CutToTerminal(status);
}

void Console::ShowProgress(const std::string& label, const RunProgress& progress) {
  const Moment& recent = progress.recent;
  std::string line =
      absl::StrFormat("%s  %s%.0f/%g s", label, progress.warming_up ? "warm-up " : "",
                      recent.end.count(), progress.length.count());
  // Trouble comes first, where a narrow terminal still shows it.
  if (progress.mismatches > 0) line += "  " + FormatCount(progress.mismatches) + " WRONG";
  if (progress.errors > 0) line += "  " + FormatCount(progress.errors) + " errors";
  if (recent.backlog > 1) line += "  " + FormatCount(recent.backlog) + " behind";
  line += "  " + FormatNumber(recent.calls_per_second) + " calls/s";
  if (recent.p99.count() > 0) {
    absl::StrAppendFormat(&line, "  p50 %s  p99 %s  %s GB/s", FormatTime(recent.p50),
                          FormatTime(recent.p99), FormatNumber(recent.gigabytes_per_second));
  }
  ShowStatus(line);
}

void Console::PrintLastRun(const Report& report) {
  ShowStatus("");
  if (report.runs.size() == 1) {
    table_ << Title(report) << "\n\n";
    PrintRow(TableHeader());
  }
  for (const Row& row : TableRows(report.runs.back())) PrintRow(row);
  for (const std::string& share : ReplicaShares(report.runs.back()))
    table_ << "  " << share << "\n";
  for (const std::string& remark : Remarks(report.runs.back(), report.limits)) {
    table_ << "  " << remark << "\n";
  }
  table_.flush();
}

void Console::PrintSummary(const Report& report) {
  ShowStatus("");
  Tally all;
  double cores = 0;
  for (const Run& run : report.runs) {
    all.Merge(run.total);
    cores = std::max(cores, run.client_cores);
  }
  table_ << absl::StreamFormat(
      "\nCalls: %s, checked: %s, wrong: %s. This client used up to %.1f of %d cores and %s.\n",
      FormatCount(all.Requests()), FormatCount(all.checked), FormatCount(all.mismatches.count),
      cores, UsableCores(), FormatBytes(report.runs.back().client_peak_bytes));
  table_.flush();
}

// Rows are printed before later ones are known, so the widths are fixed.
void Console::PrintRow(const Row& row) {
  for (std::size_t i = 0; i < row.size(); ++i) {
    const int width = i == 1 ? 11 : i + 1 == row.size() ? 6 : 8;
    const auto used = static_cast<int>(std::ranges::count_if(row[i], StartsCharacter));
    table_ << std::string(std::max(width - used, 0) + (i > 0 ? 1 : 0), ' ') << row[i];
  }
  table_ << "\n";
}

}  // namespace tensorwire::load
