#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <vector>

#include "core/memory.h"
#include "kernels/plan/plan.h"
#include "server/engine/kernel_cache.h"
#include "server/engine/memory/buffer.h"
#include "server/engine/queues/wait_queue.h"
#include "server/engine/resident/resident_tensor.h"
#include "server/engine/resident/tensor_locks.h"

namespace tensorwire::engine {

enum class JobSize {
  kSmall,   // Over in some tens of microseconds on either backend.
  kMedium,  // Quick to fill, and works on the device for up to a few milliseconds.
  kLarge,
  kLong,  // Any job, once it has used up a slice. Never an estimate.
};

// A plan that has been given its memory.
struct Job {
  // The resident tensor that is the plan's buffer `index`, if one is.
  ResidentTensor* TensorAt(std::size_t index) const {
    return index < tensors.size() ? tensors[index].get() : nullptr;
  }

  // What the plan's buffer `index` needs of the host pool, and what they all do.
  std::size_t HostBytesAt(std::size_t index) const;
  std::size_t HostBytes() const;

  // The same, of the backend's memory while the job runs.
  std::size_t ScratchBytesAt(std::size_t index) const;
  std::size_t ScratchBytes() const;

  // The tensors that it makes.
  std::vector<ResidentTensor*> KeptResults() const;

  // Its kResident buffers. Those that are destinations are written.
  std::vector<Access> Accesses() const;

  plan::Plan plan;
  // By the plan's buffers, or none. A kResident has its tensor here. So has a kOutput that is to be
  // kept: a new one, which the engine gives its memory.
  std::vector<SharedTensor> tensors = {};
  // One for each of the plan's buffers. Those that are only on the backend are empty.
  std::vector<Buffer> buffers = {};
  JobSize size = JobSize::kLarge;
  bool on_device = false;  // If not, there are no copies: the kernels work on `buffers`.
  // Only a job with resident buffers is admitted with these two.
  std::vector<SharedKernel> kernels = {};
  std::unique_ptr<Claim> claim = {};
  std::chrono::nanoseconds waited{0};  // To be admitted.
};

// Judges by what the job carries and touches, however large the resident tensors that it is in.
JobSize EstimateSize(const Job& job, const Backend::Info& backend);

struct JobTimes {
  std::chrono::nanoseconds queue{0};
  std::chrono::nanoseconds copy{0};
  std::chrono::nanoseconds kernel{0};
};

}  // namespace tensorwire::engine
