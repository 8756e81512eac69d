#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "kernels/backend.h"
#include "kernels/plan/cursor.h"
#include "server/engine/job.h"
#include "server/engine/memory/allocator.h"
#include "server/engine/replays.h"
#include "server/engine/time_slicer.h"

namespace tensorwire::engine {

// One job's work: copy in, launch each step, and copy out.
//
// It goes in slices of about kSliceTime, and most jobs have one. Start gives a stream the next
// slice, and Wait, which must follow, waits for it. Between the two the job may change threads,
// which then costs no time. Between slices it may change streams, or be dropped.
//
// The CPU ends a slice by the clock. A device cannot, so the slicer says how much to give it.
class Execution {
 public:
  Execution(const Job& job, std::span<const SharedKernel> kernels, Backend& backend,
            TimeSlicer& slicer, Allocator& allocator, const CallContext& context);

  // What kind of executor the next slice needs.
  JobSize NextSize() const;
  // Whether the next slice should have the same executor. A job with a long routine takes no
  // scratch until it has an executor for that, and keeps it until the routine has begun. So however
  // many such jobs wait, they leave the memory to others.
  bool keeps_executor() const { return awaits_long_routine_; }
  void Start(DeviceStream& stream, JobSize size);
  // Whatever fails, the stream is idle and no longer uses the job's buffers when this returns.
  absl::Status Wait(DeviceStream::WaitMode mode);

  // Once it is done, and before its claim ends: gives the plan's spare to its resident tensor, and
  // each donor's memory to its heir.
  void Commit();

  bool done() const { return done_; }
  // If so, it must not be dropped: a resident tensor is written whole or not at all.
  bool has_begun_writing() const { return has_begun_writing_; }
  const JobTimes& times() const { return times_; }

 private:
  using Role = plan::Plan::Buffer::Role;
  using Account = std::chrono::nanoseconds JobTimes::*;

  absl::Status QueueSlice(JobSize size);
  absl::Status Place();
  absl::Status Copy(Role role);
  absl::Status LaunchSome(JobSize size);
  absl::Status LaunchPart(const plan::Cost& cost);
  absl::StatusOr<bool> HandLoopToDevice();
  absl::Status Charge(Account account);
  bool IsOutOfTime(const plan::Cost& launched) const;
  const Kernel* KernelAt(std::size_t step) const;
  // Null after the last.
  const plan::Step* NextStep() const { return cursor_.step(); }
  bool MustWaitFor(const plan::Step& step) const;

  const Job& job_;
  const std::span<const SharedKernel> kernels_;
  Backend& backend_;
  TimeSlicer& slicer_;
  Allocator& allocator_;
  const CallContext& context_;

  DeviceStream* stream_ = nullptr;  // Of this slice.
  std::chrono::steady_clock::time_point started_;
  std::chrono::steady_clock::time_point deadline_;
  std::optional<TimeSlicer::Slice> slice_;  // On a device.
  plan::Cursor cursor_;                     // At the next step to launch, or to go on with.
  StageProgress progress_;

  absl::InlinedVector<std::byte*, 4> addresses_;  // Of each buffer, for the kernels.
  Budget::Share share_;
  Memory scratch_;  // One allocation holds all that is on the device for this job alone.
  absl::InlinedVector<std::byte*, 4> workspaces_;  // By step, in it. Null for a step with none.
  Memory spare_;                                   // Of the plan's swap.
  absl::InlinedVector<Account, 4> accounts_;       // What each mark since the last wait began.
  std::optional<Replays> replays_;                 // From its first loop on.
  bool ends_in_replay_ = false;                    // Of this slice.
  JobTimes times_;
  bool is_placed_ = false;
  bool is_long_ = false;  // Whether a slice has run out of time, or a loop has begun.
  bool awaits_long_routine_ = false;
  bool done_ = false;
  bool has_begun_writing_ = false;
  absl::Status queued_;
};

}  // namespace tensorwire::engine
