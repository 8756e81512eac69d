#include "server/engine/execution.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>

#include "core/status.h"
#include "kernels/run.h"

namespace tensorwire::engine {
namespace {

bool WritesResident(const plan::Plan& plan, const plan::Step& step) {
  return std::ranges::any_of(plan::UsesOf(step), [&](const plan::Use& use) {
    return use.kind == plan::Use::Kind::kWrite &&
           plan.buffers[use.buffer].role == plan::Plan::Buffer::Role::kResident;
  });
}

}  // namespace

Execution::Execution(const Job& job, std::span<const SharedKernel> kernels, Backend& backend,
                     TimeSlicer& slicer, Allocator& allocator, const CallContext& context)
    : job_(job),
      kernels_(kernels),
      backend_(backend),
      slicer_(slicer),
      allocator_(allocator),
      context_(context),
      cursor_(job.plan) {
  // A job with a routine is large, so no other pays for the look.
  if (job.size != JobSize::kLarge) return;
  awaits_long_routine_ = std::ranges::any_of(job.plan.steps, [&](const plan::Step& step) {
    return LeastSizeFor(plan::CostOf(step), backend.info()) == JobSize::kLongRoutine;
  });
}

JobSize Execution::NextSize() const {
  if (awaits_long_routine_) return JobSize::kLongRoutine;
  if (job_.size == JobSize::kLarge && NextStep() != nullptr) {
    const JobSize least = LeastSizeFor(plan::CostOf(*NextStep()), backend_.info());
    if (least > JobSize::kLong) return least;
  }
  const bool allocates_much =
      job_.size == JobSize::kLarge && !is_placed_ && job_.AllocatedBytes() > kMostAllocatedInASlice;
  return is_long_ || allocates_much ? JobSize::kLong : job_.size;
}

void Execution::Start(DeviceStream& stream, JobSize size) {
  // A small job runs on the network's thread, and is meant to take a tenth of this.
  constexpr std::chrono::milliseconds kSmallSliceTime{1};
  stream_ = &stream;
  started_ = std::chrono::steady_clock::now();
  deadline_ = started_ + (size == JobSize::kSmall ? kSmallSliceTime : kSliceTime);
  if (job_.on_device) slice_.emplace(slicer_);
  queued_ = QueueSlice(size);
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
  std::chrono::nanoseconds launches_time = times_.kernel - kernel_time_before;
  if (std::exchange(ends_in_replay_, false)) {
    launches_time -= intervals->back();
    replays_->Follow(cursor_);
  }
  if (slice_) slice_->Learn(launches_time);
  slice_.reset();
  accounts_.clear();
  if (!job_.on_device) times_.kernel += std::chrono::steady_clock::now() - started_;
  while (NextStep() != nullptr && plan::NeedsIdleStream(*NextStep())) {
    TW_RETURN_IF_ERROR(LaunchPart({}));
  }
  return absl::OkStatus();
}

void Execution::Commit() {
  if (job_.plan.swap) job_.TensorAt(job_.plan.swap->resident)->memory.swap(spare_);
  for (const auto& [donor, heir] : job_.donations) {
    donor->is_donated = true;
    heir->memory = std::move(donor->memory);
    heir->share = std::move(donor->share);
  }
}

absl::Status Execution::QueueSlice(JobSize size) {
  if (!std::exchange(is_placed_, true)) {
    TW_RETURN_IF_ERROR(Place());
    TW_RETURN_IF_ERROR(Copy(Role::kInput));
  }
  TW_RETURN_IF_ERROR(LaunchSome(size));
  done_ = NextStep() == nullptr;
  if (done_) TW_RETURN_IF_ERROR(Copy(Role::kOutput));
  return Charge(nullptr);
}

// Gives every buffer and workspace its address.
absl::Status Execution::Place() {
  const plan::Plan& plan = job_.plan;
  absl::InlinedVector<std::size_t, 4> workspace_bytes;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    // A stage needs a workspace only to be cut, and a small job's never is on a device.
    const bool is_small = job_.size == JobSize::kSmall;
    TW_ASSIGN_OR_RETURN(workspace_bytes.emplace_back(),
                        is_small ? 0 : WorkspaceBytesOf(backend_, KernelAt(i), plan.steps[i]));
  }
  const plan::Arena arena = job_.PlanScratch(workspace_bytes);
  if (const std::size_t bytes = arena.bytes + job_.SpareBytes(); bytes > 0) {
    TW_ASSIGN_OR_RETURN(share_, allocator_.Take({.scratch_bytes = bytes}, context_));
  }
  if (arena.bytes > 0) {
    TW_ASSIGN_OR_RETURN(scratch_, allocator_.Allocate(*stream_, arena.bytes));
  }
  for (std::size_t i = 0; i < plan.buffers.size(); ++i) {
    const Role role = plan.buffers[i].role;
    ResidentTensor* const tensor = job_.TensorAt(i);
    if (tensor != nullptr && role == Role::kOutput && tensor->bytes > 0) {
      TW_ASSIGN_OR_RETURN(tensor->memory, allocator_.Allocate(*stream_, tensor->bytes));
    }
    if (role == Role::kReadback) std::ranges::fill(job_.buffers[i].bytes(), std::byte{0});
    addresses_.push_back(tensor != nullptr ? tensor->memory.get() : job_.buffers[i].data.get());
  }
  arena.Place(scratch_.get(), addresses_);
  if (plan.swap) {
    TW_ASSIGN_OR_RETURN(spare_, allocator_.Allocate(*stream_, job_.SpareBytes()));
    addresses_[plan.swap->spare] = spare_.get();
  }
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    workspaces_.push_back(workspace_bytes[i] > 0 ? scratch_.get() + arena.workspace_offsets[i]
                                                 : nullptr);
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

absl::Status Execution::LaunchSome(JobSize size) {
  TW_RETURN_IF_ERROR(Charge(&JobTimes::kernel));
  while (NextStep() != nullptr) {
    const bool is_jump = std::holds_alternative<plan::Jump>(*NextStep());
    if (is_jump) {  // A loop may never end, and may never come to its routine.
      is_long_ = true;
      awaits_long_routine_ = false;
      TW_ASSIGN_OR_RETURN(ends_in_replay_, HandLoopToDevice());
    }
    if (ends_in_replay_ || MustWaitFor(*NextStep())) break;
    const plan::Cost cost = plan::CostOf(*NextStep());
    const JobSize least = LeastSizeFor(cost, backend_.info());
    if (least > size) break;
    if (least == JobSize::kLongRoutine) awaits_long_routine_ = false;
    if (slice_ && least > JobSize::kLong) slice_->AllowOverrun();
    const std::size_t step = cursor_.index();
    TW_RETURN_IF_ERROR(LaunchPart(cost));
    if (NextStep() == nullptr) break;
    const bool is_unfinished = cursor_.index() == step && !is_jump;
    if (is_unfinished || least == JobSize::kLongRoutine || IsOutOfTime(cost)) {
      is_long_ = true;
      break;
    }
  }
  return absl::OkStatus();
}

// Launches as much of the next step as the slice has room for.
absl::Status Execution::LaunchPart(const plan::Cost& cost) {
  const plan::Step& step = *NextStep();
  const std::size_t index = cursor_.index();
  progress_.workspace = workspaces_[index];
  const double before = progress_.share();
  const bool is_timed = slice_ && kernels_[index] != nullptr;
  const double until = is_timed ? before + slice_->ShareThatFits(cost, kernels_[index]->speed) : 1;
  TW_RETURN_IF_ERROR(
      LaunchStep(*stream_, KernelAt(index), step, addresses_, {&progress_, until, deadline_}));
  if (job_.claim != nullptr && !has_begun_writing_ && !progress_.has_only_partials) {
    has_begun_writing_ = WritesResident(job_.plan, step);
    // If the job fails from here on, the calls that wait for a donor must not see it half written.
    for (const Donation& donation : job_.donations) donation.donor->is_donated = has_begun_writing_;
  }
  if (is_timed) slice_->Add(cost, kernels_[index]->speed, progress_.share() - before);
  if (progress_.done()) {
    progress_ = {};
    cursor_.Advance(addresses_);
  }
  return absl::OkStatus();
}

// For the rest of the slice. False if the host is to take the next step.
absl::StatusOr<bool> Execution::HandLoopToDevice() {
  if (!slice_) return false;
  if (!replays_) {
    std::vector<const Kernel*> kernels(kernels_.size());
    for (std::size_t i = 0; i < kernels.size(); ++i) kernels[i] = KernelAt(i);
    replays_.emplace(backend_, job_.plan, std::move(kernels), addresses_);
  }
  TW_ASSIGN_OR_RETURN(const bool is_worth_it, replays_->Prepare(cursor_));
  if (!is_worth_it) return false;
  // It is timed apart, since it says nothing of the speed of the kernels before it.
  accounts_.push_back(&JobTimes::kernel);
  TW_RETURN_IF_ERROR(stream_->Mark());
  TW_RETURN_IF_ERROR(replays_->Launch(*stream_, cursor_, slice_->TakeRest()));
  return true;
}

// The clock says nothing of work that a device has only been given.
bool Execution::IsOutOfTime(const plan::Cost& launched) const {
  if (slice_ && slice_->is_full()) return true;
  return (launched.may_block || !backend_.info().has_device_memory) &&
         std::chrono::steady_clock::now() >= deadline_;
}

const Kernel* Execution::KernelAt(std::size_t step) const {
  return kernels_[step] != nullptr ? kernels_[step]->kernel.get() : nullptr;
}

// The CPU has done its work by the time that a launch returns, so a loop there need not pause.
bool Execution::MustWaitFor(const plan::Step& step) const {
  return plan::NeedsIdleStream(step) &&
         (backend_.info().has_device_memory || !std::holds_alternative<plan::Jump>(step));
}

// The work that follows counts towards `account`, or towards none if that is null.
absl::Status Execution::Charge(Account account) {
  if (!job_.on_device || (!accounts_.empty() && accounts_.back() == account))
    return absl::OkStatus();
  accounts_.push_back(account);
  return stream_->Mark();
}

}  // namespace tensorwire::engine
