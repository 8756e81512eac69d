// Line charts, as HTML with inline SVG.

#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorwire::load {

struct Axis {
  enum class Scale {
    kLinear,  // From zero.
    kLog,
    kFitting,  // Logarithmic if the values span more than a factor of 30.
  };

  std::string title;
  std::function<std::string(double)> format;
  Scale scale = Scale::kLinear;
  bool ticks_at_points = false;  // In place of round numbers.
};

struct Series {
  struct Point {
    double x;
    double y;
  };

  std::string name;
  int color = 0;
  bool dashed = false;
  std::vector<Point> points = {};
};

struct Chart {
  Axis x;
  Axis y;  // Its title is the chart's.
  std::vector<Series> series = {};
};

// A <figure>, for the report's style sheet. Points that a logarithmic axis cannot show are left
// out, and a chart with no points is an empty string.
std::string Draw(Chart chart);

const char* ColorOf(int index);
std::string LegendEntry(std::string_view name, int color, bool dashed = false);
std::string EscapeHtml(std::string_view text);

}  // namespace tensorwire::load
