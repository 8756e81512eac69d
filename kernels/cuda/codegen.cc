#include "kernels/cuda/codegen.h"

#include <algorithm>
#include <array>
#include <set>
#include <string_view>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

namespace tensorwire::cuda {
namespace {

using plan::Instruction;
using plan::Stage;

// Below this cost, an op is no longer than a call to it.
constexpr int kCheapestCall = 8;

std::string_view TypeName(DType dtype) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"bool", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "Half", "BFloat16", "float",
       "double", "Complex<Half>", "Complex<float>", "Complex<double>"});
  return kNames.at(static_cast<std::size_t>(dtype) - 1);
}

std::string_view AccessName(Access access) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"kFlat", "kRow", "kRepeated", "kScattered", "kTransposed"});
  return kNames.at(static_cast<std::size_t>(access));
}

// The op "log_ndtr" is the struct LogNdtr.
std::string FunctorName(std::string_view op) {
  std::string name;
  for (std::size_t i = 0; i < op.size(); ++i) {
    if (op[i] != '_') name += i == 0 || op[i - 1] == '_' ? absl::ascii_toupper(op[i]) : op[i];
  }
  return name;
}

std::string ValueList(std::span<const int> instructions) {
  return absl::StrJoin(instructions, ", ", [](std::string* out, int index) {
    absl::StrAppendFormat(out, "v%d", index);
  });
}

std::string Expression(const Instruction& instruction, const Stage& stage, bool is_inlined) {
  const std::string_view type = TypeName(instruction.dtype);
  const std::string operands = ValueList(instruction.operands);
  switch (instruction.kind) {
    case Instruction::Kind::kLoad:
      return absl::StrFormat("in%d", instruction.index);
    case Instruction::Kind::kGather:
      return absl::StrFormat("Gather<%s>(params.scalars[%d], %s)", type,
                             stage.scalars.size() + instruction.index, operands);
    case Instruction::Kind::kSearch:
      return absl::StrFormat("Search(params.scalars[%d], %s)",
                             stage.scalars.size() + instruction.index, operands);
    case Instruction::Kind::kScalar:
      return absl::StrFormat("ScalarFrom<%s>(params.scalars[%d])", type, instruction.index);
    case Instruction::Kind::kFolded:
      return absl::StrFormat("A%d::Result(state.of%d)", instruction.index, instruction.index);
    case Instruction::Kind::kCast:
      return absl::StrFormat("Cast<%s>(%s)", type, operands);
    default:
      const std::string functor = FunctorName(instruction.op->traits.name);
      return is_inlined ? absl::StrFormat("%s::Apply(%s)", functor, operands)
                        : absl::StrFormat("ApplyOutOfLine<%s>(%s)", functor, operands);
  }
}

std::string Statements(std::span<const Instruction> instructions, const Stage& stage,
                       const KernelLayout& layout) {
  std::string lines;
  for (std::size_t i = 0; i < instructions.size(); ++i) {
    const bool is_inlined =
        layout.inline_ops || plan::InstructionCost(instructions[i], instructions) < kCheapestCall;
    absl::StrAppendFormat(&lines, "    const %s v%d = %s;\n", TypeName(instructions[i].dtype), i,
                          Expression(instructions[i], stage, is_inlined));
  }
  return lines;
}

std::string Includes(const Stage& stage, const KernelLayout& layout) {
  std::set<std::string> headers = {"cast"};
  const auto add_headers = [&](std::span<const Instruction> instructions) {
    for (const Instruction& instruction : instructions) {
      if (instruction.op != nullptr) headers.insert(instruction.op->traits.header);
    }
  };
  add_headers(stage.body);
  const char* loop_header = layout.tile_side != 0 ? "tiled" : "linear";
  if (stage.fold) {
    add_headers(stage.fold->finish);
    for (const auto& one : stage.fold->accumulations)
      headers.insert(one.accumulator->traits.header);
    loop_header = stage.fold->running ? "scan" : "fold";
  }
  std::string lines = absl::StrFormat("#include \"kernels/cuda/device/%s.cuh\"\n", loop_header);
  if (std::ranges::count(stage.body, Instruction::Kind::kSearch, &Instruction::kind) > 0) {
    lines += "#include \"kernels/cuda/device/search.cuh\"\n";
  }
  for (const std::string& header : headers) {
    absl::StrAppendFormat(&lines, "#include \"kernels/ops/%s.h\"\n", header);
  }
  return lines;
}

// An element of each input, and a place for one of each output.
std::string Parameters(const Stage& stage) {
  std::vector<std::string> parameters;
  parameters.reserve(stage.inputs.size() + stage.outputs.size());
  for (std::size_t i = 0; i < stage.inputs.size(); ++i)
    parameters.push_back(absl::StrFormat("%s in%d", TypeName(stage.inputs[i].dtype), i));
  for (std::size_t i = 0; i < stage.outputs.size(); ++i)
    parameters.push_back(absl::StrFormat("%s& out%d", TypeName(stage.outputs[i].dtype), i));
  return absl::StrJoin(parameters, ", ");
}

std::string Stores(const Stage& stage) {
  std::string lines;
  for (std::size_t i = 0; i < stage.stores.size(); ++i)
    absl::StrAppendFormat(&lines, "    out%d = v%d;\n", i, stage.stores[i]);
  return lines;
}

