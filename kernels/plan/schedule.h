#pragma once

#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "kernels/plan/graph.h"
#include "kernels/plan/plan.h"
#include "kernels/plan/views.h"

namespace tensorwire::plan {

// A fold whose stage has not been made yet.
struct Folding {
  ir::NodeList operands;  // Terms.
  Shape shape;
  AxisSet axes;
  const ir::Accumulator* accumulator;
  bool running = false;
};

// Makes stages of a graph's values, in the order asked for. It keeps its first error, which is a
// limit that was passed, and from then on makes none.
class Schedule {
 public:
  // `plan` has its input and resident buffers.
  Schedule(Graph& graph, Plan& plan) : graph_(graph), plan_(plan) {}

  const absl::Status& status() const { return status_; }

  // These two give the same values, as loads from a new temporary. `finish` is made from the
  // graph's folded term, and has the shape of the fold's result.
  Value Store(const Value& value);
  Value Fold(const Folding& folding, const Value& finish);

  // Makes the request fail unless all of the int64 `indices` lie in [-extent, extent).
  void CheckIndices(const Value& indices, std::int64_t extent, ir::Position position);

  // Ends the plan. Each destination has strides and names a buffer of the plan, and its result
  // broadcasts to it.
  void AddOutputs(std::span<const Value> results,
                  std::span<const std::optional<TensorArgument>> destinations);

 private:
  struct Write {
    int term;
    Shape shape;
    View view;
  };
  using Writes = std::span<const Write>;

  int AddBuffer(Plan::Buffer::Role role, DType dtype, const Shape& shape);
  Write WriteToNew(Plan::Buffer::Role role, const Value& value);
  bool CountPass(const Shape& shape);
  void AddMap(Writes writes);
  void AddFold(const Folding& folding, const Write& write);
  void AddStage(Stage stage);
  std::vector<Instruction> Emit(std::span<int> roots, Stage& stage);

  std::optional<int> FindSpareTemporary(std::span<const Value> results, std::size_t which) const;
  void AddWritesToResidents(std::vector<Write> writes);
  bool ReadsWhatIsOverwritten(const Write& reader, const Write& writer, bool same_stage) const;

  Graph& graph_;
  Plan& plan_;
  Readback checks_;
  std::ptrdiff_t steps_before_checks_ = 0;
  std::size_t size_ = 0;
  std::int64_t elements_ = 0;
  absl::Status status_;
};

// The error for a plan past kMaxPlanSize.
absl::Status PlanIsTooLarge();

}  // namespace tensorwire::plan
