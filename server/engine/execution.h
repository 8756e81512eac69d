#pragma once

#include <chrono>
#include <cstddef>
#include <span>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "kernels/backend.h"
#include "server/engine/budget.h"
#include "server/engine/job.h"

namespace tensorwire::engine {

// One job on one stream: copy in, launch a kernel for each stage, copy out and wait.
//
// The constructor gives the stream its work, and Finish, which must follow, waits for it. Between
// the two the job may change threads, which then costs no time.
class Execution {
 public:
  // With `on_device` false there are no copies: the kernels work on the job's host buffers.
  Execution(const Job& job, std::span<const SharedKernel> kernels, DeviceStream& stream,
            bool on_device, Budget& budget);

  // Whatever fails, the stream is idle and no longer uses the job's buffers when this returns.
  absl::StatusOr<JobTimes> Finish(DeviceStream::WaitMode mode);

 private:
  using Role = plan::Plan::Buffer::Role;
  using Account = std::chrono::nanoseconds JobTimes::*;

  absl::Status Begin(Budget& budget);
  absl::Status Place(Budget& budget);
  bool NeedsScratch(std::size_t buffer) const;
  absl::Status Copy(Role role);
  absl::Status Launch(std::size_t first, std::size_t last);
  absl::Status LaunchRestAndCopyOut(std::size_t first);
  absl::Status Charge(Account account);
  absl::Status Wait(DeviceStream::WaitMode mode);

  const Job& job_;
  const std::span<const SharedKernel> kernels_;
  DeviceStream& stream_;
  const bool on_device_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();

  absl::InlinedVector<std::byte*, 4> addresses_;  // Of each buffer, for the kernels.
  Budget::Share share_;
  Memory scratch_;  // One allocation holds all that is on the device for this job alone.
  absl::InlinedVector<Account, 4> accounts_;  // What each mark since the last wait began.
  JobTimes times_;
  bool may_have_written_ = false;  // To a resident tensor.
  absl::Status status_;
};

}  // namespace tensorwire::engine
