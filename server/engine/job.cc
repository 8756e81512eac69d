#include "server/engine/job.h"

#include <algorithm>
#include <cstdint>

#include "kernels/plan/worst_case.h"

namespace tensorwire::engine {
namespace {

using Role = plan::Plan::Buffer::Role;

// In doubles, which no plan can overflow.
struct Effort {
  double instructions = 0;
  double worst_work = 0;
  double bytes = 0;           // That the stages read and write.
  double resident_bytes = 0;  // The part of them in kResident buffers.
};

Effort EffortOf(const plan::Plan& plan) {
  Effort effort;
  for (const plan::Stage& stage : plan.stages) {
    const auto elements = static_cast<double>(ElementCount(stage.shape));
    // However few its elements, a stage takes as long as a block of threads or a vector loop does.
    effort.instructions += std::max(elements, 1024.0) * static_cast<double>(plan::BodyCost(stage));
    effort.worst_work += plan::WorstWorkOf(stage);
    for (const auto* operands : {&stage.inputs, &stage.outputs}) {
      for (const plan::Stage::Operand& operand : *operands) {
        if (operand.view.buffer == plan::kIota) continue;
        const plan::Plan::Buffer& buffer = plan.buffers[operand.view.buffer];
        const double bytes = std::min(elements * static_cast<double>(SizeOf(operand.dtype)),
                                      static_cast<double>(buffer.bytes));
        effort.bytes += bytes;
        if (buffer.role == Role::kResident) effort.resident_bytes += bytes;
      }
    }
  }
  return effort;
}

}  // namespace

std::size_t Job::HostBytesAt(std::size_t index) const {
  const plan::Plan::Buffer& buffer = plan.buffers[index];
  return buffer.role == Role::kTemporary || TensorAt(index) != nullptr ? 0 : buffer.bytes;
}

std::size_t Job::HostBytes() const {
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
    bytes += std::min(HostBytesAt(i), SIZE_MAX - bytes);
  }
  return bytes;
}

std::size_t Job::ScratchBytesAt(std::size_t index) const {
  // A kernel writes this much across the bus sooner than a copy could be set up.
  constexpr std::size_t kMostWrittenToHost = 4_KiB;
  const auto [role, bytes] = plan.buffers[index];
  const bool is_copied =
      on_device && role != Role::kCheck && TensorAt(index) == nullptr &&
      (role == Role::kInput || bytes > kMostWrittenToHost || plan.Reads(static_cast<int>(index)));
  return role == Role::kTemporary || is_copied ? RoundUp(bytes, kBufferAlignment) : 0;
}

std::size_t Job::ScratchBytes() const {
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < plan.buffers.size(); ++i) bytes += ScratchBytesAt(i);
  return bytes;
}

std::vector<ResidentTensor*> Job::KeptResults() const {
  std::vector<ResidentTensor*> kept;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i] != nullptr && plan.buffers[i].role == Role::kOutput) {
      kept.push_back(tensors[i].get());
    }
  }
  return kept;
}

std::vector<Access> Job::Accesses() const {
  std::vector<Access> accesses;
  for (int i = 0; i < std::ssize(tensors); ++i) {
    if (plan.buffers[i].role != Role::kResident) continue;
    const bool writes = std::ranges::count(plan.outputs, i, &plan::Plan::Output::buffer) > 0;
    accesses.push_back({tensors[i], 0, tensors[i]->bytes, writes});
  }
  return accesses;
}

JobSize EstimateSize(const Job& job, const Backend::Info& backend) {
  constexpr std::size_t kMostStages = 16;  // Each launch takes some microseconds.
  constexpr double kSmallInstructions = 0x1p21;
  // A GPU runs a small job in one go, however unlucky its data.
  constexpr double kSmallWorstWork = 0x1p25;
  // An H100 gets through either of these in two or three milliseconds. On a slower GPU the job is
  // cut after its first slice, and goes on as a long one.
  constexpr double kMediumInstructions = 0x1p36;
  constexpr double kMediumBytes = 6_GiB;
  // The network's thread fills a medium job's buffers and starts its reply. The client's full
  // chunks carry more than this, and go to workers.
  constexpr std::size_t kMostCarried = 2_MiB;

  double allocated = 0;
  for (const plan::Plan::Buffer& buffer : job.plan.buffers) {
    if (buffer.role != Role::kResident) allocated += static_cast<double>(buffer.bytes);
  }
  if (job.HostBytes() > kMostCarried || job.plan.stages.size() > kMostStages)
    return JobSize::kLarge;
  const Effort effort = EffortOf(job.plan);
  if (allocated + effort.resident_bytes <= kSmallBytes &&
      effort.instructions <= kSmallInstructions && effort.worst_work <= kSmallWorstWork) {
    return JobSize::kSmall;
  }
  const bool is_medium = backend.has_device_memory && effort.instructions <= kMediumInstructions &&
                         effort.bytes <= kMediumBytes;
  return is_medium ? JobSize::kMedium : JobSize::kLarge;
}

}  // namespace tensorwire::engine
