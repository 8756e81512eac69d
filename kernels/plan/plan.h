// What a backend runs: a program, lowered for the shapes, strides and numbers of one request.

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>
#include <tensorwire/shape.h>
#include <tensorwire/tensor.h>

#include "kernels/plan/program.h"

namespace tensorwire::plan {

// How elements are laid out in one of a plan's buffers. Both fields count elements.
struct View {
  int buffer = 0;
  std::int64_t offset = 0;
  Strides strides = {};
};

// One step of a stage's body, which works on single elements.
struct Instruction {
  enum class Kind {
    kLoad,    // From inputs[index]. Never a bool: those are loaded as uint8 and cast.
    kScalar,  // scalars[index].
    kCast,
    kApply,
  };

  Kind kind;
  DType dtype;
  int index = 0;
  const Op* op = nullptr;
  NodeList operands = {};  // Earlier instructions.
};

// One pass over memory: for each index of `shape`, run the body and store some of its values.
struct Stage {
  struct Operand {
    DType dtype;
    View view;  // Has a stride for each dimension of the stage; a broadcast is a stride of 0.
  };

  std::vector<Instruction> body;
  std::vector<int> stores;  // For each output, the instruction whose value it gets.

  Shape shape;  // Coalesced: at least one dimension, and never empty.
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<Scalar> scalars;
};

// Equal for two stages exactly if their bodies and stores are.
std::string BodyKey(const Stage& stage);

// Roughly how many instructions the body takes for one element.
std::int64_t BodyCost(const Stage& stage);

// Whether both backends give the same bits for it. They do not for a sum of floats, whose order
// differs, or for an op from their own math libraries.
bool HasSameBitsEverywhere(const Stage& stage);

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
    Position position;
  };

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

// What the program would give. The arguments' views are not read.
absl::StatusOr<Description> Describe(const Program& program, std::span<const Argument> arguments);

// Broadcasts, fuses and coalesces, for arguments in buffers of `input_bytes`. No stage of the
// result reaches outside a buffer, whatever the arguments say. A pure function.
absl::StatusOr<Plan> Lower(const Program& program, std::span<const Argument> arguments,
                           std::span<const std::size_t> input_bytes,
                           const Residents& residents = {});

}  // namespace tensorwire::plan
