#include <algorithm>
#include <utility>

#include "core/layout.h"
#include "core/status.h"
#include "kernels/plan/limits.h"
#include "kernels/plan/plan.h"

namespace tensorwire::plan {
namespace {

// What is known of a node before any element is read.
struct Value {
  Shape shape;
  Scalar number = {};  // If the node is a number.
};

absl::Status WithinInput(const Source::Parameter& parameter, const absl::Status& status) {
  return status.ok() ? status : Within("input " + Quote(parameter.name), status);
}

absl::StatusOr<Value> NumberValue(const Node& node, const std::vector<Value>& values) {
  absl::InlinedVector<Scalar, 2> operands;
  for (const int operand : node.operands) operands.push_back(values[operand].number);
  if (node.kind == Node::Kind::kApply) return Value{.number = node.op->apply(operands)};
  const absl::StatusOr<Scalar> number = ConvertNumber(operands[0], node.dtype);
  if (!number.ok()) return ErrorAt(node.position, std::string(number.status().message()));
  return Value{.number = *number};
}

absl::StatusOr<Value> TensorValue(const Node& node, const std::vector<Value>& values) {
  Shape shape;
  for (const int operand : node.operands) {
    const std::optional<Shape> both = BroadcastShapes(shape, values[operand].shape);
    if (!both) {
      return ErrorAt(
          node.position,
          absl::StrFormat("the operands of %s have shapes %s and %s, which do not "
                          "broadcast",
                          node.op->traits.name, ToString(shape), ToString(values[operand].shape)));
    }
    shape = *both;
  }
  return Value{std::move(shape)};
}

absl::StatusOr<std::vector<Value>> InferValues(const Program& program,
                                               std::span<const Argument> arguments) {
  std::vector<Value> values;
  values.reserve(program.nodes.size());
  for (const Node& node : program.nodes) {
    Value value;
    if (node.kind == Node::Kind::kLiteral) {
      value.number = node.literal;
    } else if (node.kind != Node::Kind::kParameter) {
      TW_ASSIGN_OR_RETURN(value, (node.is_number ? NumberValue : TensorValue)(node, values));
    } else if (node.is_number) {
      value.number = ScalarFrom(std::get<Number>(arguments[node.parameter]));
    } else {
      value.shape = std::get<TensorArgument>(arguments[node.parameter]).shape;
      TW_RETURN_IF_ERROR(WithinInput(program.parameters[node.parameter],
                                     CheckedByteSize(node.dtype, value.shape).status()));
    }
    values.push_back(std::move(value));
  }
  return values;
}

absl::StatusOr<std::vector<TensorType>> OutputTypes(const Program& program,
                                                    const std::vector<Value>& values) {
  std::vector<TensorType> types;
  for (const int node : program.outputs) {
    TensorType type{program.nodes[node].dtype, values[node].shape};
    const absl::Status size = CheckedByteSize(type.dtype, type.shape).status();
    if (!size.ok()) return Within(absl::StrFormat("output %d", types.size()), size);
    types.push_back(std::move(type));
  }
  return types;
}

absl::Status CheckBounds(DType dtype, const TensorArgument& tensor,
                         std::span<const std::size_t> input_bytes) {
  const View& view = tensor.view;
  if (view.buffer < 0 || view.buffer >= std::ssize(input_bytes)) {
    return InvalidArgument("it names payload %d, but the request has %d",
                           static_cast<unsigned>(view.buffer), input_bytes.size());
  }
  const std::size_t bytes = input_bytes[view.buffer];
  if (view.strides.empty() && view.offset == 0) {
    const std::size_t needed = CheckedByteSize(dtype, tensor.shape).value();
    if (bytes == needed) return absl::OkStatus();
    return InvalidArgument("%s shape %s needs %d bytes, but its payload has %d", NameOf(dtype),
                           ToString(tensor.shape), needed, bytes);
  }
  if (bytes % SizeOf(dtype) != 0) {
    return InvalidArgument("its payload has %d bytes, which is not a whole number of %s elements",
                           bytes, NameOf(dtype));
  }
  const Strides strides = view.strides.empty() ? RowMajorStrides(tensor.shape) : view.strides;
  TW_ASSIGN_OR_RETURN(const Reach reach, CheckedReach(dtype, tensor.shape, strides));
  const auto elements = static_cast<std::int64_t>(bytes / SizeOf(dtype));
  const bool inside = view.offset >= -reach.lowest && view.offset < elements - reach.highest;
  if (inside || ElementCount(tensor.shape) == 0) return absl::OkStatus();
  return InvalidArgument(
      "shape %s with strides %s and offset %d reaches outside its payload of %d %s elements",
      ToString(tensor.shape), ToString(strides), view.offset, elements, NameOf(dtype));
}

// Fuses all that some outputs of one shape need into a stage.
class StageBuilder {
 public:
  StageBuilder(const Program& program, std::span<const Argument> arguments,
               const std::vector<Value>& values, const Shape& shape)
      : program_(program), arguments_(arguments), values_(values) {
    stage_.shape = shape;
  }

