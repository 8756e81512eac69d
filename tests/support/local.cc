#include "tests/support/local.h"

#include <algorithm>
#include <utility>

#include "core/layout.h"
#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/lang/build_program.h"

namespace tensorwire::testing {

absl::StatusOr<std::unique_ptr<Backend>> NewBackend(std::string_view name) {
  if (name == "cuda") return cuda::NewBackend();
  if (name == "cpu") return cpu::NewBackend();
  return InvalidArgument("there is no backend %s", Quote(name));
}

absl::StatusOr<LocalPlan> LowerLocal(const std::string& program, const std::vector<Input>& inputs,
                                     const std::vector<std::optional<DType>>& output_dtypes,
                                     const plan::Options& options) {
  lang::Source source{program, {}, output_dtypes};
  std::vector<plan::Argument> arguments;
  std::vector<std::size_t> sizes;
  LocalPlan local;
  for (const Input& input : inputs) {
    if (const Number* number = input.value.number()) {
      source.parameters.push_back({input.name, ir::ScalarFrom(*number).dtype, true});
      arguments.emplace_back(*number);
      continue;
    }
    const TensorView& view = *input.value.tensor();
    TW_ASSIGN_OR_RETURN(const Reach reach,
                        CheckedReach(view.dtype(), view.shape(), view.strides()));
    const auto size = static_cast<std::int64_t>(SizeOf(view.dtype()));
    source.parameters.push_back({input.name, view.dtype()});
    arguments.emplace_back(plan::TensorArgument{
        view.shape(), {static_cast<int>(sizes.size()), -reach.lowest, view.strides()}});
    sizes.push_back(view.size() == 0 ? 0 : (reach.highest - reach.lowest + 1) * size);
    local.input_buffers.emplace_back(view.data() + reach.lowest * size, sizes.back());
  }
  TW_ASSIGN_OR_RETURN(const ir::Program checked, lang::BuildProgram(source));
  TW_ASSIGN_OR_RETURN(local.plan, plan::Lower(checked, arguments, sizes, {}, options));
  return local;
}

Task<absl::StatusOr<std::vector<Tensor>>> RunLocal(engine::Engine& engine, LocalPlan plan,
                                                   engine::CallContext context) {
  Task<absl::StatusOr<engine::Job>> admission = engine.Admit(std::move(plan.plan), context);
  TW_CO_ASSIGN_OR_RETURN(const engine::Job job, co_await admission);
  for (std::size_t i = 0; i < plan.input_buffers.size(); ++i) {
    std::ranges::copy(plan.input_buffers[i], job.buffers[i].data.get());
  }
  // Memory is reused, so an element that no kernel writes could otherwise hold the right answer.
  for (const plan::Plan::Output& output : job.plan.outputs) {
    std::ranges::fill(job.buffers[output.buffer].bytes(), std::byte{0xa5});
  }
  const absl::StatusOr<engine::JobTimes> times = co_await engine.Run(job, context);
  TW_CO_RETURN_IF_ERROR(times.status());

  std::vector<Tensor> outputs;
  for (const plan::Plan::Output& output : job.plan.outputs) {
    const TensorView view(output.type.dtype, job.buffers[output.buffer].data.get(),
                          output.type.shape);
    TW_CO_ASSIGN_OR_RETURN(Tensor copy, Tensor::CopyOf(view));
    outputs.push_back(std::move(copy));
  }
  co_return outputs;
}

absl::StatusOr<std::vector<Tensor>> EvaluateLocal(
    engine::Engine& engine, const std::string& program, const std::vector<Input>& inputs,
    const std::vector<std::optional<DType>>& output_dtypes) {
  TW_ASSIGN_OR_RETURN(LocalPlan plan, LowerLocal(program, inputs, output_dtypes));
  return StartFuture(RunLocal(engine, std::move(plan))).get();
}

std::string PlainProgram(const ir::Op& op) {
  return absl::StrFormat("%s(%s)", op.traits.name, op.traits.arity == 1 ? "x" : "x, y");
}

}  // namespace tensorwire::testing
