// The kinds of work in a plan, and the little that an engine knows about any of them: the buffers
// that a step uses, and its cost.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/status/status.h>
#include <tensorwire/reason.h>

#include "kernels/ir/position.h"
#include "kernels/plan/stage.h"

namespace tensorwire::plan {

// In place of the buffer of an empty operand of a call.
inline constexpr int kNoBuffer = -2;

// A call to a routine of a backend's library, such as a sort or a matrix product. RoutineCall says
// what the routine can rely on.
struct LibraryCall {
  struct Operand {
    // Its element (0, 0, ...) among the plan's buffers. Null if it is empty.
    template <class T = std::byte>
    T* In(std::span<std::byte* const> buffers) const {
      if (view.buffer == kNoBuffer) return nullptr;
      const auto size = static_cast<std::int64_t>(SizeOf(dtype));
      return reinterpret_cast<T*>(buffers[view.buffer] + view.offset * size);
    }

    DType dtype;
    Shape shape;
    View view;  // Has a stride for each dimension.
  };

  std::string routine;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  double work = 0;         // As Cost counts it.
  bool divisible = false;  // Whether every backend's routine can stop and go on later.
  std::int64_t most_pieces = INT64_MAX;
  ir::Attributes attributes = {};
  // For a call that changes only some elements of an output, and leaves the others as they were.
  double most_written_bytes = std::numeric_limits<double>::infinity();
};

// A request fails with INVALID_ARGUMENT unless some int64 that it computes is 0.
struct Check {
  using Message = std::function<std::string(std::int64_t found)>;

  ir::Position position;
  Reason reason;
  Message message;
};

// The host waits for the steps before this one, and reads what they found. If that is a failure,
// the plan ends here. No step before a readback writes to a resident buffer.
struct Readback {
  struct Item {
    int buffer;  // Where an earlier step leaves the check's int64.
    Check check;
  };

  std::vector<Item> items;
};

// The error of the first check that fails. `buffers` are the plan's.
absl::Status Verify(const Readback& readback, std::span<std::byte* const> buffers);

// Makes a loop of other steps. It launches nothing: a Cursor goes on at `target`, or at the next
// step.
struct Jump {
  enum class Kind : std::uint8_t {
    kEnter,   // Starts a loop of `count` rounds, and is taken if there are none.
    kTest,    // The host waits for earlier steps, and takes it if the uint64 in `flag` is 0.
    kLeave,   // Ends the loop early.
    kRepeat,  // Ends a round, and is taken unless that was the last.
  };

  Kind kind;
  std::size_t target = 0;
  std::int64_t count = 0;
  int flag = kNoBuffer;
  int tally = kNoBuffer;  // Of kRepeat: a readback buffer that holds a Tally.
};

using Step = std::variant<Stage, LibraryCall, Readback, Jump>;

// Whether the step is done on the host, once all before it have ended.
inline bool NeedsIdleStream(const Step& step) {
  const auto* const jump = std::get_if<Jump>(&step);
  return jump != nullptr ? jump->kind == Jump::Kind::kTest : std::holds_alternative<Readback>(step);
}

// One operand of a step. A step may use a buffer several times.
struct Use {
  enum class Kind {
    kRead,
    kWrite,
    kScratch,  // The step writes it and reads it back, and no other step looks at it.
  };

  int buffer;
  Kind kind;
  // What the operand moves, if each of its elements moves once. A gather may count more than its
  // buffer has.
  double bytes;
};

using Uses = absl::InlinedVector<Use, 8>;
Uses UsesOf(const Step& step);

// The amounts are doubles, which no plan can overflow.
struct Cost {
  double work = 0;          // Roughly how many instructions' time it takes, accesses included.
  double worst_work = 0;    // The same, for the slowest data.
  double instructions = 0;  // Its arithmetic alone, with the least that any launch costs.
  bool divisible = true;    // Whether it can be cut into slices.
  bool may_block = false;   // Whether launching it may hold the thread, even on a device.
  double piece_work = 0;    // Of the shortest part that it can be cut into, if that matters.
};

Cost CostOf(const Step& step);

// Roughly what the step itself takes of the host's memory.
std::size_t MemoryHeldBy(const Step& step);

// What a message calls the step.
std::string LabelOf(const Step& step);

}  // namespace tensorwire::plan
