#include "kernels/plan/printer.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <variant>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "core/memory.h"
#include "core/status.h"
#include "kernels/plan/formulas.h"
#include "kernels/plan/memory.h"

namespace tensorwire::plan {
namespace {

constexpr std::size_t kMostShownSteps = 64;
constexpr std::size_t kMostShownBuffers = 6;  // That one step reads, and that it writes.

// A caller's name, such that it can pass for nothing else in the text.
std::string ShownName(const std::string& name) {
  constexpr std::size_t kLongest = 32;
  const auto is_plain = [](unsigned char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (!std::ranges::all_of(name, is_plain)) return Quote(name.substr(0, kLongest / 4));
  return name.size() <= kLongest ? name : name.substr(0, kLongest) + "...";
}

// One for each buffer. Those that are made up here have a '#', which no input's name has.
std::vector<std::string> BufferNames(const Plan& plan, std::span<const std::string> given) {
  std::vector<std::string> names(plan.buffers.size());
  for (std::size_t i = 0; i < std::min(given.size(), names.size()); ++i) {
    names[i] = ShownName(given[i]);
  }
  for (std::size_t i = 0; i < plan.outputs.size(); ++i) {
    std::string& name = names[plan.outputs[i].buffer];
    if (name.empty()) name = absl::StrFormat("result#%d", i);
  }
  int temporaries = 0;
  int checks = 0;
  for (const Step& step : plan.steps) {
    for (const Use& use : UsesOf(step)) {
      std::string& name = names[use.buffer];
      if (!name.empty() || use.kind == Use::Kind::kScratch) continue;
      const Plan::Buffer::Role role = plan.buffers[use.buffer].role;
      if (role == Plan::Buffer::Role::kTemporary) {
        name = absl::StrFormat("temp#%d", ++temporaries);
      } else if (role == Plan::Buffer::Role::kReadback) {
        name = absl::StrFormat("check#%d", ++checks);
      } else {
        name = absl::StrFormat("input#%d", use.buffer);
      }
    }
  }
  return names;
}

std::string BytesText(double bytes) {
  return FormatBytes(static_cast<std::size_t>(std::min(bytes, 0x1p63)));
}

// Why a stage is slower to reach this view than a contiguous one. Null if it is not.
const char* SlowAccess(const Stage& stage, const View& view) {
  bool moves = false;
  bool has_neighbours = false;
  for (std::size_t d = 0; d < stage.shape.size(); ++d) {
    if (stage.shape[d] == 1) continue;
    moves = moves || view.strides[d] != 0;
    has_neighbours = has_neighbours || std::abs(view.strides[d]) == 1;
  }
  if (moves && !has_neighbours) return "strided";
  return moves && !stage.fold && std::abs(view.strides.back()) > 1 ? "transposed" : nullptr;
}

const char* SlowAccess(const Stage& stage, int buffer, Use::Kind kind) {
  const bool reads = kind == Use::Kind::kRead;
  if (reads && std::ranges::count(stage.tables, buffer, &Stage::Table::buffer) > 0) {
    return "gathered";
  }
  for (const Stage::Operand& operand : reads ? stage.inputs : stage.outputs) {
    if (operand.view.buffer != buffer) continue;
    if (const char* why = SlowAccess(stage, operand.view)) return why;
  }
  return nullptr;
}

// "x (4 KiB, strided), y (8 KiB in 2 views)". Empty if the step has no use of that kind.
std::string BuffersText(const Step& step, Use::Kind kind, std::span<const std::string> names) {
  struct Total {
    int buffer;
    double bytes = 0;
    std::size_t views = 0;
  };
  std::vector<Total> shown;
  Total others{};
  for (const Use& use : UsesOf(step)) {
    if (use.kind != kind) continue;
    auto found = std::ranges::find(shown, use.buffer, &Total::buffer);
    if (found == shown.end() && shown.size() < kMostShownBuffers) {
      found = shown.insert(found, {use.buffer});
    }
    Total& total = found != shown.end() ? *found : others;
    total.bytes += use.bytes;
    ++total.views;
  }
  std::vector<std::string> parts;
  const auto* const stage = std::get_if<Stage>(&step);
  for (const auto& [buffer, bytes, views] : shown) {
    std::string amount = BytesText(bytes);
    if (views > 1) absl::StrAppendFormat(&amount, " in %d views", views);
    if (const char* why = stage != nullptr ? SlowAccess(*stage, buffer, kind) : nullptr) {
      absl::StrAppendFormat(&amount, ", %s", why);
    }
    parts.push_back(absl::StrFormat("%s (%s)", names[buffer], amount));
  }
  if (others.views > 0) {
    parts.push_back(absl::StrFormat("and %d more (%s)", others.views, BytesText(others.bytes)));
  }
  return absl::StrJoin(parts, ", ");
}

struct StepTitler {
  std::string operator()(const Stage& stage) const {
    const std::string elements = Counted(ElementCount(stage.shape), "element", "elements");
    if (!stage.fold) return "Elementwise over " + elements;
    const auto [outputs, length] = ExtentsOfFold(stage);
    if (!stage.fold->running) return absl::StrFormat("Reduce %s to %d", elements, outputs);
    return absl::StrFormat("Scan %s in runs of %d", elements, length);
  }

  std::string operator()(const LibraryCall& call) const {
    const auto append = [](std::string* text, const LibraryCall::Operand& operand) {
      absl::StrAppendFormat(text, "%s %s", NameOf(operand.dtype),
                            tensorwire::ToString(operand.shape));
    };
    return absl::StrFormat("Call the library routine %s on %s%s", Quote(call.routine),
                           absl::StrJoin(call.inputs, ", ", append),
                           call.divisible ? "" : ", which cannot be interrupted");
  }

  std::string operator()(const Readback& /*readback*/) const {
    return "Wait, and check for failures such as an index out of range";
  }

  std::string operator()(const Jump& jump) const {
    switch (jump.kind) {
      case Jump::Kind::kEnter:
        return absl::StrFormat("Loop %s over the steps up to %d",
                               Counted(jump.count, "time", "times"), jump.target);
      case Jump::Kind::kTest:
        return absl::StrFormat("Go to step %d unless the loop breaks", jump.target + 1);
      case Jump::Kind::kLeave:
        return "Leave the loop";
      case Jump::Kind::kRepeat:
        return absl::StrFormat("Repeat from step %d", jump.target + 1);
    }
    std::abort();
  }
};

// The lines under its title.
std::string DetailsOf(const Step& step, std::span<const std::string> names) {
  if (std::holds_alternative<Jump>(step)) return "";
  const std::string reads = BuffersText(step, Use::Kind::kRead, names);
  const std::string writes = BuffersText(step, Use::Kind::kWrite, names);
  std::string text = "   reads " + (reads.empty() ? "nothing" : reads);
  text += writes.empty() ? "\n" : "; writes " + writes + "\n";
  if (const auto* stage = std::get_if<Stage>(&step)) {
    for (const std::string& line : FormulasOf(*stage, names)) text += "   " + line + "\n";
  }
  return text;
}

// How often each step runs, unless a loop ends early.
std::vector<double> RunsOf(const Plan& plan) {
  std::vector<double> runs;
  std::vector<double> in_loops = {1};
  for (const Step& step : plan.steps) {
    runs.push_back(in_loops.back());
    const auto* const jump = std::get_if<Jump>(&step);
    if (jump == nullptr) continue;
    if (jump->kind == Jump::Kind::kEnter)
      in_loops.push_back(runs.back() * static_cast<double>(jump->count));
    if (jump->kind == Jump::Kind::kRepeat) in_loops.pop_back();
  }
  return runs;
}

std::string StepsText(const Plan& plan, std::span<const std::string> given, bool with_shares) {
  std::vector<double> work = RunsOf(plan);
  for (std::size_t i = 0; i < work.size(); ++i) work[i] *= CostOf(plan.steps[i]).work;
  const double all_work = std::accumulate(work.begin(), work.end(), 0.0);
  std::vector<std::size_t> shown(work.size());
  std::iota(shown.begin(), shown.end(), 0);
  std::ranges::stable_sort(shown, std::greater(), [&](std::size_t i) { return work[i]; });
  shown.resize(std::min(shown.size(), kMostShownSteps));
  std::ranges::sort(shown);

  const std::vector<std::string> names = BufferNames(plan, given);
  std::string text;
  for (const std::size_t i : shown) {
    absl::StrAppendFormat(&text, "%d. %s", i + 1, std::visit(StepTitler(), plan.steps[i]));
    if (const double percent = 100 * work[i] / all_work; with_shares && percent > 0) {
      text += percent < 1 ? ": under 1%" : absl::StrFormat(": about %.0f%%", percent);
      text += " of the work";
    }
    text += "\n" + DetailsOf(plan.steps[i], names);
  }
  if (shown.size() < work.size()) {
    absl::StrAppendFormat(&text, "These are the %d steps with the most work, of %d.\n",
                          shown.size(), work.size());
  }
  if (plan.swap) {
    absl::StrAppendFormat(&text, "Last, %s takes the place of %s.\n", names[plan.swap->spare],
                          names[plan.swap->resident]);
  }
  return text;
}

std::string TrafficText(const Plan& plan) {
  double read = 0;
  double written = 0;
  double passes = 0;
  const std::vector<double> runs = RunsOf(plan);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const Step& step = plan.steps[i];
    if (NeedsIdleStream(step) || std::holds_alternative<Jump>(step)) continue;
    passes += runs[i];
    for (const Use& use : UsesOf(step)) {
      if (use.kind == Use::Kind::kRead) read += runs[i] * use.bytes;
      if (use.kind == Use::Kind::kWrite) written += runs[i] * use.bytes;
    }
  }
  const bool may_break = std::ranges::any_of(plan.steps, [](const Step& step) {
    return std::holds_alternative<Jump>(step) && NeedsIdleStream(step);
  });
  return absl::StrFormat("%s%.15g %s over memory: %s read, %s written\n",
                         may_break ? "At most " : "", passes, passes == 1 ? "pass" : "passes",
                         BytesText(read), BytesText(written));
}

std::string MemoryText(const Plan& plan) {
  const auto bytes_of = [&](Plan::Buffer::Role role) {
    double bytes = 0;
    for (const Plan::Buffer& buffer : plan.buffers) {
      if (buffer.role == role) bytes += static_cast<double>(buffer.bytes);
    }
    return BytesText(bytes);
  };
  return absl::StrFormat(
      "Memory: %s of inputs sent, %s resident, %s of new results, %s of temporaries\n",
      bytes_of(Plan::Buffer::Role::kInput), bytes_of(Plan::Buffer::Role::kResident),
      bytes_of(Plan::Buffer::Role::kOutput),
      FormatBytes(PlanMemory(plan, TemporariesOf(plan)).bytes));
}

}  // namespace

std::string ToString(const Plan& plan, std::span<const std::string> names) {
  return StepsText(plan, names, /*with_shares=*/false);
}

std::string Explain(const Plan& plan, std::span<const std::string> names) {
  return TrafficText(plan) + MemoryText(plan) + (plan.steps.empty() ? "" : "\n") +
         StepsText(plan, names, /*with_shares=*/plan.steps.size() > 1);
}

}  // namespace tensorwire::plan
