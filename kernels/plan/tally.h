// What the host and a device tell each other about a run round a Cycle. nvcc reads this file too.

#pragma once

#include <cstdint>

namespace tensorwire::plan {

// The device stops before a leg if the flag there is set, or if it has reached either limit.
struct Tally {
  std::int64_t most_legs = 0;
  std::int64_t most_nanoseconds = 0;
  // The device sets the rest.
  std::int64_t legs = 0;        // How many it has finished.
  std::int64_t started_at = 0;  // By its own clock.
};

}  // namespace tensorwire::plan
