#include "client/load/reference.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "client/cli/formats/element_text.h"
#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"

namespace tensorwire::load {
namespace {

// 0 for a dtype that is exact.
double Epsilon(DType dtype) {
  switch (cli::PartOf(dtype)) {
    case DType::kFloat16:
      return 0x1p-10;
    case DType::kBFloat16:
      return 0x1p-7;
    case DType::kFloat32:
      return 0x1p-23;
    case DType::kFloat64:
      return 0x1p-52;
    default:
      return 0;
  }
}

// Half of the digits of the coarsest float in the plan: a formula may magnify its last places.
double ToleranceOf(const plan::Plan& plan) {
  if (std::ranges::all_of(plan.stages, plan::HasSameBitsEverywhere)) return 0;
  double epsilon = 0;
  for (const plan::Stage& stage : plan.stages) {
    for (const plan::Instruction& step : stage.body)
      epsilon = std::max(epsilon, Epsilon(step.dtype));
    for (const plan::Stage::Operand& output : stage.outputs) {
      epsilon = std::max(epsilon, Epsilon(output.dtype));
    }
  }
  return std::sqrt(epsilon);
}

}  // namespace

Reference::Reference(ir::Program program, std::vector<Number> numbers)
    : backend_(cpu::NewBackend()), program_(std::move(program)), numbers_(std::move(numbers)) {}

absl::StatusOr<Reference::Answer> Reference::Compute(std::span<Tensor> vectors, std::int64_t first,
                                                     std::int64_t count) const {
  std::vector<plan::Argument> arguments;
  std::vector<std::size_t> input_bytes;
  std::vector<std::byte*> buffers;
  for (Tensor& vector : vectors) {
    const plan::View view = {static_cast<int>(buffers.size()), first, {1}};
    arguments.emplace_back(plan::TensorArgument{{count}, view});
    input_bytes.push_back(vector.bytes().size());
    buffers.push_back(vector.bytes().data());
  }
  arguments.insert(arguments.end(), numbers_.begin(), numbers_.end());
  TW_ASSIGN_OR_RETURN(const plan::Description description, plan::Describe(program_, arguments));
  TW_ASSIGN_OR_RETURN(const plan::Plan plan, plan::Lower(program_, arguments, input_bytes));

  Answer answer{.tolerance = ToleranceOf(plan), .elementwise = description.chunkable};
  buffers.resize(plan.buffers.size());
  for (const auto& [type, buffer] : plan.outputs) {
    TW_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(type.dtype, type.shape));
    buffers[buffer] = result.bytes().data();
    answer.results.push_back(std::move(result));
  }
  TW_RETURN_IF_ERROR(Run(plan, std::move(buffers)));
  return answer;
}

// `buffers` has the inputs and the outputs.
absl::Status Reference::Run(const plan::Plan& plan, std::vector<std::byte*> buffers) const {
  using Role = plan::Plan::Buffer::Role;
  TW_ASSIGN_OR_RETURN(const auto stream, backend_->NewStream(Backend::Priority::kNormal));
  std::vector<Memory> scratch;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const auto [role, bytes] = plan.buffers[i];
    if (role != Role::kTemporary && role != Role::kCheck) continue;
    TW_ASSIGN_OR_RETURN(scratch.emplace_back(), backend_->AllocateHost(bytes));
    buffers[i] = scratch.back().get();
  }
  for (std::size_t i = 0; i < plan.stages.size(); ++i) {
    TW_ASSIGN_OR_RETURN(const auto kernel, backend_->Compile(plan.stages[i]));
    absl::Status status = stream->Launch(*kernel, plan.stages[i], buffers, {});
    status.Update(stream->Wait(DeviceStream::WaitMode::kSleep).status());
    if (i + 1 == plan.stages_before_checks) status.Update(plan::RunChecks(plan, buffers));
    TW_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

}  // namespace tensorwire::load
