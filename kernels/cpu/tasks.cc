#include "kernels/cpu/tasks.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <mutex>
#include <utility>

#include "kernels/cpu/block.h"
#include "kernels/cpu/loops.h"
#include "kernels/plan/worst_case.h"

namespace tensorwire::cpu {
namespace {

// What a thread does in about 0.1 ms with vector instructions, and in 2 ms without.
std::int64_t ElementsPerCheck(const plan::Stage& stage) {
  constexpr double kWork = 0x1p22;
  const auto elements = static_cast<double>(ElementCount(stage.shape));
  return static_cast<std::int64_t>(kWork * elements / plan::WorstWorkOf(stage));
}

// What is left of a stage between two launches.
struct Backlog {
  std::vector<TaskState> paused;
  std::int64_t next_task = 0;
};

}  // namespace

std::int64_t BlockSizeFor(const plan::Stage& stage) {
  const auto size = std::clamp<std::int64_t>(ElementsPerCheck(stage), kGroupSize, kBlockSize);
  return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(size));
}

void Meter::Report() {
  const std::int64_t elements = shared_.elements += std::exchange(unreported_, 0);
  if (elements >= shared_.last_element ||
      std::chrono::steady_clock::now() >= shared_.part.deadline) {
    shared_.is_over = true;
  }
  is_over_ = shared_.is_over;
}

bool RunTasks(const plan::Stage& stage, std::int64_t count, const Part& part, ThreadPool& helpers,
              absl::FunctionRef<bool(TaskState&, Meter&)> run) {
  StageProgress whole;
  StageProgress& progress = part.progress != nullptr ? *part.progress : whole;
  progress.pieces = ElementCount(stage.shape);
  Meter::Shared shared{part, ElementsPerCheck(stage), part.LastPiece(progress), progress.launched};
  Backlog before;
  if (progress.state.has_value()) before = std::any_cast<Backlog>(std::move(progress.state));

  // The paused tasks are taken first, so there are never more of them than threads.
  const std::int64_t resumed = std::ssize(before.paused);
  const std::int64_t left = resumed + count - before.next_task;
  std::atomic<std::int64_t> taken = 0;
  std::mutex mutex;
  Backlog after;
  helpers.ParallelFor(std::min<std::int64_t>(left, helpers.size() + 1), [&](std::int64_t) {
    for (Meter meter(shared); !meter.is_over();) {
      const std::int64_t i = taken++;
      if (i >= left) return;
      TaskState task =
          i < resumed ? std::move(before.paused[i]) : TaskState{before.next_task + i - resumed};
      if (run(task, meter)) continue;
      const std::lock_guard lock(mutex);
      after.paused.push_back(std::move(task));
    }
  });
  for (std::int64_t i = taken; i < resumed; ++i)
    after.paused.push_back(std::move(before.paused[i]));
  after.next_task = before.next_task + std::clamp(taken.load(), resumed, left) - resumed;

  const bool finished = after.paused.empty() && after.next_task == count;
  progress.launched = finished ? progress.pieces : shared.elements.load();
  if (!finished) progress.state = std::move(after);
  return finished;
}

}  // namespace tensorwire::cpu
