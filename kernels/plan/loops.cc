#include "kernels/plan/loops.h"

#include <algorithm>
#include <span>
#include <utility>

#include "core/status.h"
#include "kernels/ir/limits.h"
#include "kernels/plan/part.h"
#include "kernels/plan/tally.h"

namespace tensorwire::plan {
namespace {

using ValueIds = std::vector<ir::ValueId>;

ValueIds Joined(std::span<const ir::ValueId> first, std::span<const ir::ValueId> second) {
  ValueIds both(first.begin(), first.end());
  both.insert(both.end(), second.begin(), second.end());
  return both;
}

ir::ValueId InputFor(std::size_t parameter) { return static_cast<ir::ValueId>(parameter); }

// A loop, with the block of its body. A variable that nothing needs is zeros, and is never written.
struct Body {
  // Those that are needed, of a value for each variable.
  ValueIds Live(std::span<const ir::ValueId> values) const {
    ValueIds live;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (block.liveness->IsLive(InputFor(i))) live.push_back(values[i]);
    }
    return live;
  }

  // All that a step needs from an exit on.
  ValueIds NeededFrom(std::size_t first_exit) const {
    ValueIds needed = Live(outputs.Next());
    for (std::size_t exit = first_exit; exit < outputs.exits(); ++exit) {
      needed = Joined(needed, Live(outputs.AtExit(exit)));
      needed.push_back(outputs.Condition(exit));
    }
    return needed;
  }

  const ir::Node& node;
  ir::LoopOutputs outputs;
  Block block;
};

// How many steps to take in one pass over memory. Those of an elementwise body are one formula,
// which is made long enough that arithmetic bounds it and memory does not.
std::int64_t StepsInAPass(const Body& body, const Options& options) {
  constexpr int kEnoughCost = 256;
  constexpr int kMostSteps = 64;
  const ir::Program& program = *body.block.program;
  if (body.outputs.exits() > 0 || !options.unroll_loops) return 1;
  int cost = 1;
  for (const ir::Node& node : program.nodes) {
    bool is_live = false;
    for (std::size_t i = 0; i < node.result_count; ++i) {
      is_live |= body.block.liveness->IsLive(node.result(i));
    }
    if (!is_live || program.types[node.result()].is_number) continue;
    if (!ir::IsElementwise(node.operation)) return 1;
    const auto* apply = std::get_if<ir::node::Apply>(&node.operation);
    cost +=
        apply != nullptr ? ir::OpCost(*apply->op, program.types[node.operands.back()].dtype) : 1;
    if (cost > kEnoughCost) return 1;
  }
  return std::min(kEnoughCost / cost, kMostSteps);
}

class LoopPlanner {
 public:
  LoopPlanner(const Options& options, Plan& plan) : options_(options), plan_(plan) {}

  // First plans the loops that the values need. `later` are those of the block's later parts.
  absl::Status Evaluate(Block& block, Part& part, std::span<const ir::ValueId> read,
                        std::span<const ir::ValueId> later,
                        std::span<const ir::ValueId> measured = {}) {
    const ir::Program& program = *block.program;
    nodes_visited_ += program.nodes.size() + kNodesOfAPart;
    if (nodes_visited_ > kMostTerms) return TooManyTerms();
    const Block::Needs needs = block.NeedsOf(read);
    for (ir::NodeId id{}; id < program.nodes.next_id(); id = ir::Advance(id, 1)) {
      const ir::Node& node = program.nodes[id];
      if (std::holds_alternative<ir::node::Loop>(node.operation) &&
          block.Lacks(node, needs.elements)) {
        TW_RETURN_IF_ERROR(AddLoop(block, id, Joined(read, later)));
      }
    }
    return part.Evaluate(block.NeedsOf(read, measured));
  }

 private:
  static constexpr std::size_t kNodesOfAPart = 64;  // What the least part costs to plan.