  void AddOutput(int node, int buffer) {
    stage_.stores.push_back(node);
    stage_.outputs.push_back(
        {program_.nodes[node].dtype, {buffer, 0, RowMajorStrides(stage_.shape)}});
  }

  Stage Build() && {
    const std::vector<bool> needed = NeededNodes();
    std::vector<int> instruction_of(program_.nodes.size());
    for (std::size_t i = 0; i < program_.nodes.size(); ++i) {
      if (!needed[i]) continue;
      Emit(program_.nodes[i], values_[i], instruction_of);
      instruction_of[i] = static_cast<int>(stage_.body.size()) - 1;
    }
    for (int& store : stage_.stores) store = instruction_of[store];

    absl::InlinedVector<Strides*, 4> strides;
    for (Stage::Operand& input : stage_.inputs) strides.push_back(&input.view.strides);
    for (Stage::Operand& output : stage_.outputs) strides.push_back(&output.view.strides);
    Coalesce(stage_.shape, strides);
    return std::move(stage_);
  }

 private:
  std::vector<bool> NeededNodes() const {
    std::vector<bool> needed(program_.nodes.size());
    for (const int node : stage_.stores) needed[node] = true;
    for (std::size_t i = needed.size(); i-- > 0;) {
      if (!needed[i] || program_.nodes[i].is_number) continue;
      for (const int operand : program_.nodes[i].operands) needed[operand] = true;
    }
    return needed;
  }

  void Emit(const Node& node, const Value& value, const std::vector<int>& instruction_of) {
    if (node.is_number) {
      const auto index = static_cast<int>(stage_.scalars.size());
      stage_.scalars.push_back(value.number);
      stage_.body.push_back({Instruction::Kind::kScalar, node.dtype, index});
    } else if (node.kind == Node::Kind::kParameter) {
      EmitLoad(node.dtype, std::get<TensorArgument>(arguments_[node.parameter]));
    } else {
      NodeList operands;
      for (const int operand : node.operands) operands.push_back(instruction_of[operand]);
      const auto kind = node.op != nullptr ? Instruction::Kind::kApply : Instruction::Kind::kCast;
      stage_.body.push_back({kind, node.dtype, 0, node.op, std::move(operands)});
    }
  }

  void EmitLoad(DType dtype, const TensorArgument& tensor) {
    View view = tensor.view;
    if (view.strides.empty()) view.strides = RowMajorStrides(tensor.shape);
    view.strides = BroadcastStrides(tensor.shape, view.strides, stage_.shape);
    // The caller's byte may be anything, and a C++ bool may not.
    const DType stored = dtype == DType::kBool ? DType::kUInt8 : dtype;
    const auto load = static_cast<int>(stage_.body.size());
    const auto index = static_cast<int>(stage_.inputs.size());
    stage_.inputs.push_back({stored, std::move(view)});
    stage_.body.push_back({Instruction::Kind::kLoad, stored, index});
    if (stored != dtype)
      stage_.body.push_back({Instruction::Kind::kCast, dtype, 0, nullptr, {load}});
  }

