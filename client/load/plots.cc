#include "client/load/plots.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/str_format.h>

#include "client/load/chart.h"
#include "client/load/text.h"
#include "core/memory.h"

namespace tensorwire::load {
namespace {

using Scale = Axis::Scale;

std::string ShortTime(double microseconds) {
  if (microseconds == 0) return "0";
  if (microseconds < 1e3) return FormatShort(microseconds) + " µs";
  return microseconds < 1e6 ? FormatShort(microseconds / 1e3) + " ms"
                            : FormatShort(microseconds / 1e6) + " s";
}

double Latency(const Tally& tally, double share) {
  return Microseconds(tally.latency.Quantile(share)).count();
}

// What a sweep varies along the x axis, and what tells its lines apart.
struct Dimension {
  Axis axis;
  double (*position)(const Run&);
  std::string (*line)(const Run&);
  const char* throughput_title;
  double (Tally::*throughput)(Seconds) const;
};

std::string PlotAlong(const Report& report, const Dimension& along) {
  Chart throughput = {along.axis, {along.throughput_title, FormatShort, Scale::kFitting}};
  Chart latency = {along.axis, {"Latency: p50 solid, p99 dashed", ShortTime, Scale::kFitting}};
  bool varies = false;
  for (const Run& run : report.runs) {
    const std::string name = along.line(run);
    const auto line = static_cast<std::size_t>(
        std::ranges::find(throughput.series, name, &Series::name) - throughput.series.begin());
    if (line == throughput.series.size()) {
      const auto color = static_cast<int>(line);
      throughput.series.push_back({name, color});
      latency.series.push_back({name, color});
      latency.series.push_back({.color = color, .dashed = true});
    } else {
      varies = true;
    }
    const double x = along.position(run);
    throughput.series[line].points.push_back({x, (run.total.*along.throughput)(run.elapsed)});
    if (run.total.latency.count() == 0) continue;
    latency.series[2 * line].points.push_back({x, Latency(run.total, 0.5)});
    latency.series[(2 * line) + 1].points.push_back({x, Latency(run.total, 0.99)});
  }
  return varies ? Draw(throughput) + Draw(latency) : "";
}

// At x, one call in x is slower. That gives the tail as much room as the bulk.
std::string PlotDistribution(const Run& run) {
  const auto percentile = [](double x) { return absl::StrFormat("%.8g%%", 100 - (100 / x)); };
  Chart chart = {{"percentile", percentile, Scale::kLog},
                 {"Latency by percentile", ShortTime, Scale::kFitting}};
  for (std::size_t i = 0; i < run.mix.size(); ++i) {
    const Tally& tally = run.by_size[i];
    Series series = {FormatBytes(run.mix[i].operand_bytes), static_cast<int>(i)};
    constexpr int kSteps = 100;
    for (int step = 0; tally.latency.count() > 0 && step <= kSteps; ++step) {
      const double x = std::pow(tally.latency.count() + 1, static_cast<double>(step) / kSteps);
      series.points.push_back({x, Latency(tally, 1 - (1 / x))});
    }
    chart.series.push_back(series);
  }
  return Draw(chart);
}

std::string PlotTimeline(const Run& run) {
  Series successes = {"succeeded", 0};
  Series failures = {"failed", 3};
  Series payload;
  Series backlog;
  Series p50 = {"p50", 0};
  Series p99 = {"p99", 1};
  double begin = 0;
  for (const Moment& moment : run.timeline) {
    const double end = moment.end.count();
    successes.points.push_back({end, moment.calls_per_second});
    failures.points.push_back({end, static_cast<double>(moment.errors) / (end - begin)});
    payload.points.push_back({end, moment.gigabytes_per_second});
    backlog.points.push_back({end, static_cast<double>(moment.backlog)});
    begin = end;
    if (moment.p99.count() == 0) continue;
    p50.points.push_back({end, moment.p50.count()});
    p99.points.push_back({end, moment.p99.count()});
  }

  const Axis time = {"seconds", FormatShort};
  Chart calls = {time, {"Calls a second", FormatShort}, {successes}};
  if (run.total.Errors() > 0) calls.series.push_back(failures);
  const Chart beside = run.pattern.rate
                           ? Chart{time, {"Calls due and not yet sent", FormatShort}, {backlog}}
                           : Chart{time, {"GB/s", FormatShort}, {payload}};
  return Draw(calls) + Draw(beside) +
         Draw({time, {"Latency over time", ShortTime, Scale::kFitting}, {p50, p99}});
}

struct Part {
  const char* name;
  Microseconds Breakdown::* time;
  int color;
};

constexpr Part kParts[] = {{"waiting to be sent", &Breakdown::send_delay, 3},
                           {"server queue", &Breakdown::queue, 1},
                           {"copy", &Breakdown::copy, 2},
                           {"kernel", &Breakdown::kernel, 0},
                           {"the rest: network, gRPC and client", &Breakdown::rest, 5}};

std::string Bar(const std::string& label, const Breakdown& mean) {
  Microseconds sum{};
  for (const Part& part : kParts) sum += mean.*part.time;
  std::string segments;
  for (const Part& part : kParts) {
    const Microseconds time = mean.*part.time;
    if (time.count() <= 0) continue;
    absl::StrAppendFormat(&segments,
                          R"(<b style="width:%.2f%%;background:%s" title="%s: %s">%s</b>)",
                          100 * (time / sum), ColorOf(part.color), part.name, FormatTime(time),
                          time / sum > 0.08 ? FormatTime(time) : "");
  }
  return absl::StrFormat("<span>%s</span><div>%s</div><span>%s</span>\n", label, segments,
                         FormatTime(sum));
}

}  // namespace

std::string PlotSweep(const Report& report) {
  const Dimension concurrency = {
      {"most calls in flight", FormatShort, Scale::kLog, /*ticks_at_points=*/true},
      [](const Run& run) { return static_cast<double>(run.pattern.concurrency); },
      [](const Run& run) {
        return run.pattern.rate ? RunLabel(run.mix, run.pattern) : SizeLabel(run.mix);
      },
      "Calls a second, by concurrency",
      &Tally::CallsPerSecond};
  const Dimension rate = {
      {"calls a second offered", FormatShort, Scale::kFitting, /*ticks_at_points=*/true},
      [](const Run& run) { return *run.pattern.rate; },
      [](const Run& run) {
        return absl::StrFormat("%s, %d in flight", SizeLabel(run.mix), run.pattern.concurrency);
      },
      "Calls a second, by rate",
      &Tally::CallsPerSecond};
  const auto bytes = [](double x) { return FormatBytes(static_cast<std::size_t>(x)); };
  const Dimension size = {
      {"size of an operand", bytes, Scale::kLog, /*ticks_at_points=*/true},
      [](const Run& run) { return static_cast<double>(run.mix.front().operand_bytes); },
      [](const Run& run) { return LoadLabel(run.pattern); },
      "GB/s, by size",
      &Tally::GigabytesPerSecond};

  const Run& first = report.runs.front();
  const auto has_other_size = [&](const Run& run) {
    return size.position(run) != size.position(first);
  };
  return PlotAlong(report, concurrency) + (first.pattern.rate ? PlotAlong(report, rate) : "") +
         (std::ranges::any_of(report.runs, has_other_size) ? PlotAlong(report, size) : "");
}

std::string PlotRun(const Run& run) { return PlotTimeline(run) + PlotDistribution(run); }

std::string PlotBreakdowns(const Report& report) {
  std::string bars;
  for (const Run& run : report.runs) {
    for (std::size_t i = 0; i < run.mix.size(); ++i) {
      if (run.by_size[i].successes == 0) continue;
      bars += Bar(RunLabel({run.mix[i]}, run.pattern), run.by_size[i].MeanBreakdown());
    }
  }
  if (bars.empty()) return "";
  std::string legend;
  for (const Part& part : kParts) {
    if (part.time == &Breakdown::send_delay && !report.runs.front().pattern.rate) continue;
    legend += LegendEntry(part.name, part.color);
  }
  return absl::StrFormat(R"(<div class="bars">%s</div><div class="legend">%s</div>)", bars, legend);
}

}  // namespace tensorwire::load
