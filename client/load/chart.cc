#include "client/load/chart.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

namespace tensorwire::load {
namespace {

constexpr double kWidth = 520;
constexpr double kHeight = 280;
constexpr double kLeft = 66;
constexpr double kRight = kWidth - 28;
constexpr double kTop = 12;
constexpr double kBottom = kHeight - 46;
constexpr std::size_t kMostMarkedPoints = 24;

// 1, 2 or 5 times a power of ten.
double RoundStep(double least) {
  const double decade = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * decade >= least) return factor * decade;
  }
  return 10 * decade;
}

// Places values along one side of the plot.
class Ruler {
 public:
  Ruler(const Axis& axis, const std::set<double>& values, double from, double to)
      : low_(*values.begin()), high_(*values.rbegin()), from_(from), to_(to) {
    is_log_ = axis.scale == Axis::Scale::kLog ||
              (axis.scale == Axis::Scale::kFitting && low_ > 0 && high_ > 30 * low_);
    if (axis.ticks_at_points) {
      ticks_.assign(values.begin(), values.end());
    } else if (is_log_) {
      low_ = std::pow(10, std::floor(std::log10(low_)));
      ticks_ = {low_};
      while (ticks_.back() < high_) ticks_.push_back(10 * ticks_.back());
      high_ = ticks_.back();
    } else {
      const double step = RoundStep(high_ > 0 ? high_ / 6 : 1);
      const int steps = std::max(static_cast<int>(std::ceil((high_ / step) - 0.05)), 1);
      for (int i = 0; i <= steps; ++i) ticks_.push_back(i * step);
      high_ = std::max(high_, ticks_.back());
    }
    if (!is_log_) low_ = 0;
  }

  const std::vector<double>& ticks() const { return ticks_; }

  double Place(double value) const {
    if (low_ == high_) return (from_ + to_) / 2;
    const double share = is_log_ ? std::log(value / low_) / std::log(high_ / low_) : value / high_;
    return std::lerp(from_, to_, share);
  }

 private:
  double low_;
  double high_;
  double from_;
  double to_;
  bool is_log_;
  std::vector<double> ticks_;
};

std::string DrawAxes(const Chart& chart, const Ruler& x, const Ruler& y) {
  constexpr double kLabelWidth = 46;
  std::string svg;
  for (const double tick : y.ticks()) {
    absl::StrAppendFormat(&svg,
                          R"(<path class="grid" d="M%g %.1fH%g"/>)"
                          R"(<text x="%g" y="%.1f" text-anchor="end">%s</text>)",
                          kLeft, y.Place(tick), kRight, kLeft - 8, y.Place(tick) + 4,
                          EscapeHtml(chart.y.format(tick)));
  }
  double free_from = 0;
  for (const double tick : x.ticks()) {
    if (x.Place(tick) < free_from) continue;
    free_from = x.Place(tick) + kLabelWidth;
    absl::StrAppendFormat(&svg,
                          R"(<path class="grid" d="M%.1f %gv5"/>)"
                          R"(<text x="%.1f" y="%g" text-anchor="middle">%s</text>)",
                          x.Place(tick), kBottom, x.Place(tick), kBottom + 19,
                          EscapeHtml(chart.x.format(tick)));
  }
  absl::StrAppendFormat(&svg, R"(<text x="%g" y="%g" text-anchor="middle">%s</text>)",
                        (kLeft + kRight) / 2, kHeight - 6, EscapeHtml(chart.x.title));
  return svg;
}

std::string DrawSeries(const Chart& chart, const Series& series, const Ruler& x, const Ruler& y) {
  std::string line;
  std::string marks;
  for (const Series::Point& point : series.points) {
    absl::StrAppendFormat(&line, "%.1f,%.1f ", x.Place(point.x), y.Place(point.y));
    if (series.points.size() > kMostMarkedPoints) continue;
    absl::StrAppendFormat(&marks, R"(<circle cx="%.1f" cy="%.1f" r="3"><title>%s</title></circle>)",
                          x.Place(point.x), y.Place(point.y),
                          EscapeHtml(chart.x.format(point.x) + ": " + chart.y.format(point.y)));
  }
  return absl::StrFormat(R"(<g style="color:%s"><polyline%s points="%s"/>%s</g>)",
                         ColorOf(series.color), series.dashed ? R"( class="dashed")" : "", line,
                         marks);
}

}  // namespace

std::string Draw(Chart chart) {
  std::set<double> xs;
  std::set<double> ys;
  for (Series& series : chart.series) {
    std::erase_if(series.points, [&](const Series::Point& point) {
      return (chart.x.scale == Axis::Scale::kLog && point.x <= 0) ||
             (chart.y.scale == Axis::Scale::kLog && point.y <= 0);
    });
    std::ranges::stable_sort(series.points, {}, &Series::Point::x);
    for (const Series::Point& point : series.points) {
      xs.insert(point.x);
      ys.insert(point.y);
    }
  }
  if (xs.empty()) return "";

  const Ruler x(chart.x, xs, kLeft, kRight);
  const Ruler y(chart.y, ys, kBottom, kTop);
  std::string svg = DrawAxes(chart, x, y);
  std::string legend;
  for (const Series& series : chart.series) {
    svg += DrawSeries(chart, series, x, y);
    if (!series.name.empty()) legend += LegendEntry(series.name, series.color, series.dashed);
  }
  return absl::StrFormat(
      R"(<figure><figcaption>%1$s</figcaption><svg viewBox="0 0 %2$g %3$g" role="img" )"
      R"(aria-label="%1$s">%4$s</svg><div class="legend">%5$s</div></figure>)"
      "\n",
      EscapeHtml(chart.y.title), kWidth, kHeight, svg, legend);
}

const char* ColorOf(int index) {
  static constexpr const char* kColors[] = {"#2f7ed8", "#e8872b", "#2ca58d", "#d1495b",
                                            "#8d6bc9", "#8a939e", "#b59a1c", "#d66fb4"};
  return kColors[index % std::size(kColors)];
}

std::string LegendEntry(std::string_view name, int color, bool dashed) {
  return absl::StrFormat(R"(<span><i style="border-top:3px %s %s"></i>%s</span>)",
                         dashed ? "dashed" : "solid", ColorOf(color), EscapeHtml(name));
}

std::string EscapeHtml(std::string_view text) {
  return absl::StrReplaceAll(std::string(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

}  // namespace tensorwire::load
