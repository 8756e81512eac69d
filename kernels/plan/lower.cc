// Walks a program's nodes with the shapes and numbers of one request.

#include <algorithm>
#include <utility>

#include "core/layout.h"
#include "core/status.h"
#include "kernels/plan/bounds.h"
#include "kernels/plan/numbers.h"
#include "kernels/plan/plan.h"
#include "kernels/plan/schedule.h"
#include "kernels/plan/term_graph.h"
#include "kernels/plan/views.h"

namespace tensorwire::plan {
namespace {

class Lowering {
  using Kind = ir::Node::Kind;

 public:
  // `plan` has its input buffers, and from `first_resident` its resident ones.
  Lowering(const ir::Program& program, std::span<const Argument> arguments, Plan plan,
           int first_resident, const Options& options = {})
      : program_(program),
        arguments_(arguments),
        first_resident_(first_resident),
        plan_(std::move(plan)),
        graph_(options) {}

  // Works out every node's shape and term.
  absl::Status Walk() {
    values_.reserve(program_.nodes.size());
    for (const ir::Node& node : program_.nodes) {
      absl::StatusOr<Value> value = node.is_number ? NumberValue(node) : TensorValue(node);
      absl::Status status = value.status();
      if (status.ok()) status = CheckedByteSize(node.dtype, value->shape).status();
      if (!status.ok() && node.kind == Kind::kParameter) {
        return Within("input " + Quote(program_.parameters[node.parameter].name), status);
      }
      if (!status.ok()) return ir::ErrorAt(node.position, std::string(status.message()));
      if (graph_.size() > kMostTerms) return TooManyTerms();
      values_.push_back(*std::move(value));
    }
    return absl::OkStatus();
  }

  Description Describe() const {
    Description description;
    for (const int node : program_.outputs) {
      description.outputs.push_back({program_.nodes[node].dtype, values_[node].shape});
    }
    const Shape& shape = description.outputs.front().shape;
    description.chunkable =
        std::ranges::all_of(program_.nodes,
                            [](const ir::Node& node) { return node.kind <= Kind::kApply; }) &&
        std::ranges::all_of(description.outputs,
                            [&](const TensorType& output) { return output.shape == shape; }) &&
        std::ranges::all_of(std::span(values_).first(arguments_.size()),
                            [&](const Value& input) { return BroadcastsTo(input.shape, shape); });
    return description;
  }

  absl::StatusOr<Plan> Finish(std::span<const std::optional<TensorArgument>> destinations) && {
    std::vector<Value> results;
    results.reserve(program_.outputs.size());
    for (const int node : program_.outputs) results.push_back(values_[node]);
    std::vector targets(destinations.begin(), destinations.end());
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (!targets[i]) continue;
      auto& [shape, view, resident] = *targets[i];
      TW_RETURN_IF_ERROR(CheckFit(i, results[i].shape, shape));
      view.buffer += first_resident_;
      if (view.strides.empty()) view.strides = RowMajorStrides(shape);
      view.strides = BroadcastStrides(shape, view.strides, shape);
    }
    TW_RETURN_IF_ERROR(Schedule(graph_, results, targets, plan_));
    return std::move(plan_);
  }

 private:
  const ir::Scalar& NumberAt(int node) const { return graph_.ScalarOf(values_[node].term); }
  std::int64_t IntegerAt(int node) const { return NumberAt(node).As<std::int64_t>(); }

  Shape ExtentsOf(const ir::Node& node) const {
    Shape shape;
    for (const int extent : std::span(node.operands).subspan(1)) shape.push_back(IntegerAt(extent));
    return shape;
  }

  absl::StatusOr<Value> NumberValue(const ir::Node& node) {
    TW_ASSIGN_OR_RETURN(const ir::Scalar number, WorkOut(node));
    return Value{graph_.Constant(number)};
  }

  absl::StatusOr<ir::Scalar> WorkOut(const ir::Node& node) const {
    absl::InlinedVector<ir::Scalar, 3> operands;
    for (const int operand : node.operands) {
      if (node.kind != Kind::kCount) operands.push_back(NumberAt(operand));
    }
    switch (node.kind) {
      case Kind::kParameter:
        return ir::ScalarFrom(std::get<Number>(arguments_[node.parameter]));
      case Kind::kCast:
        return ir::ConvertNumber(operands[0], node.dtype);
      case Kind::kApply:
        return ApplyToNumbers(*node.op, operands);
      case Kind::kCount: {
        const Shape& shape = values_[node.operands[0]].shape;
        TW_ASSIGN_OR_RETURN(const AxisSet axes, ResolveAxisSet(node.axes, shape.size()));
        return ir::ScalarFrom(ElementCount(Only(shape, axes)));
      }
      case Kind::kRangeLength: {
        TW_ASSIGN_OR_RETURN(const auto length, RangeLength(operands[0], operands[1], operands[2]));
        return ir::ScalarFrom(length);
      }
      default:
        return node.literal;
    }
  }

