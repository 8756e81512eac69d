#include "client/load/workload.h"

#include <algorithm>
#include <utility>

#include "client/load/inputs.h"
#include "core/memory.h"
#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/plan/plan.h"

namespace tensorwire::load {
namespace {

constexpr std::int64_t kElementsBetweenVariants = 64;

// Each has to be computed here, which takes a while for large operands.
int VariantCount(std::size_t operand_bytes) { return operand_bytes > 16_MiB ? 3 : 16; }

absl::StatusOr<plan::Program> Compile(const WorkloadOptions& options,
                                      const std::vector<FreeName>& names) {
  if (names.empty()) {
    return InvalidArgument("%s has no input to send; name one, as in erfinv(x)",
                           Quote(options.program));
  }
  plan::Source source{.text = options.program};
  for (const FreeName& name : names) source.parameters.push_back({name.name, options.dtype});
  return plan::Check(source);
}

// Runs the program on `count` elements of each of `values`, from element `first`.
absl::StatusOr<std::vector<Tensor>> Compute(Backend& backend, const plan::Program& program,
                                            std::vector<Tensor>& values, std::int64_t first,
                                            std::int64_t count) {
  std::vector<plan::Argument> arguments;
  std::vector<std::size_t> input_bytes;
  std::vector<std::byte*> buffers;
  for (Tensor& value : values) {
    const plan::View view = {static_cast<int>(buffers.size()), first, {1}};
    arguments.emplace_back(plan::TensorArgument{{count}, view});
    input_bytes.push_back(value.bytes().size());
    buffers.push_back(value.bytes().data());
  }
  TW_ASSIGN_OR_RETURN(const plan::Plan plan, plan::Lower(program, arguments, input_bytes));

  buffers.resize(plan.buffers.size());
  std::vector<Tensor> results;
  for (const auto& [type, buffer] : plan.outputs) {
    TW_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(type.dtype, type.shape));
    buffers[buffer] = result.bytes().data();
    results.push_back(std::move(result));
  }

  TW_ASSIGN_OR_RETURN(const auto stream, backend.NewStream(Backend::Priority::kNormal));
  std::vector<Memory> temporaries;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (plan.buffers[i].role != plan::Plan::Buffer::Role::kTemporary) continue;
    TW_ASSIGN_OR_RETURN(temporaries.emplace_back(), stream->Allocate(plan.buffers[i].bytes));
    buffers[i] = temporaries.back().get();
  }
  for (const plan::Stage& stage : plan.stages) {
    TW_ASSIGN_OR_RETURN(const auto kernel, backend.Compile(stage));
    absl::Status status = stream->Launch(*kernel, stage, buffers);
    status.Update(stream->Wait(DeviceStream::WaitMode::kSleep).status());
    TW_RETURN_IF_ERROR(status);
  }
  return results;
}

}  // namespace

absl::Status CheckWorkload(const WorkloadOptions& options, const Mix& mix) {
  const std::size_t element = SizeOf(options.dtype);
  for (const Share& share : mix) {
    if (share.operand_bytes == 0 || share.operand_bytes % element != 0) {
      return InvalidArgument(
          "an operand of %s cannot have %d bytes; give a positive multiple of %d",
          NameOf(options.dtype), share.operand_bytes, element);
    }
  }
  const absl::StatusOr<std::vector<FreeName>> names = FindFreeNames(options.program);
  const absl::Status status = names.ok() ? Compile(options, *names).status() : names.status();
  return status.ok() ? status : Within("the program", status);
}

absl::StatusOr<Workload> Workload::Make(const WorkloadOptions& options, Share share) {
  TW_RETURN_IF_ERROR(CheckWorkload(options, {share}));
  TW_ASSIGN_OR_RETURN(const std::vector<FreeName> names, FindFreeNames(options.program));
  TW_ASSIGN_OR_RETURN(const plan::Program program, Compile(options, names));
  if (share.operand_bytes > UsableMemory() / (names.size() + program.outputs.size())) {
    return ResourceExhausted("%d inputs and results of %s each do not fit in this machine's %s",
                             names.size() + program.outputs.size(),
                             FormatBytes(share.operand_bytes), FormatBytes(UsableMemory()));
  }

  const std::size_t element = SizeOf(options.dtype);
  const auto count = static_cast<std::int64_t>(share.operand_bytes / element);
  const std::int64_t spare = VariantCount(share.operand_bytes) * kElementsBetweenVariants;
  Random seeds(options.seed, share.operand_bytes);
  Workload workload{.program = options.program, .share = share};
  for (const FreeName& name : names) {
    TW_ASSIGN_OR_RETURN(Tensor value, Tensor::Allocate(options.dtype, {count + spare}));
    FillRandom(value, options.range.value_or(name.range), Random(seeds.Bits(), 0));
    workload.values.push_back(std::move(value));
  }

  const std::unique_ptr<Backend> backend = cpu::NewBackend();
  // One op's results may leave the domain of the op that they feed.
  const bool nested =
      std::ranges::count(program.nodes, plan::Node::Kind::kApply, &plan::Node::kind) > 1;
  if (nested && !options.range) {
    TW_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                        Compute(*backend, program, workload.values, 0, count + spare));
    ReplaceInputsThatGiveNan(workload.values, results, Random(seeds.Bits(), 0));
  }
  for (std::int64_t first = 0; first < spare; first += kElementsBetweenVariants) {
    Variant& variant = workload.variants.emplace_back();
    for (std::size_t i = 0; i < names.size(); ++i) {
      const std::byte* data = &workload.values[i].bytes()[first * element];
      variant.inputs.push_back({names[i].name, TensorView(options.dtype, data, {count})});
    }
    TW_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                        Compute(*backend, program, workload.values, first, count));
    for (const Tensor& result : results) {
      variant.results.emplace_back(result, Random(seeds.Bits(), 0));
      if (first == 0) workload.result_types.push_back({result.dtype(), result.shape()});
    }
  }
  return workload;
}

std::size_t Workload::ResultBytes() const {
  std::size_t bytes = 0;
  for (const TensorType& type : result_types)
    bytes += ElementCount(type.shape) * SizeOf(type.dtype);
  return bytes;
}

}  // namespace tensorwire::load
