// The plots of the HTML report. Each function gives some figures, or nothing if there is no data.

#pragma once

#include <string>

#include "client/load/report.h"

namespace tensorwire::load {

// Throughput and latency against the load and against the size, where the runs vary those.
std::string PlotSweep(const Report& report);

// The distribution of latency, and the timeline.
std::string PlotRun(const Run& run);

// A bar for each run and size, cut into where the time went.
std::string PlotBreakdowns(const Report& report);

}  // namespace tensorwire::load