  absl::StatusOr<Value> TensorValue(const ir::Node& node) {
    if (node.kind == Kind::kParameter) return Input(node);
    const Value& first = values_[node.operands[0]];
    switch (node.kind) {
      case Kind::kCast:
        return Value{graph_.Cast(first.term, node.dtype), first.shape};
      case Kind::kApply:
        return Applied(node);
      case Kind::kIota:
        return Positions(ExtentsOf(node), IntegerAt(node.operands[0]));
      case Kind::kPosition: {
        TW_ASSIGN_OR_RETURN(const AxisSet axes, ResolveAxisSet(node.axes, first.shape.size()));
        return Positions(Only(first.shape, axes), 0);
      }
      case Kind::kSubscript:
        return Subscripted(node);
      case Kind::kReshape:
        return Reshape(graph_, first, ExtentsOf(node));
      case Kind::kBroadcast:
        if (BroadcastsTo(first.shape, ExtentsOf(node))) return Value{first.term, ExtentsOf(node)};
        return InvalidArgument("shape %s does not broadcast to %s", ToString(first.shape),
                               ToString(ExtentsOf(node)));
      case Kind::kTranspose:
        return Transpose(graph_, first, node.axes);
      case Kind::kSqueeze:
        return Squeeze(graph_, first, ResolveAxisSet(node.axes, first.shape.size()).value());
      case Kind::kTake: {
        TW_ASSIGN_OR_RETURN(const Shape axis, ResolveAxes(node.axes, first.shape.size()));
        return Taken(first, node.operands[1], axis[0], node.position);
      }
      case Kind::kFinish:
        return first;
      default:
        return Folded(node);
    }
  }

  absl::StatusOr<Value> Input(const ir::Node& node) {
    const auto& [shape, view, resident] = std::get<TensorArgument>(arguments_[node.parameter]);
    TW_RETURN_IF_ERROR(CheckedByteSize(node.dtype, shape).status());
    return graph_.Load(node.dtype, shape,
                       {view.buffer + (resident ? first_resident_ : 0), view.offset, view.strides});
  }

  absl::StatusOr<Value> Applied(const ir::Node& node) {
    if (const int last = node.operands.back(); program_.nodes[last].is_number) {
      TW_RETURN_IF_ERROR(CheckLastOperand(*node.op, NumberAt(last)));
    }
    Shape shape;
    TermList terms;
    for (const int operand : node.operands) {
      std::optional<Shape> both = BroadcastShapes(shape, values_[operand].shape);
      if (!both) {
        return InvalidArgument("the operands of %s have shapes %s and %s, which do not broadcast",
                               node.op->traits.name, ToString(shape),
                               ToString(values_[operand].shape));
      }
      shape = *std::move(both);
      terms.push_back(values_[operand].term);
    }
    return Value{graph_.Apply(*node.op, std::move(terms)), std::move(shape)};
  }

  absl::StatusOr<Value> Positions(const Shape& shape, std::int64_t offset) {
    TW_RETURN_IF_ERROR(CheckedByteSize(DType::kInt64, shape).status());
    if (offset < 0 || offset > kLastPosition) {
      return InvalidArgument("the offset is %d; it must be from 0 to 2**61", offset);
    }
    return graph_.Load(DType::kInt64, shape, {kIota, offset});
  }

  // A tensor among the indices first selects its whole axis, and is then taken along it.
  absl::StatusOr<Value> Subscripted(const ir::Node& node) {
    std::vector<Selection> selections;
    std::vector<std::size_t> tensors;
    for (const auto& [kind, parts] : node.selectors) {
      Selection& selection = selections.emplace_back(Selection{kind});
      if (kind == ir::Selector::Kind::kIndex && !program_.nodes[*parts[0]].is_number) {
        selection.kind = ir::Selector::Kind::kSlice;
        tensors.push_back(selections.size() - 1);
        const bool alone = std::ranges::count(node.selectors, kind, &ir::Selector::kind) == 1;
        if (alone || values_[*parts[0]].shape.empty()) continue;
        return InvalidArgument(
            "a tensor of indices cannot stand beside other integer indices; use take for each "
            "axis");
      }
      for (std::size_t i = 0; i < parts.size(); ++i) {
        if (parts[i]) selection.parts[i] = IntegerAt(*parts[i]);
      }
    }
    Shape places;
    TW_ASSIGN_OR_RETURN(Value value, Select(graph_, values_[node.operands[0]], selections, places));
    for (; !tensors.empty(); tensors.pop_back()) {
      const int indices = *node.selectors[tensors.back()].parts[0];
      TW_ASSIGN_OR_RETURN(value, Taken(value, indices, places[tensors.back()], node.position));
    }
    return value;
  }

