#pragma once

#include <chrono>
#include <vector>

#include "kernels/plan/plan.h"
#include "server/engine/buffer.h"
#include "server/engine/wait_queue.h"

namespace tensorwire::engine {

// A plan that has been given its memory.
struct Job {
  plan::Plan plan;
  // One for each of the plan's buffers. Those of temporaries are empty: the executor makes them.
  std::vector<Buffer> buffers;
  Lane lane = Lane::kLarge;
  std::chrono::nanoseconds waited{0};  // For that memory.
};

struct JobTimes {
  std::chrono::nanoseconds queue{0};
  std::chrono::nanoseconds copy{0};
  std::chrono::nanoseconds kernel{0};
};

}  // namespace tensorwire::engine
