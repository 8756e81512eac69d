#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/plan/cycle.h"
#include "kernels/plan/plan.h"

namespace tensorwire::plan {

// Where one run of a plan is among its steps. The plan outlives it.
class Cursor {
 public:
  explicit Cursor(const Plan& plan) : steps_(plan.steps) {}

  std::size_t index() const { return index_; }
  // The one to launch next. Null after the last.
  const Step* step() const { return index_ < steps_.size() ? &steps_[index_] : nullptr; }

  // Once that step is done. `buffers` are the plan's.
  void Advance(std::span<std::byte* const> buffers) {
    const auto* const jump = std::get_if<Jump>(step());
    index_ = jump != nullptr && IsTaken(*jump, buffers) ? jump->target : index_ + 1;
  }

  // In a loop: how many rounds it has left after the present one.
  std::int64_t rounds_ahead() const { return rounds_left_.back() - 1; }
  // Moves past that many legs of a cycle that begins here, which a device has taken.
  void Skip(const Cycle& cycle, std::int64_t legs);

 private:
  bool IsTaken(const Jump& jump, std::span<std::byte* const> buffers);

  std::span<const Step> steps_;
  std::size_t index_ = 0;
  std::vector<std::int64_t> rounds_left_;  // Of each loop that it is in, the present one included.
};

}  // namespace tensorwire::plan
