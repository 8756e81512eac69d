#include "client/load/workload.h"

#include <algorithm>
#include <array>
#include <utility>

#include "client/cli/commands/each_replica.h"
#include "client/load/inputs.h"
#include "client/load/reference.h"
#include "core/host.h"
#include "core/memory.h"
#include "core/status.h"
#include "kernels/lang/build_program.h"
#include "kernels/lang/literal.h"
#include "kernels/plan/plan.h"

namespace tensorwire::load {
namespace {

constexpr std::int64_t kElementsBetweenVariants = 64;

// Each has to be computed here, which takes a while for large operands.
int VariantCount(std::size_t operand_bytes) { return operand_bytes > 16_MiB ? 3 : 16; }

// The free names that are vectors.
absl::StatusOr<std::vector<FreeName>> FindVectors(const WorkloadOptions& options) {
  TW_ASSIGN_OR_RETURN(std::vector<FreeName> names, FindFreeNames(options.program));
  // These are inputs only if --set names them.
  std::erase_if(names, [&](const FreeName& name) {
    const auto sets_it = [&](const auto& number) { return number.first == name.name; };
    return lang::FindMathConstant(name.name) && std::ranges::none_of(options.numbers, sets_it);
  });
  if (names.empty()) {
    return InvalidArgument("%s has no input to send; name one, as in erfinv(x)",
                           Quote(options.program));
  }
  for (const auto& number : options.numbers) {
    if (std::erase_if(names, [&](const FreeName& name) { return name.name == number.first; }) ==
        0) {
      return InvalidArgument("it has no input %s, which --set names", Quote(number.first));
    }
  }
  return names;
}

absl::StatusOr<ir::Program> Compile(const WorkloadOptions& options,
                                    const std::vector<FreeName>& vectors) {
  lang::Source source{.text = options.program};
  for (const FreeName& name : vectors) source.parameters.push_back({name.name, options.dtype});
  for (const auto& [name, number] : options.numbers) {
    source.parameters.push_back({name, ir::ScalarFrom(number).dtype, true});
  }
  return lang::BuildProgram(source);
}

// One op's results may leave the domain of the op that they feed, and a reply of NaN checks little.
// An elementwise program has the values replaced that do so. Any other is tried on narrower ranges.
absl::Status FillSensibly(const Reference& reference, const std::vector<FreeName>& names,
                          std::int64_t count, std::span<Tensor> values, Random& seeds) {
  constexpr std::array<std::optional<ops::Range>, 6> kTries = {
      {{}, {{1, 10}}, {{0.1, 0.9}}, {{0.999, 1.001}}, {{0, 1}}, {}}};
  for (const std::optional<ops::Range>& range : kTries) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      FillRandom(values[i], range.value_or(names[i].range), Random(seeds.Bits(), 0));
    }
    absl::StatusOr<Reference::Answer> answer = reference.Compute(values, 0, count);
    if (absl::IsInvalidArgument(answer.status())) continue;  // Perhaps an index was out of range.
    TW_RETURN_IF_ERROR(answer.status());
    if (answer->elementwise) {
      TW_ASSIGN_OR_RETURN(*answer, reference.Compute(values, 0, values.front().size()));
      if (ReplaceInputsThatGiveNan(values, answer->results, Random(seeds.Bits(), 0))) break;
    } else if (std::ranges::all_of(answer->results, IsFinite)) {
      break;
    }
  }
  return absl::OkStatus();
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
  const absl::StatusOr<std::vector<FreeName>> names = FindVectors(options);
  const absl::Status status = names.ok() ? Compile(options, *names).status() : names.status();
  return status.ok() ? status : Within("the program", status);
}

absl::StatusOr<Workload> Workload::Make(const WorkloadOptions& options, Share share) {
  TW_RETURN_IF_ERROR(CheckWorkload(options, {share}));
  TW_ASSIGN_OR_RETURN(const std::vector<FreeName> names, FindVectors(options));
  TW_ASSIGN_OR_RETURN(const ir::Program program, Compile(options, names));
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

  std::vector<Number> numbers;
  numbers.reserve(options.numbers.size());
  for (const auto& [name, number] : options.numbers) numbers.push_back(number);
  const Reference reference(program, std::move(numbers));
  const bool one_op = program.nodes.size() <= program.parameters.size() + 1;
  if (!one_op && !names.empty() && !options.range) {
    TW_RETURN_IF_ERROR(FillSensibly(reference, names, count, workload.values, seeds));
  }
  for (std::int64_t first = 0; first < spare; first += kElementsBetweenVariants) {
    Variant& variant = workload.variants.emplace_back();
    for (std::size_t i = 0; i < names.size(); ++i) {
      const std::byte* data = &workload.values[i].bytes()[first * element];
      variant.inputs.push_back({names[i].name, TensorView(options.dtype, data, {count})});
    }
    for (const auto& [name, number] : options.numbers) variant.inputs.push_back({name, number});
    TW_ASSIGN_OR_RETURN(const Reference::Answer answer,
                        reference.Compute(workload.values, first, count));
    for (const Tensor& result : answer.results) {
      variant.results.emplace_back(result, Random(seeds.Bits(), 0), answer.tolerance);
      if (first == 0) workload.result_types.push_back({result.dtype(), result.shape()});
    }
  }
  return workload;
}

absl::Status Workload::Upload(const Client& client, const CallOptions& options) {
  CallOptions asking = options;
  asking.timeout = std::chrono::seconds(10);
  TW_ASSIGN_OR_RETURN(const auto replicas,
                      cli::AskEachReplica(client, &Client::CheckHealth, asking));
  std::vector<Variant> resident;
  for (const auto& [address, health] : replicas) {
    if (!health.ok() && replicas.size() > 1) continue;
    CallOptions there = options;
    there.replica = address;
    const auto copies = resident.insert(resident.end(), variants.begin(), variants.end());
    for (std::size_t i = 0; i < values.size(); ++i) {
      TW_ASSIGN_OR_RETURN(const RemoteTensor remote, client.Put(values[i], there));
      std::int64_t first = 0;
      for (Variant& variant : std::span(copies, resident.end())) {
        Operand& input = variant.inputs[i].value;
        input = remote.Slice(0, {first, first + input.tensor()->size()});
        first += kElementsBetweenVariants;
      }
    }
  }
  if (resident.empty()) return Within("no replica is serving", replicas.front().outcome);
  variants = std::move(resident);
  return absl::OkStatus();
}

std::size_t Workload::ResultBytes() const {
  std::size_t bytes = 0;
  for (const TensorType& type : result_types)
    bytes += ElementCount(type.shape) * SizeOf(type.dtype);
  return bytes;
}

}  // namespace tensorwire::load
