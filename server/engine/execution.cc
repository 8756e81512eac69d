#include "server/engine/execution.h"

#include <algorithm>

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

Execution::Execution(const Job& job, std::span<const SharedKernel> kernels, const Backend& backend,
                     TimeSlicer& slicer, Allocator& allocator, const CallContext& context)
    : job_(job),
      kernels_(kernels),
      backend_(backend),
      slicer_(slicer),
      allocator_(allocator),
      context_(context) {}

void Execution::Start(DeviceStream& stream, JobSize size) {
  // A small job runs on the network's thread, and is meant to take a tenth of this.
  constexpr std::chrono::milliseconds kSmallSliceTime{1};
  stream_ = &stream;
  started_ = std::chrono::steady_clock::now();
  deadline_ = started_ + (size == JobSize::kSmall ? kSmallSliceTime : kSliceTime);
  if (job_.on_device) slice_.emplace(slicer_);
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

  const std::chrono::nanoseconds kernel_time_before = times_.kernel;
  for (std::size_t i = 0; i < intervals->size(); ++i) times_.*accounts_[i] += (*intervals)[i];
  if (slice_) slice_->Learn(times_.kernel - kernel_time_before);
  slice_.reset();
  accounts_.clear();
  if (!job_.on_device) times_.kernel += std::chrono::steady_clock::now() - started_;
  return ChecksAreDue() ? plan::RunChecks(job_.plan, addresses_) : absl::OkStatus();
}

absl::Status Execution::QueueSlice() {
  if (stage_ == 0 && progress_.launched == 0) {
    TW_RETURN_IF_ERROR(Place());
    TW_RETURN_IF_ERROR(Copy(Role::kInput));
  }
  TW_RETURN_IF_ERROR(LaunchSome());
  if (done()) TW_RETURN_IF_ERROR(Copy(Role::kOutput));
  return Charge(nullptr);
}

bool Execution::ChecksAreDue() const {
  return !job_.plan.checks.empty() && stage_ == job_.plan.stages_before_checks &&
         progress_.launched == 0;
}

absl::Status Execution::Place() {
  const std::vector<plan::Plan::Buffer>& buffers = job_.plan.buffers;
  std::size_t workspace_bytes = 0;
  for (std::size_t stage = 0; stage < kernels_.size(); ++stage) {
    workspace_bytes = std::max(workspace_bytes, WorkspaceBytesOf(stage));
  }
  if (const std::size_t total = job_.ScratchBytes() + workspace_bytes; total > 0) {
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
  workspace_ = next;
  return absl::OkStatus();
}

std::size_t Execution::WorkspaceBytesOf(std::size_t stage) const {
  if (!job_.on_device) return 0;
  return backend_.WorkspaceBytes(*kernels_[stage]->kernel, job_.plan.stages[stage]);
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
  TW_RETURN_IF_ERROR(Charge(&JobTimes::kernel));
  while (!done()) {
    const plan::Stage& stage = job_.plan.stages[stage_];
    auto& [kernel, speed] = *kernels_[stage_];
    if (progress_.launched == 0 && WorkspaceBytesOf(stage_) > 0) progress_.workspace = workspace_;
    const double before = progress_.share();
    const double until = slice_ ? before + slice_->ShareThatFits(stage, speed) : 1;
    TW_RETURN_IF_ERROR(stream_->Launch(*kernel, stage, addresses_, {&progress_, until, deadline_}));
    if (!progress_.has_only_partials && WritesResident(job_.plan, stage)) has_begun_writing_ = true;
    if (slice_) slice_->Add(stage, speed, progress_.share() - before);

    const bool stage_is_done = progress_.done();
    if (stage_is_done) {
      progress_ = {};
      ++stage_;
    }
    if (done() || ChecksAreDue()) break;
    if (!stage_is_done || IsOutOfTime()) {
      is_long_ = true;
      break;
    }
  }
  return absl::OkStatus();
}

bool Execution::IsOutOfTime() const {
  if (slice_) return slice_->is_full();
  return !backend_.info().has_device_memory && std::chrono::steady_clock::now() >= deadline_;
}

// The work that follows counts towards `account`, or towards none if that is null.
absl::Status Execution::Charge(Account account) {
  if (!job_.on_device || (!accounts_.empty() && accounts_.back() == account))
    return absl::OkStatus();
  accounts_.push_back(account);
  return stream_->Mark();
}

}  // namespace tensorwire::engine
