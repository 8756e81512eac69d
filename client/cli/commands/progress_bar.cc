#include "client/cli/commands/progress_bar.h"

#include <algorithm>
#include <cmath>
#include <iostream>

#include <absl/strings/str_format.h>

#include "client/cli/common/terminal.h"
#include "core/memory.h"

namespace tensorwire::cli {
namespace {

constexpr std::chrono::milliseconds kFirstDraw{400};
constexpr std::chrono::milliseconds kRedraw{100};
constexpr char kEraseToEnd[] = "\x1b[K";

}  // namespace

std::string FormatProgress(const Progress& progress, std::chrono::duration<double> elapsed,
                           std::size_t columns) {
  const auto done = static_cast<double>(progress.done_bytes);
  const auto total = static_cast<double>(progress.total_bytes);
  const double share = done < total ? done / total : 1;

  std::string line =
      absl::StrFormat("%3d%%  %s of %s", static_cast<int>(100 * share),
                      FormatBytes(progress.done_bytes), FormatBytes(progress.total_bytes));
  if (done > 0 && elapsed.count() > 0) {
    const double rate = done / elapsed.count();
    absl::StrAppendFormat(&line, "  %.2f GB/s  %.0f s left", rate / 1e9,
                          std::ceil((total - done) / rate));
  }

  // The bar's width does not depend on the text, so that it holds still.
  constexpr std::size_t kTextColumns = 56;
  if (columns >= kTextColumns + 8) {
    const std::size_t width = std::min(columns - kTextColumns, std::size_t{40});
    std::string bar(static_cast<std::size_t>(share * static_cast<double>(width)), '=');
    bar += '>';
    bar.resize(width, ' ');
    line = absl::StrFormat("[%s] %s", bar, line);
  }
  return line.substr(0, columns - 1);
}

ProgressBar::ProgressBar()
    : enabled_(CanRedraw()), start_(Clock::now()), next_draw_(start_ + kFirstDraw) {}

ProgressBar::~ProgressBar() {
  if (drawn_) std::cerr << '\r' << kEraseToEnd;
}

void ProgressBar::Update(const Progress& progress) {
  const Clock::time_point now = Clock::now();
  if (!enabled_ || now < next_draw_) return;
  next_draw_ = now + kRedraw;
  drawn_ = true;
  std::cerr << '\r' + FormatProgress(progress, now - start_, TerminalColumns()) + kEraseToEnd;
}

}  // namespace tensorwire::cli
