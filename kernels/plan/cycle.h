// The part of a loop that a device can go round by itself.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/plan/plan.h"

namespace tensorwire::plan {

// The way from one of a loop's jumps back to that jump, if the loop does not break. It has only
// stages, and it is short.
struct Cycle {
  // The way to the next jump at which a device may stop.
  struct Leg {
    std::vector<std::size_t> stages;  // Steps of the plan.
    std::int64_t rounds = 0;          // How many of the loop's rounds end on the way.
    std::size_t end = 0;              // That jump.
    int flag = kNoBuffer;             // Its flag, if it is a test.
  };

  // Of all its legs.
  std::int64_t Rounds() const;
  std::size_t Stages() const;

  std::vector<Leg> legs;  // The last ends where the first begins.
  int tally = kNoBuffer;  // The loop's.
};

// A loop with a `break` has a cycle from each of its tests, and any other from its end. Nothing for
// other steps, or if the loop holds another loop, a routine, or so much work that the host's share
// of a round does not matter.
std::optional<Cycle> CycleFrom(const Plan& plan, std::size_t step);

}  // namespace tensorwire::plan