  absl::Status AddLoop(Block& outer, ir::NodeId id, const ValueIds& later) {
    const ir::Node& node = outer.program->nodes[id];
    const auto& loop = std::get<ir::node::Loop>(node.operation);
    FirstFailure failure;
    const bool has_checks = outer.has_checks && loop.checks == ir::node::Loop::Checks::kOn;
    Body body = {node,
                 ir::LoopOutputs(node),
                 {loop.body.get(), &outer.liveness->OfBody(id), &failure, has_checks}};
    TW_ASSIGN_OR_RETURN(const std::int64_t count, AddStart(outer, body, later));
    // Both are planned whatever the count is, so that a new count compiles nothing.
    const std::int64_t steps = StepsInAPass(body, options_);
    if (steps > 1) TW_RETURN_IF_ERROR(AddRounds(body, count / steps, steps));
    TW_RETURN_IF_ERROR(AddRounds(body, steps > 1 ? count % steps : count, 1));
    if (!failure.checks.empty()) outer.unchecked.push_back(std::move(failure));
    return absl::OkStatus();
  }

  // Gives places to the parameters of the body, and to the loop's results. Returns its count.
  absl::StatusOr<std::int64_t> AddStart(Block& outer, Body& body, const ValueIds& later) {
    const ir::Node& node = body.node;
    const std::span<const ir::ValueId> operands = std::span(node.operands).subspan(1);
    TermGraph graph(options_);
    Part part(outer, graph, plan_);
    TW_RETURN_IF_ERROR(Evaluate(outer, part, body.Live(operands), later, node.operands));
    const auto count = part.walk()[node.operands[0]].number.As<std::int64_t>();

    std::vector<Place> places(operands.size());
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const auto [dtype, is_number] = outer.program->types[operands[i]];
      if (!is_number && !body.block.liveness->IsLive(InputFor(i))) {
        places[i] = {.shape = part.walk()[operands[i]].shape, .number = ir::Scalar{dtype}};
      } else if (i < node.result_count) {
        part.Copy(part.walk().Use(operands[i]), places[i]);
      } else {
        part.Share(operands[i], places[i]);
      }
    }
    const Value zero = {graph.Constant({DType::kUInt64})};
    part.Copy(zero, body.block.failure->found);
    part.Copy(zero, body.block.failure->which);
    // With places, the results keep later parts from asking for the operands.
    for (std::size_t i = 0; i < node.result_count; ++i) outer.places[node.result(i)];
    TW_RETURN_IF_ERROR(part.Finish(later));
    for (std::size_t i = 0; i < places.size(); ++i) {
      body.block.places[InputFor(i)] = places[i];
      if (i < node.result_count) outer.places[node.result(i)] = places[i];
    }
    return count;
  }

  absl::Status AddRounds(Body body, std::int64_t rounds, std::int64_t steps) {
    const std::size_t first = AddJump({.kind = Jump::Kind::kEnter, .count = rounds});
    std::vector<std::size_t> leaving = {first};
    bool has_written = false;
    for (std::size_t exit = 0; exit < body.outputs.exits(); ++exit) {
      // An exit at the end of a step shares a part with it.
      has_written = exit + 1 == body.outputs.exits() &&
                    body.Live(body.outputs.AtExit(exit)) == body.Live(body.outputs.Next());
      TW_ASSIGN_OR_RETURN(const int flag, AddCondition(body, exit, has_written));
      const std::size_t test = AddJump({.kind = Jump::Kind::kTest, .flag = flag});
      if (!has_written) TW_RETURN_IF_ERROR(AddWrites(body, body.outputs.AtExit(exit), 1));
      leaving.push_back(AddJump({.kind = Jump::Kind::kLeave}));
      AimAtNextStep(test);
    }
    if (!has_written) TW_RETURN_IF_ERROR(AddWrites(body, body.outputs.Next(), steps));
    AddJump(
        {.kind = Jump::Kind::kRepeat, .target = first + 1, .tally = AddReadback(sizeof(Tally))});
    for (const std::size_t jump : leaving) AimAtNextStep(jump);
    return absl::OkStatus();
  }

