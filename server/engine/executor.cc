#include "server/engine/executor.h"

#include <utility>

#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::engine {
namespace {

using Role = plan::Plan::Buffer::Role;

// Where each of a job's buffers is while its kernels run.
struct Placement {
  absl::InlinedVector<std::byte*, 4> addresses;
  Budget::Share share = {};
  Memory device = {};  // One allocation holds all that are on the device.
};

absl::StatusOr<Placement> Place(const Job& job, DeviceStream& stream, bool on_device,
                                Budget& budget) {
  const auto device_bytes = [&](const plan::Plan::Buffer& buffer) -> std::size_t {
    return on_device || buffer.role == Role::kTemporary ? RoundUp(buffer.bytes, kBufferAlignment)
                                                        : 0;
  };
  std::size_t total = 0;
  for (const plan::Plan::Buffer& buffer : job.plan.buffers) total += device_bytes(buffer);

  Placement placement;
  if (total > 0) {
    TW_ASSIGN_OR_RETURN(placement.share, budget.Take(total));
    TW_ASSIGN_OR_RETURN(placement.device, stream.Allocate(total));
  }
  std::byte* next = placement.device.get();
  for (std::size_t i = 0; i < job.buffers.size(); ++i) {
    const std::size_t bytes = device_bytes(job.plan.buffers[i]);
    placement.addresses.push_back(bytes > 0 ? next : job.buffers[i].data.get());
    next += bytes;
  }
  return placement;
}

absl::Status CopyAll(const Job& job, Role role, const Placement& placement, DeviceStream& stream) {
  for (std::size_t i = 0; i < job.buffers.size(); ++i) {
    std::byte* const host = job.buffers[i].data.get();
    std::byte* const device = placement.addresses[i];
    if (job.plan.buffers[i].role != role || device == host) continue;
    const std::size_t bytes = job.buffers[i].size;
    TW_RETURN_IF_ERROR(role == Role::kInput ? stream.Copy(host, device, bytes)
                                            : stream.Copy(device, host, bytes));
  }
  return absl::OkStatus();
}

absl::Status LaunchAll(const Job& job, std::span<const SharedKernel> kernels,
                       const Placement& placement, DeviceStream& stream) {
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    TW_RETURN_IF_ERROR(stream.Launch(*kernels[i], job.plan.stages[i], placement.addresses));
  }
  return absl::OkStatus();
}

absl::Status CopyAndLaunchAll(const Job& job, std::span<const SharedKernel> kernels,
                              const Placement& placement, DeviceStream& stream) {
  TW_RETURN_IF_ERROR(stream.Mark());
  TW_RETURN_IF_ERROR(CopyAll(job, Role::kInput, placement, stream));
  TW_RETURN_IF_ERROR(stream.Mark());
  TW_RETURN_IF_ERROR(LaunchAll(job, kernels, placement, stream));
  TW_RETURN_IF_ERROR(stream.Mark());
  TW_RETURN_IF_ERROR(CopyAll(job, Role::kOutput, placement, stream));
  return stream.Mark();
}

}  // namespace

ExecutorPool::ExecutorPool(std::vector<std::unique_ptr<DeviceStream>> streams,
                           std::size_t max_waiting, ThreadPool& workers)
    : streams_(std::move(streams)), queue_("an executor", max_waiting, workers) {
  for (const std::unique_ptr<DeviceStream>& stream : streams_) idle_.push_back(stream.get());
}

Task<absl::StatusOr<ExecutorPool::Lease>> ExecutorPool::Acquire(Lane lane,
                                                                const CallContext& context) {
  DeviceStream* stream = nullptr;
  const auto try_take = [&] {
    if (idle_.empty()) return false;
    stream = idle_.back();
    idle_.pop_back();
    return true;
  };
  TW_CO_RETURN_IF_ERROR(co_await queue_.Acquire(try_take, lane, context));
  co_return Lease(stream, Return{this});
}

void ExecutorPool::Return::operator()(DeviceStream* stream) const {
  pool->queue_.Release([&] { pool->idle_.push_back(stream); });
}

absl::StatusOr<JobTimes> Execute(const Job& job, std::span<const SharedKernel> kernels,
                                 DeviceStream& stream, bool on_device, Budget& budget) {
  const auto start = std::chrono::steady_clock::now();
  TW_ASSIGN_OR_RETURN(const Placement placement, Place(job, stream, on_device, budget));
  const absl::Status queued =
      (on_device ? CopyAndLaunchAll : LaunchAll)(job, kernels, placement, stream);
  const absl::StatusOr<DeviceStream::Intervals> intervals = stream.Wait(
      job.lane == Lane::kSmall ? DeviceStream::WaitMode::kSpin : DeviceStream::WaitMode::kSleep);
  TW_RETURN_IF_ERROR(queued);
  TW_RETURN_IF_ERROR(intervals.status());

  if (!on_device) return JobTimes{.kernel = std::chrono::steady_clock::now() - start};
  return JobTimes{.copy = (*intervals)[0] + (*intervals)[2], .kernel = (*intervals)[1]};
}

}  // namespace tensorwire::engine
