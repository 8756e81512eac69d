// Figures as people read them.

#pragma once

#include <string>

#include "client/load/phase.h"
#include "client/load/tally.h"
#include "client/load/workload.h"

namespace tensorwire::load {

// Three significant digits, or all of the whole part: "0.0123", "1.50", "81,234".
std::string FormatNumber(double value);
// For round values, without zeros at the end of a fraction: "1.5", "20", "5,000".
std::string FormatShort(double value);
std::string FormatCount(std::int64_t count);

// "130 µs", "2.50 ms", "1.20 s".
std::string FormatTime(Microseconds time);

// "4 KiB", or "mix".
std::string SizeLabel(const Mix& mix);

// "64 callers", or "5,000/s".
std::string LoadLabel(const Pattern& pattern);

// "4 KiB, 64 callers".
std::string RunLabel(const Mix& mix, const Pattern& pattern);

}  // namespace tensorwire::load
