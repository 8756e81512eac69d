// Subscripts whose integer indices may be tensors, and so are only known to the backend.

#pragma once

#include <cstddef>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "kernels/ir/position.h"
#include "kernels/plan/term_graph.h"
#include "kernels/plan/views.h"

namespace tensorwire::plan {

struct Subscript {
  struct TensorIndex {
    std::size_t selection;  // It is a slice of the whole axis.
    Value indices;
  };

  absl::InlinedVector<Selection, 4> selections;
  std::vector<TensorIndex> tensors;
  ir::Position position;  // For the error, if an index turns out to be out of range.
};

// Take, with a request that fails unless the int64 indices are in range.
absl::StatusOr<Value> CheckedTake(TermGraph& graph, const Value& value, const Value& indices,
                                  std::size_t axis, ir::Position position);

// `value[subscript]`.
absl::StatusOr<Value> ReadSubscript(TermGraph& graph, const Value& value,
                                    const Subscript& subscript);

// What `target` is after `target[subscript] = value`. A tensor among the indices must be 0-d.
absl::StatusOr<Value> WriteSubscript(TermGraph& graph, const Value& target,
                                     const Subscript& subscript, const Value& value);

}  // namespace tensorwire::plan
