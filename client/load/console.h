#pragma once

#include <ostream>
#include <string>

#include "client/load/report.h"

namespace tensorwire::load {

// Prints the table as runs end. Below it, if standard error is a terminal, is a live status line.
class Console {
 public:
  explicit Console(std::ostream& table);
  Console(const Console&) = delete;
  ~Console() { ShowStatus(""); }

  void ShowStatus(const std::string& status);
  void ShowProgress(const std::string& label, const RunProgress& progress);

  // The last of the report's runs, after a heading if it is also the first.
  void PrintLastRun(const Report& report);
  void PrintSummary(const Report& report);

 private:
  void PrintRow(const Row& row);

  std::ostream& table_;
  const bool is_live_;
};

}  // namespace tensorwire::load
