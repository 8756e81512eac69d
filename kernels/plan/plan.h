// A program, lowered for the shapes, strides and numbers of one request.

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>
#include <tensorwire/shape.h>
#include <tensorwire/tensor.h>

#include "kernels/ir/program.h"
#include "kernels/plan/stage.h"

namespace tensorwire::plan {

struct Plan {
  struct Buffer {
    enum class Role {
      kInput,      // The caller fills it.
      kResident,   // It is on the backend already, and may be written.
      kOutput,     // The caller gets it back.
      kTemporary,  // Only the stages see it.
      kCheck,      // Host memory that the stages write to directly. See Check.
    };

    Role role;
    std::size_t bytes;
  };

  struct Output {
    TensorType type;
    int buffer;  // A kOutput of its own, row-major; or the kResident of its destination.
  };

  // A stage leaves one int64 in `buffer`: an index that is out of range, or else 0.
  struct Check {
    int buffer;
    std::int64_t extent;
    ir::Position position;
  };

  bool Reads(int buffer) const {
    return std::ranges::any_of(stages, [&](const Stage& stage) { return stage.Reads(buffer); });
  }

  std::vector<Buffer> buffers;  // The inputs come first, and then the resident ones, as given.
  std::vector<Stage> stages;
  std::vector<Output> outputs;
  // If there are checks: run this many stages, wait, and go on only if RunChecks passes. None of
  // those stages writes to a resident buffer.
  std::vector<Check> checks;
  std::size_t stages_before_checks = 0;
};

// INVALID_ARGUMENT if an index that came from a tensor was out of range. `buffers` are the plan's.
absl::Status RunChecks(const Plan& plan, std::span<std::byte* const> buffers);

// A tensor as the request describes it, not yet checked. No strides means row-major, and with no
// offset either, the tensor must fill its buffer exactly.
struct TensorArgument {
  Shape shape;
  View view = {};
  bool resident = false;  // If so, `view.buffer` counts among the resident buffers.
};

// One for each parameter of the program, of the kind that the parameter has.
using Argument = std::variant<TensorArgument, Number>;

// The resident tensors of a request.
struct Residents {
  std::span<const std::size_t> bytes = {};  // One for each tensor, however often it is named.
  // None, or for each result the resident view to write it to, if any. The result has been given
  // that view's dtype, and is broadcast to its shape. The outcome is as if all inputs were read
  // first.
  std::span<const std::optional<TensorArgument>> destinations = {};
};

struct Description {
  std::vector<TensorType> outputs;
  bool chunkable = false;  // Any box of the outputs depends only on that box of the inputs.
};

// OK if the result with this index can be written to a destination of that shape.
absl::Status CheckFit(std::size_t index, const Shape& result, const Shape& destination);

// What the program would give. The arguments' views are not read.
absl::StatusOr<Description> Describe(const ir::Program& program,
                                     std::span<const Argument> arguments);

// Broadcasts, fuses and coalesces, for arguments in buffers of `input_bytes`. No stage of the
// result reaches outside a buffer, whatever the arguments say. A pure function.
absl::StatusOr<Plan> Lower(const ir::Program& program, std::span<const Argument> arguments,
                           std::span<const std::size_t> input_bytes,
                           const Residents& residents = {});

}  // namespace tensorwire::plan
