#pragma once

#include <chrono>
#include <cstddef>
#include <span>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "kernels/backend.h"
#include "server/engine/allocator.h"
#include "server/engine/job.h"

namespace tensorwire::engine {

// One job's work: copy in, launch a kernel for each stage, and copy out.
//
// It goes in slices of about 10 ms, and most jobs have one. Start gives a stream the next slice,
// and Wait, which must follow, waits for it. Between the two the job may change threads, which then
// costs no time. Between slices it may change streams, or be dropped.
class Execution {
 public:
  Execution(const Job& job, std::span<const SharedKernel> kernels, const Backend::Info& backend,
            Allocator& allocator, const CallContext& context);

  void Start(DeviceStream& stream);
  // Whatever fails, the stream is idle and no longer uses the job's buffers when this returns.
  absl::Status Wait(DeviceStream::WaitMode mode);

  bool done() const { return stage_ == kernels_.size(); }
  // If so, it must not be dropped: a resident tensor is written whole or not at all.
  bool has_begun_writing() const { return has_begun_writing_; }
  const JobTimes& times() const { return times_; }

 private:
  using Role = plan::Plan::Buffer::Role;
  using Account = std::chrono::nanoseconds JobTimes::*;

  absl::Status QueueSlice();
  absl::Status Place();
  absl::Status Copy(Role role);
  absl::Status LaunchSome();
  absl::Status Charge(Account account);
  bool ChecksAreDue() const;

  const Job& job_;
  const std::span<const SharedKernel> kernels_;
  const double work_per_launch_;
  Allocator& allocator_;
  const CallContext& context_;

  DeviceStream* stream_ = nullptr;  // Of this slice.
  std::chrono::steady_clock::time_point started_;
  std::size_t stage_ = 0;  // These two are the next to launch.
  std::int64_t part_ = 0;

  absl::InlinedVector<std::byte*, 4> addresses_;  // Of each buffer, for the kernels.
  Budget::Share share_;
  Memory scratch_;  // One allocation holds all that is on the device for this job alone.
  absl::InlinedVector<Account, 4> accounts_;  // What each mark since the last wait began.
  JobTimes times_;
  bool has_begun_writing_ = false;
  absl::Status queued_;
};

}  // namespace tensorwire::engine