  // Gives the buffer of its flag.
  absl::StatusOr<int> AddCondition(Body& body, std::size_t exit, bool with_writes) {
    const ir::ValueId condition = body.outputs.Condition(exit);
    const ValueIds needed = body.NeededFrom(exit);
    const ValueIds later = with_writes ? ValueIds{} : needed;
    TermGraph graph(options_);
    Part part(body.block, graph, plan_);
    TW_RETURN_IF_ERROR(
        Evaluate(body.block, part, with_writes ? needed : ValueIds{condition}, later));
    const Value holds = part.walk().Use(condition);
    if (!holds.shape.empty()) {
      return ir::ErrorAt(body.node.position,
                         absl::StrFormat("the condition of a break has shape %s; use any or all",
                                         ToString(holds.shape)));
    }
    if (with_writes) TW_RETURN_IF_ERROR(WriteVariables(body, body.outputs.Next(), 1, part));
    const int flag = AddReadback(sizeof(std::uint64_t));
    part.Flag(holds, flag);
    TW_RETURN_IF_ERROR(part.Finish(later));
    return flag;
  }

  // It works on a copy of the block, since the steps after an exit cannot count on those in it.
  absl::Status AddWrites(Body body, std::span<const ir::ValueId> values, std::int64_t steps) {
    TermGraph graph(options_);
    Part part(body.block, graph, plan_);
    TW_RETURN_IF_ERROR(Evaluate(body.block, part, body.Live(values), {}));
    TW_RETURN_IF_ERROR(WriteVariables(body, values, steps, part));
    return part.Finish({});
  }

  static absl::Status WriteVariables(const Body& body, std::span<const ir::ValueId> values,
                                     std::int64_t steps, Part& part) {
    const Block& block = body.block;
    std::vector<Value> found(values.size(), {kNone});
    for (std::int64_t step = 0; step < steps; ++step) {
      if (step > 0) TW_RETURN_IF_ERROR(part.EvaluateAgain(found));
      for (std::size_t i = 0; i < values.size(); ++i) {
        const Shape& shape = block.places.at(InputFor(i)).shape;
        if (!block.liveness->IsLive(InputFor(i))) {
          found[i] = {part.walk()[InputFor(i)].term, shape};
          continue;
        }
        found[i] = part.walk().Use(values[i]);
        if (found[i].shape == shape) continue;
        return ir::ErrorAt(
            body.node.position,
            absl::StrFormat(
                "%s has shape %s before the loop and %s in it, but a variable keeps its "
                "shape; use broadcast_to on one of the two",
                Quote(block.program->parameters[i].name), ToString(shape),
                ToString(found[i].shape)));
      }
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!block.liveness->IsLive(InputFor(i)) || values[i] == InputFor(i)) continue;
      part.Write(found[i], block.places.at(InputFor(i)));
    }
    return absl::OkStatus();
  }

  int AddReadback(std::size_t bytes) {
    plan_.buffers.push_back({Plan::Buffer::Role::kReadback, bytes});
    return static_cast<int>(plan_.buffers.size()) - 1;
  }

  std::size_t AddJump(Jump jump) {
    plan_.steps.emplace_back(jump);
    return plan_.steps.size() - 1;
  }

  void AimAtNextStep(std::size_t jump) {
    std::get<Jump>(plan_.steps[jump]).target = plan_.steps.size();
  }

  const Options options_;
  Plan& plan_;
  std::size_t nodes_visited_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<Value>> LowerWithLoops(const ir::Program& program,
                                                  const std::vector<Place>& arguments,
                                                  TermGraph& graph, Plan& plan) {
  const ir::Liveness liveness(program);
  Block block = {&program, &liveness, /*failure=*/nullptr, /*has_checks=*/true};
  for (std::size_t i = 0; i < arguments.size(); ++i) block.places[InputFor(i)] = arguments[i];
  Part last(block, graph, plan);
  TW_RETURN_IF_ERROR(LoopPlanner(graph.options(), plan).Evaluate(block, last, program.outputs, {}));
  std::vector<Value> results;
  results.reserve(program.outputs.size());
  for (const ir::ValueId output : program.outputs) results.push_back(last.walk().Use(output));
  return results;
}

}  // namespace tensorwire::plan
