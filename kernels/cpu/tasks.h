// Shares a stage's tasks among threads, in launches that may end in the middle of a task.

#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <absl/functional/function_ref.h>

#include "core/thread_pool.h"
#include "kernels/backend.h"

namespace tensorwire::cpu {

// The most elements to compute at once: kBlockSize, or fewer if that many could take milliseconds.
std::int64_t BlockSizeFor(const plan::Stage& stage);

// One task, and what it needs in order to go on where it paused.
struct TaskState {
  std::int64_t index = 0;
  std::int64_t position = 0;  // Starts at 0. It and `saved` mean what the task makes them mean.
  std::vector<std::vector<std::byte>> saved = {};
};

// Tells one thread when its launch is over. It looks only every so many elements, since reading the
// clock takes as long as a block of cheap ones.
class Meter {
 public:
  struct Shared {
    const Part& part;
    const std::int64_t elements_per_check;
    const std::int64_t last_element;
    std::atomic<std::int64_t> elements;
    std::atomic<bool> is_over = false;
  };

  explicit Meter(Shared& shared) : shared_(shared) {}
  Meter(const Meter&) = delete;
  ~Meter() { shared_.elements += unreported_; }

  // Counts elements that have been computed.
  void Add(std::int64_t elements) {
    unreported_ += elements;
    if (unreported_ >= shared_.elements_per_check) Report();
  }
  bool is_over() const { return is_over_; }

 private:
  void Report();

  Shared& shared_;
  std::int64_t unreported_ = 0;
  bool is_over_ = shared_.is_over;
};

// Runs the part's share of the tasks numbered [0, count), and gives whether all are then finished.
// `run` works on one until it is finished, and gives true, or else until the meter is over.
bool RunTasks(const plan::Stage& stage, std::int64_t count, const Part& part, ThreadPool& helpers,
              absl::FunctionRef<bool(TaskState&, Meter&)> run);

}  // namespace tensorwire::cpu
