#include "kernels/cuda/codegen.h"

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
constexpr int kCheapestCall = 10;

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

std::string Expression(const Instruction& instruction, const Loop& loop) {
  const std::string_view type = TypeName(instruction.dtype);
  const std::string operands =
      absl::StrJoin(instruction.operands, ", ",
                    [](std::string* out, int index) { absl::StrAppendFormat(out, "v%d", index); });
  switch (instruction.kind) {
    case Instruction::Kind::kLoad:
      return absl::StrFormat("in%d", instruction.index);
    case Instruction::Kind::kScalar:
      return absl::StrFormat("ScalarFrom<%s>(params.scalars[%d])", type, instruction.index);
    case Instruction::Kind::kCast:
      return absl::StrFormat("Cast<%s>(%s)", type, operands);
    default:
      const std::string functor = FunctorName(instruction.op->traits.name);
      return loop.inline_ops || instruction.op->traits.cost < kCheapestCall
                 ? absl::StrFormat("%s::Apply(%s)", functor, operands)
                 : absl::StrFormat("ApplyOutOfLine<%s>(%s)", functor, operands);
  }
}

std::string Includes(const Stage& stage, const Loop& loop) {
  std::set<std::string> ops = {"cast"};
  for (const Instruction& instruction : stage.body) {
    if (instruction.op != nullptr) ops.insert(instruction.op->traits.header);
  }
  std::string lines = absl::StrFormat("#include \"kernels/cuda/device/%s.cuh\"\n",
                                      loop.tile_side != 0 ? "tiled" : "linear");
  for (const std::string& op : ops)
    absl::StrAppendFormat(&lines, "#include \"kernels/ops/%s.h\"\n", op);
  return lines;
}

}  // namespace

std::string GenerateSource(const Stage& stage, const Loop& loop) {
  std::vector<std::string> parameters;
  std::vector<std::string> operands;
  const auto add_operand = [&](std::string_view role, DType dtype) {
    operands.push_back(absl::StrFormat("%s<%d, %s, Access::%s>", role, operands.size(),
                                       TypeName(dtype), AccessName(loop.access[operands.size()])));
  };
  for (std::size_t i = 0; i < stage.inputs.size(); ++i) {
    parameters.push_back(absl::StrFormat("%s in%d", TypeName(stage.inputs[i].dtype), i));
    add_operand("Input", stage.inputs[i].dtype);
  }
  for (std::size_t i = 0; i < stage.outputs.size(); ++i) {
    parameters.push_back(absl::StrFormat("%s& out%d", TypeName(stage.outputs[i].dtype), i));
    add_operand("Output", stage.outputs[i].dtype);
  }

  std::string body;
  for (std::size_t i = 0; i < stage.body.size(); ++i) {
    absl::StrAppendFormat(&body, "    const %s v%d = %s;\n", TypeName(stage.body[i].dtype), i,
                          Expression(stage.body[i], loop));
  }
  for (std::size_t i = 0; i < stage.stores.size(); ++i) {
    absl::StrAppendFormat(&body, "    out%d = v%d;\n", i, stage.stores[i]);
  }

  return absl::StrFormat(
      R"(%s
using namespace tensorwire::cuda;
using G = Geometry<%s, %d, %d, %d, %d>;

extern "C" __global__ void __launch_bounds__(G::kThreads)
%s(const __grid_constant__ Params<G::kRank, %d, %d> params) {
  %s%s>(params, [&](%s) {
%s  });
}
)",
      Includes(stage, loop), loop.wide_index ? "U64, I64" : "U32, I32", loop.rank, loop.threads,
      loop.width, loop.steps, kKernelName, operands.size(), stage.scalars.size(),
      loop.tile_side != 0 ? absl::StrFormat("TiledLoop<G, %d, %d, ", loop.tile_side, loop.tile_skew)
                          : "LinearLoop<G, ",
      absl::StrJoin(operands, ", "), absl::StrJoin(parameters, ", "), body);
}

}  // namespace tensorwire::cuda
