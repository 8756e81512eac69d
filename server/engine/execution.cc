#include "server/engine/execution.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/str_cat.h>

#include "core/status.h"

namespace tensorwire::engine {
namespace {

bool WritesResident(const plan::Plan& plan, const plan::Stage& stage) {
  return std::ranges::any_of(stage.outputs, [&](const plan::Stage::Operand& output) {
    return plan.buffers[output.view.buffer].role == plan::Plan::Buffer::Role::kResident;
  });
}

}  // namespace

Execution::Execution(const Job& job, std::span<const SharedKernel> kernels,
                     const Backend::Info& backend, Allocator& allocator, const CallContext& context)
    : job_(job),
      kernels_(kernels),
      work_per_launch_(backend.work_per_launch),
      allocator_(allocator),
      context_(context) {}

void Execution::Start(DeviceStream& stream) {
  stream_ = &stream;
  started_ = std::chrono::steady_clock::now();
  queued_ = QueueSlice();
}

absl::Status Execution::Wait(DeviceStream::WaitMode mode) {
  const absl::StatusOr<DeviceStream::Intervals> intervals = stream_->Wait(mode);
  // A lost device is the cause of whatever else failed.
  absl::Status status = absl::IsUnavailable(intervals.status()) ? intervals.status() : queued_;
  status.Update(intervals.status());
  if (!status.ok() && has_begun_writing_ && !absl::IsUnavailable(status)) {
    return absl::InternalError(
        absl::StrCat(status.message(), "; the resident destinations may be partly written"));
  }
  TW_RETURN_IF_ERROR(status);

  for (std::size_t i = 0; i < intervals->size(); ++i) times_.*accounts_[i] += (*intervals)[i];
  accounts_.clear();
  if (!job_.on_device) times_.kernel += std::chrono::steady_clock::now() - started_;
  return ChecksAreDue() ? plan::RunChecks(job_.plan, addresses_) : absl::OkStatus();
}

absl::Status Execution::QueueSlice() {
  if (stage_ == 0 && part_ == 0) {
    TW_RETURN_IF_ERROR(Place());
    TW_RETURN_IF_ERROR(Copy(Role::kInput));
  }
  TW_RETURN_IF_ERROR(LaunchSome());
  if (done()) TW_RETURN_IF_ERROR(Copy(Role::kOutput));
  return Charge(nullptr);
}

bool Execution::ChecksAreDue() const {
  return !job_.plan.checks.empty() && stage_ == job_.plan.stages_before_checks && part_ == 0;
}

absl::Status Execution::Place() {
  const std::vector<plan::Plan::Buffer>& buffers = job_.plan.buffers;
  if (const std::size_t total = job_.ScratchBytes(); total > 0) {
    TW_ASSIGN_OR_RETURN(share_, allocator_.Take({.scratch_bytes = total}, context_));
    TW_ASSIGN_OR_RETURN(scratch_, allocator_.Allocate(*stream_, total));
  }
  std::byte* next = scratch_.get();
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (ResidentTensor* tensor = job_.TensorAt(i)) {
      if (buffers[i].role == Role::kOutput && tensor->bytes > 0) {
        TW_ASSIGN_OR_RETURN(tensor->memory, allocator_.Allocate(*stream_, tensor->bytes));
      }
      addresses_.push_back(tensor->memory.get());
      continue;
    }
    if (buffers[i].role == Role::kCheck) std::ranges::fill(job_.buffers[i].bytes(), std::byte{0});
    const std::size_t scratch_bytes = job_.ScratchBytesAt(i);
    addresses_.push_back(scratch_bytes > 0 ? next : job_.buffers[i].data.get());
    next += scratch_bytes;
  }
  return absl::OkStatus();
}

absl::Status Execution::Copy(Role role) {
  for (std::size_t i = 0; i < job_.buffers.size(); ++i) {
    std::byte* const host = job_.buffers[i].data.get();
    std::byte* const device = addresses_[i];
    if (job_.plan.buffers[i].role != role || host == nullptr || device == host) continue;
    const std::size_t bytes = job_.buffers[i].size;
    TW_RETURN_IF_ERROR(Charge(&JobTimes::copy));
    TW_RETURN_IF_ERROR(role == Role::kInput ? stream_->Copy(host, device, bytes)
                                            : stream_->Copy(device, host, bytes));
  }
  return absl::OkStatus();
}

absl::Status Execution::LaunchSome() {
  constexpr double kMostParts = 0x1p30;
  TW_RETURN_IF_ERROR(Charge(&JobTimes::kernel));
  for (double work = 0; !done() && work < work_per_launch_ / 2;) {
    const plan::Stage& stage = job_.plan.stages[stage_];
    const double whole = plan::WorkOf(stage);
    const double parts = std::min(std::ceil(whole / work_per_launch_), kMostParts);
    const Part part{part_, static_cast<std::int64_t>(parts)};
    TW_RETURN_IF_ERROR(stream_->Launch(*kernels_[stage_], stage, addresses_, part));
    has_begun_writing_ = has_begun_writing_ || WritesResident(job_.plan, stage);
    work += whole / parts;
    part_ = part.IsLast() ? 0 : part_ + 1;
    if (part.IsLast()) ++stage_;
    if (ChecksAreDue()) break;
  }
  return absl::OkStatus();
}

// The work that follows counts towards `account`, or towards none if that is null.
absl::Status Execution::Charge(Account account) {
  if (!job_.on_device || (!accounts_.empty() && accounts_.back() == account))
    return absl::OkStatus();
  accounts_.push_back(account);
  return stream_->Mark();
}

}  // namespace tensorwire::engine
