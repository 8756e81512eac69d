#include "server/engine/warm_up.h"

#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_join.h>

#include "core/status.h"
#include "kernels/lang/build_program.h"
#include "kernels/plan/plan.h"

namespace tensorwire::engine {
namespace {

// `op` applied to contiguous operands of one dtype.
absl::StatusOr<plan::Plan> PlainPlan(const ir::Op& op, DType dtype) {
  constexpr std::int64_t kCount = 1024;
  lang::Source source;
  std::vector<std::string> names;
  std::vector<plan::Argument> arguments;
  for (int i = 0; i < op.traits.arity; ++i) {
    names.push_back("x" + std::to_string(i));
    source.parameters.push_back({names.back(), dtype});
    arguments.emplace_back(plan::TensorArgument{{kCount}, {.buffer = i}});
  }
  source.text = absl::StrFormat("%s(%s)", op.traits.name, absl::StrJoin(names, ", "));
  TW_ASSIGN_OR_RETURN(const ir::Program program, lang::BuildProgram(source));
  return plan::Lower(program, arguments, std::vector(names.size(), kCount * SizeOf(dtype)));
}

}  // namespace

Task<absl::Status> CompileCommonKernels(KernelCache& cache, std::stop_token stop) {
  const CallContext context{.stop = std::move(stop)};
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16}) {
    for (const ir::Op& op : ir::CoreOps()) {
      TW_CO_ASSIGN_OR_RETURN(const plan::Plan plan, PlainPlan(op, dtype));
      const auto kernels = co_await cache.Get(plan.steps, 0, context);
      TW_CO_RETURN_IF_ERROR(kernels.status());
    }
  }
  co_return absl::OkStatus();
}

}  // namespace tensorwire::engine
