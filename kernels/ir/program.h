// A program whose names and dtypes have been checked. Nothing after this sees the caller's text.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>
#include <tensorwire/dtype.h>

#include "kernels/ir/accumulators.h"
#include "kernels/ir/catalogue.h"
#include "kernels/ir/position.h"
#include "kernels/ir/scalar.h"

namespace tensorwire::ir {

struct Parameter {
  std::string name;
  DType dtype;  // For a number: bool, int64, uint64 or float64.
  bool is_number = false;
};

using NodeList = absl::InlinedVector<int, 3>;

// As the program gives them, so perhaps negative or out of range. Nothing stands for all of them.
using Axes = std::optional<absl::InlinedVector<std::int64_t, 2>>;

// One of the things between a subscript's brackets.
struct Selector {
  enum class Kind { kIndex, kSlice, kNewAxis, kEllipsis };

  Kind kind;
  // Earlier nodes: the index, or the start, stop and step of a slice. An index may be a tensor.
  std::array<std::optional<int>, 3> parts = {};
};

// One value. Extents and offsets among the operands are int64 numbers.
struct Node {
  enum class Kind {
    kParameter,
    kLiteral,
    kCast,   // Of a number, it is a tensor if it says so.
    kApply,  // The operands have the dtypes that the op computes in.

    // Numbers that depend on shapes, or decide them.
    kCount,        // How many elements lie along `axes` of the operand.
    kRangeLength,  // How many numbers lie from start to stop by step.

    // Tensors of int64 that take no memory.
    kIota,      // Operands: offset, then extents. Element i is offset + i.
    kPosition,  // Each element's row-major position along `axes` of the operand.

    // Other views of the first operand.
    kSubscript,
    kReshape,    // Then extents.
    kBroadcast,  // Then extents.
    kTranspose,  // Into the order `axes`.
    kSqueeze,    // Without `axes`, which have extent 1.
    kTake,       // Then int64 indices along the one axis in `axes`.

    // Gives the operands' elements along `axes` to `accumulator`, and keeps those
    // axes with extent 1. The nodes up to the next kFinish may combine its value only with numbers,
    // and run in the same pass. No others use it.
    kFold,
    kRunningFold,  // The same along one axis, giving the result so far at each element.
    kFinish,
  };

  Kind kind;
  DType dtype;
  // Made of numbers alone, and so worked out on the host.
  bool is_number = false;
  NodeList operands = {};  // Earlier nodes.
  int parameter = 0;
  Scalar literal = {};
  const Op* op = nullptr;
  const Accumulator* accumulator = nullptr;
  Axes axes = {};
  bool needs_elements = false;  // A fold that has no answer for no elements.
  std::vector<Selector> selectors = {};
  Position position = {};
};

// A flat list in single-assignment form, which starts with the parameters.
struct Program {
  std::vector<Parameter> parameters;
  std::vector<Node> nodes;
  std::vector<int> outputs;
};

}  // namespace tensorwire::ir