  absl::StatusOr<Value> Taken(const Value& value, int node, std::size_t axis,
                              ir::Position position) {
    const Value& indices = values_[node];
    const std::int64_t extent = value.shape[axis];
    if (program_.nodes[node].is_number) {
      const std::int64_t index = IntegerAt(node);
      if (index < -extent || index >= extent)
        return absl::InvalidArgumentError(OutOfRange(index, extent));
    } else if (ElementCount(indices.shape) > 0) {
      if (extent == 0) return InvalidArgument("no index is in range for an axis of extent 0");
      graph_.CheckIndices(indices, extent, position);
    }
    return Take(graph_, value, indices, axis);
  }

  absl::StatusOr<Value> Folded(const ir::Node& node) {
    const Value& operand = values_[node.operands[0]];
    TW_ASSIGN_OR_RETURN(const AxisSet axes, ResolveAxisSet(node.axes, operand.shape.size()));
    if (node.needs_elements && ElementCount(Only(operand.shape, axes)) == 0) {
      const bool least = std::string_view(node.accumulator->traits.name).ends_with("min");
      return InvalidArgument("there is no %s along an empty axis of shape %s",
                             least ? "minimum" : "maximum", ToString(operand.shape));
    }
    TermList terms;
    for (const int one : node.operands) terms.push_back(values_[one].term);
    return graph_.Fold(*node.accumulator, std::move(terms),
                       {operand.shape, axes, node.kind == Kind::kRunningFold});
  }

  // With an extent of 1 along every other axis.
  static Shape Only(Shape shape, AxisSet axes) {
    for (std::size_t d = 0; d < shape.size(); ++d) {
      if (!axes[d]) shape[d] = 1;
    }
    return shape;
  }

  const ir::Program& program_;
  const std::span<const Argument> arguments_;
  const int first_resident_;
  Plan plan_;
  TermGraph graph_;
  std::vector<Value> values_;  // One for each node so far.
};

}  // namespace

absl::Status CheckFit(std::size_t index, const Shape& result, const Shape& destination) {
  if (FitsDestination(result, destination)) return absl::OkStatus();
  return InvalidArgument("destination %d: it has shape %s, which cannot hold a result of shape %s",
                         index, ToString(destination), ToString(result));
}

absl::StatusOr<Description> Describe(const ir::Program& program,
                                     std::span<const Argument> arguments) {
  // Layouts change no shape, so one stand-in buffer will do for all.
  std::vector<Argument> plain(arguments.begin(), arguments.end());
  for (Argument& argument : plain) {
    if (auto* tensor = std::get_if<TensorArgument>(&argument)) tensor->view = {};
  }
  Lowering lowering(program, plain, {.buffers = {{Plan::Buffer::Role::kInput, 0}}}, 0);
  TW_RETURN_IF_ERROR(lowering.Walk());
  return lowering.Describe();
}

absl::StatusOr<Plan> Lower(const ir::Program& program, std::span<const Argument> arguments,
                           std::span<const std::size_t> input_bytes, const Residents& residents,
                           const Options& options) {
  TW_RETURN_IF_ERROR(CheckViews(program, arguments, input_bytes, residents));
  Plan plan;
  plan.buffers.reserve(input_bytes.size() + residents.bytes.size() + program.outputs.size());
  for (const std::size_t bytes : input_bytes) {
    plan.buffers.push_back({Plan::Buffer::Role::kInput, bytes});
  }
  for (const std::size_t bytes : residents.bytes) {
    plan.buffers.push_back({Plan::Buffer::Role::kResident, bytes});
  }
  Lowering lowering(program, arguments, std::move(plan), static_cast<int>(input_bytes.size()),
                    options);
  TW_RETURN_IF_ERROR(lowering.Walk());
  return std::move(lowering).Finish(residents.destinations);
}

}  // namespace tensorwire::plan
