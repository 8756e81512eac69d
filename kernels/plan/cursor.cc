#include "kernels/plan/cursor.h"

#include <cstdlib>
#include <cstring>

namespace tensorwire::plan {

void Cursor::Skip(const Cycle& cycle, std::int64_t legs) {
  const auto [laps, further] = std::div(legs, std::ssize(cycle.legs));
  rounds_left_.back() -= laps * cycle.Rounds();
  for (const Cycle::Leg& leg : std::span(cycle.legs).first(further)) {
    rounds_left_.back() -= leg.rounds;
    index_ = leg.end;
  }
}

bool Cursor::IsTaken(const Jump& jump, std::span<std::byte* const> buffers) {
  switch (jump.kind) {
    case Jump::Kind::kEnter:
      if (jump.count > 0) rounds_left_.push_back(jump.count);
      return jump.count <= 0;
    case Jump::Kind::kTest: {
      std::uint64_t flag = 0;
      std::memcpy(&flag, buffers[jump.flag], sizeof(flag));
      return flag == 0;
    }
    case Jump::Kind::kLeave:
      rounds_left_.pop_back();
      return true;
    case Jump::Kind::kRepeat:
      if (--rounds_left_.back() > 0) return true;
      rounds_left_.pop_back();
      return false;
  }
  std::abort();
}

}  // namespace tensorwire::plan