// The state of a fold is those of its accumulations, side by side.
std::string FoldMembers(const Stage& stage, const KernelLayout& layout) {
  std::string aliases;
  std::string fields;
  std::string empties;
  std::string merges;
  std::string adds;
  for (std::size_t i = 0; i < stage.fold->accumulations.size(); ++i) {
    const auto& [accumulator, operands] = stage.fold->accumulations[i];
    absl::StrAppendFormat(&aliases, "  using A%d = %sAccumulator<%s>;\n", i,
                          FunctorName(accumulator->traits.name), TypeName(accumulator->values));
    absl::StrAppendFormat(&fields, "A%1$d::State of%1$d; ", i);
    absl::StrAppendFormat(&empties, "A%d::Empty(), ", i);
    absl::StrAppendFormat(&merges, "A%1$d::Merge(a.of%1$d, b.of%1$d), ", i);
    absl::StrAppendFormat(&adds, "    state.of%1$d = A%1$d::Add(state.of%1$d, %2$s);\n", i,
                          ValueList(operands));
  }
  return absl::StrFormat(R"(%1$s  struct State { %2$s};
  static TW_INLINE State Empty() { return {%3$s}; }
  static TW_INLINE State Merge(const State& a, const State& b) { return {%4$s}; }
  TW_INLINE void Add(State& state, %5$s) const {
%6$s%7$s  }
  TW_INLINE void Finish(const State& state, %5$s) const {
%8$s%9$s  }
)",
                         aliases, fields, empties, merges, Parameters(stage),
                         Statements(stage.body, stage, layout), adds,
                         Statements(stage.fold->finish, stage, layout), Stores(stage));
}

// The members of the struct Body, which is all that a loop template knows of a stage.
std::string BodyMembers(const Stage& stage, const KernelLayout& layout) {
  if (stage.fold) return FoldMembers(stage, layout);
  return absl::StrFormat("  TW_INLINE void operator()(%s) const {\n%s%s  }\n", Parameters(stage),
                         Statements(stage.body, stage, layout), Stores(stage));
}

// Inputs and then outputs.
std::string OperandList(const Stage& stage, const KernelLayout& layout) {
  std::vector<std::string> list;
  for (const Stage::Operand* operand : OperandsOf(stage)) {
    const std::size_t slot = list.size();
    const char* role = slot < stage.inputs.size() ? "Input" : "Output";
    if (operand->view.buffer == plan::kIota) role = "Iota";
    list.push_back(absl::StrFormat("%s<%d, %s, Access::%s>", role, slot, TypeName(operand->dtype),
                                   AccessName(layout.access[slot])));
  }
  return absl::StrJoin(list, ", ");
}

std::string LoopParams(const Stage& stage) {
  if (stage.shifts.empty()) return "params";
  return absl::StrFormat("Shifted<%s, %d, %d, %d>(params)", TypeName(stage.outputs[0].dtype),
                         stage.inputs.size(), stage.scalars.size() + stage.tables.size(),
                         stage.shifts.size());
}

// What each entry does.
std::vector<std::string> Calls(const Stage& stage, const KernelLayout& layout) {
  const std::string operands = OperandList(stage, layout);
  if (stage.fold) {
    const auto call = [&](const char* function) {
      return absl::StrFormat("%s<FoldLayout<G, %d, %d, %s>>(Body{params}, fold)", function,
                             layout.kept_rank, layout.across, operands);
    };
    return {call("FoldSegments"), call(stage.fold->running ? "ScanSegments" : "CombineSegments")};
  }
  if (layout.tile_side == 0)
    return {absl::StrFormat("LinearLoop<G, %s>(%s, Body{params})", operands, LoopParams(stage))};
  return {absl::StrFormat("TiledLoop<G, %d, %d, %s>(params, Body{params})", layout.tile_side,
                          layout.tile_skew, operands)};
}

}  // namespace

std::span<const char* const> EntriesOf(const Stage& stage) {
  static constexpr std::array kEntries = {"tensorwire_stage", "tensorwire_stage_end"};
  return std::span(kEntries).first(stage.fold ? 2 : 1);
}

std::string GenerateSource(const Stage& stage, const KernelLayout& layout) {
  std::string source = absl::StrFormat(
      R"(%s
using namespace tensorwire::cuda;
using G = Geometry<%s, %d, %d, %d, %d>;
using P = Params<G::kRank, %d, %d>;

struct Body {
  const P& params;
%s};
)",
      Includes(stage, layout), layout.wide_index ? "U64, I64" : "U32, I32", layout.rank,
      layout.threads, layout.width, layout.steps, layout.access.size(),
      stage.scalars.size() + stage.tables.size() + 2 * stage.shifts.size(),
      BodyMembers(stage, layout));
  const std::vector<std::string> calls = Calls(stage, layout);
  for (std::size_t i = 0; i < calls.size(); ++i) {
    absl::StrAppendFormat(&source, R"(
extern "C" __global__ void __launch_bounds__(G::kThreads)
%s(const __grid_constant__ P params, const FoldParams fold) {
  AwaitEarlierKernels();
  %s;
}
)",
                          EntriesOf(stage)[i], calls[i]);
  }
  return source;
}

}  // namespace tensorwire::cuda
