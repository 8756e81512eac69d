#include "server/engine/execution.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>

#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::engine {
namespace {

bool AnyStageReads(const plan::Plan& plan, int buffer) {
  const auto loads = [&](const plan::Stage::Operand& input) { return input.view.buffer == buffer; };
  return std::ranges::any_of(plan.stages, [&](const plan::Stage& stage) {
    return std::ranges::any_of(stage.inputs, loads) ||
           std::ranges::count(stage.tables, buffer, &plan::Stage::Table::buffer) > 0;
  });
}

bool WritesResident(const plan::Plan& plan, const plan::Stage& stage) {
  return std::ranges::any_of(stage.outputs, [&](const plan::Stage::Operand& output) {
    return plan.buffers[output.view.buffer].role == plan::Plan::Buffer::Role::kResident;
  });
}

}  // namespace

Execution::Execution(const Job& job, std::span<const SharedKernel> kernels, DeviceStream& stream,
                     bool on_device, Budget& budget)
    : job_(job), kernels_(kernels), stream_(stream), on_device_(on_device) {
  status_ = Begin(budget);
}

absl::Status Execution::Begin(Budget& budget) {
  TW_RETURN_IF_ERROR(Place(budget));
  TW_RETURN_IF_ERROR(Copy(Role::kInput));
  if (job_.plan.checks.empty()) return LaunchRestAndCopyOut(0);
  TW_RETURN_IF_ERROR(Launch(0, job_.plan.stages_before_checks));
  return Charge(nullptr);
}

absl::StatusOr<JobTimes> Execution::Finish(DeviceStream::WaitMode mode) {
  status_.Update(Wait(mode));
  if (status_.ok() && !job_.plan.checks.empty()) {
    TW_RETURN_IF_ERROR(plan::RunChecks(job_.plan, addresses_));
    status_ = LaunchRestAndCopyOut(job_.plan.stages_before_checks);
    status_.Update(Wait(mode));
  }
  if (!status_.ok() && may_have_written_) {
    return absl::InternalError(
        absl::StrCat(status_.message(), "; the resident destinations may be partly written"));
  }
  TW_RETURN_IF_ERROR(status_);
  if (!on_device_) times_.kernel = std::chrono::steady_clock::now() - start_;
  return times_;
}

absl::Status Execution::Place(Budget& budget) {
  const std::vector<plan::Plan::Buffer>& buffers = job_.plan.buffers;
  absl::InlinedVector<std::size_t, 4> scratch_bytes(buffers.size());
  std::size_t total = 0;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (NeedsScratch(i)) scratch_bytes[i] = RoundUp(buffers[i].bytes, kBufferAlignment);
    total += scratch_bytes[i];
  }
  if (total > 0) {
    TW_ASSIGN_OR_RETURN(share_, budget.Take(total));
    TW_ASSIGN_OR_RETURN(scratch_, stream_.Allocate(total));
  }
  std::byte* next = scratch_.get();
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (ResidentTensor* tensor = job_.TensorAt(i)) {
      if (buffers[i].role == Role::kOutput && tensor->bytes > 0) {
        TW_ASSIGN_OR_RETURN(tensor->memory, stream_.Allocate(tensor->bytes));
      }
      addresses_.push_back(tensor->memory.get());
      continue;
    }
    if (buffers[i].role == Role::kCheck) std::ranges::fill(job_.buffers[i].bytes(), std::byte{0});
    addresses_.push_back(scratch_bytes[i] > 0 ? next : job_.buffers[i].data.get());
    next += scratch_bytes[i];
  }
  return absl::OkStatus();
}

bool Execution::NeedsScratch(std::size_t buffer) const {
  // A kernel writes this much across the bus sooner than a copy could be set up.
  constexpr std::size_t kMostWrittenToHost = 4_KiB;
  const auto [role, bytes] = job_.plan.buffers[buffer];
  if (role == Role::kTemporary) return true;
  if (!on_device_ || role == Role::kCheck || job_.TensorAt(buffer) != nullptr) return false;
  return role == Role::kInput || bytes > kMostWrittenToHost ||
         AnyStageReads(job_.plan, static_cast<int>(buffer));
}

absl::Status Execution::Copy(Role role) {
  for (std::size_t i = 0; i < job_.buffers.size(); ++i) {
    std::byte* const host = job_.buffers[i].data.get();
    std::byte* const device = addresses_[i];
    if (job_.plan.buffers[i].role != role || host == nullptr || device == host) continue;
    const std::size_t bytes = job_.buffers[i].size;
    TW_RETURN_IF_ERROR(Charge(&JobTimes::copy));
    TW_RETURN_IF_ERROR(role == Role::kInput ? stream_.Copy(host, device, bytes)
                                            : stream_.Copy(device, host, bytes));
  }
  return absl::OkStatus();
}

absl::Status Execution::Launch(std::size_t first, std::size_t last) {
  TW_RETURN_IF_ERROR(Charge(&JobTimes::kernel));
  for (std::size_t i = first; i < last; ++i) {
    const plan::Stage& stage = job_.plan.stages[i];
    TW_RETURN_IF_ERROR(stream_.Launch(*kernels_[i], stage, addresses_));
    may_have_written_ = may_have_written_ || WritesResident(job_.plan, stage);
  }
  return absl::OkStatus();
}

absl::Status Execution::LaunchRestAndCopyOut(std::size_t first) {
  TW_RETURN_IF_ERROR(Launch(first, kernels_.size()));
  TW_RETURN_IF_ERROR(Copy(Role::kOutput));
  return Charge(nullptr);
}

// The work that follows counts towards `account`, or towards none if that is null.
absl::Status Execution::Charge(Account account) {
  if (!on_device_ || (!accounts_.empty() && accounts_.back() == account)) return absl::OkStatus();
  accounts_.push_back(account);
  return stream_.Mark();
}

absl::Status Execution::Wait(DeviceStream::WaitMode mode) {
  TW_ASSIGN_OR_RETURN(const DeviceStream::Intervals intervals, stream_.Wait(mode));
  for (std::size_t i = 0; i < intervals.size(); ++i) times_.*accounts_[i] += intervals[i];
  accounts_.clear();
  return absl::OkStatus();
}

}  // namespace tensorwire::engine