  const Program& program_;
  const std::span<const Argument> arguments_;
  const std::vector<Value>& values_;
  Stage stage_;
};

absl::Status CheckInputs(const Program& program, std::span<const Argument> arguments,
                         std::span<const std::size_t> input_bytes) {
  std::vector<bool> named(input_bytes.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const auto* tensor = std::get_if<TensorArgument>(&arguments[i]);
    if (tensor == nullptr) continue;
    const Source::Parameter& parameter = program.parameters[i];
    TW_RETURN_IF_ERROR(WithinInput(parameter, CheckBounds(parameter.dtype, *tensor, input_bytes)));
    named[tensor->view.buffer] = true;
  }
  // Catches the caller who leaves every tensor's index at its default of 0.
  const auto unnamed = std::ranges::find(named, false);
  if (unnamed == named.end()) return absl::OkStatus();
  return InvalidArgument("no input names payload %d; set each tensor's `payload` to its index",
                         unnamed - named.begin());
}

}  // namespace

absl::StatusOr<Description> Describe(const Program& program, std::span<const Argument> arguments) {
  TW_ASSIGN_OR_RETURN(const std::vector<Value> values, InferValues(program, arguments));
  Description description;
  TW_ASSIGN_OR_RETURN(description.outputs, OutputTypes(program, values));
  const Shape& shape = description.outputs.front().shape;
  description.chunkable =
      std::ranges::all_of(description.outputs,
                          [&](const TensorType& output) { return output.shape == shape; }) &&
      std::ranges::all_of(std::span(values).first(arguments.size()),
                          [&](const Value& input) { return BroadcastsTo(input.shape, shape); });
  return description;
}

absl::StatusOr<Plan> Lower(const Program& program, std::span<const Argument> arguments,
                           std::span<const std::size_t> input_bytes,
                           const Residents& /*residents*/) {
  TW_ASSIGN_OR_RETURN(const std::vector<Value> values, InferValues(program, arguments));
  TW_RETURN_IF_ERROR(CheckInputs(program, arguments, input_bytes));
  TW_ASSIGN_OR_RETURN(std::vector<TensorType> types, OutputTypes(program, values));

  Plan plan;
  for (const std::size_t bytes : input_bytes) {
    plan.buffers.push_back({Plan::Buffer::Role::kInput, bytes});
  }
  for (TensorType& type : types) {
    const std::size_t bytes = CheckedByteSize(type.dtype, type.shape).value();
    plan.outputs.push_back({std::move(type), static_cast<int>(plan.buffers.size())});
    plan.buffers.push_back({Plan::Buffer::Role::kOutput, bytes});
  }

  // Outputs of one shape share a stage, which the first of them starts.
  std::int64_t elements = 0;
  std::vector<bool> staged(plan.outputs.size());
  for (std::size_t first = 0; first < plan.outputs.size(); ++first) {
    const Shape& shape = plan.outputs[first].type.shape;
    if (staged[first] || ElementCount(shape) == 0) continue;
    if (ElementCount(shape) > kMaxElements - elements) {
      return ResourceExhausted("output %d has shape %s; the limit is %d elements a request", first,
                               ToString(shape), kMaxElements);
    }
    elements += ElementCount(shape);
    StageBuilder builder(program, arguments, values, shape);
    for (std::size_t i = first; i < plan.outputs.size(); ++i) {
      if (plan.outputs[i].type.shape != shape) continue;
      builder.AddOutput(program.outputs[i], plan.outputs[i].buffer);
      staged[i] = true;
    }
    plan.stages.push_back(std::move(builder).Build());
  }
  return plan;
}

}  // namespace tensorwire::plan
