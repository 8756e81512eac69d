// What a backend runs: a program, lowered for the shapes, strides and numbers of one request.

#pragma once

#include <cstddef>
#include <cstdint>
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

struct Plan {
  struct Buffer {
    enum class Role {
      kInput,      // The caller fills it.
      kOutput,     // The caller gets it back.
      kTemporary,  // Only the stages see it.
    };

    Role role;
    std::size_t bytes;
  };

  struct Output {
    TensorType type;
    int buffer;  // Row-major, from its start.
  };

  std::vector<Buffer> buffers;  // The inputs come first, in the order given to Lower.
  std::vector<Stage> stages;
  std::vector<Output> outputs;
};

// A tensor as the request describes it, not yet checked. No strides means row-major, and with no
// offset either, the tensor must fill its buffer exactly.
struct TensorArgument {
  Shape shape;
  View view = {};
};

// One for each parameter of the program, of the kind that the parameter has.
using Argument = std::variant<TensorArgument, Number>;

struct Description {
  std::vector<TensorType> outputs;
  bool chunkable = false;  // Any box of the outputs depends only on that box of the inputs.
};

// What the program would give. The arguments' views are not read.
absl::StatusOr<Description> Describe(const Program& program, std::span<const Argument> arguments);

// Broadcasts, fuses and coalesces, for arguments in buffers of `input_bytes`. No stage of the
// result reaches outside a buffer, whatever the arguments say. A pure function.
absl::StatusOr<Plan> Lower(const Program& program, std::span<const Argument> arguments,
                           std::span<const std::size_t> input_bytes);

}  // namespace tensorwire::plan
