// An executor is one stream of the pool. It runs one job at a time, so the pool overlaps one job's
// copies with another's kernels.

#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include <absl/status/statusor.h>

#include "core/task.h"
#include "kernels/backend.h"
#include "server/engine/queues/wait_queue.h"

namespace tensorwire::engine {

// Gives each job whichever executor is free, or the next to come free. Thread-safe.
class ExecutorPool {
  struct Return {
    void operator()(DeviceStream* stream) const;
    ExecutorPool* pool;
  };

 public:
  using Borrowed = std::unique_ptr<DeviceStream, Return>;

  ExecutorPool(std::vector<std::unique_ptr<DeviceStream>> streams, std::size_t max_waiting,
               ThreadPool& workers);

  Task<absl::StatusOr<Borrowed>> Acquire(SizeClass size_class, const CallContext& context);

  std::size_t size() const { return streams_.size(); }
  std::size_t busy() const { return busy_; }
  std::size_t waiting() const { return queue_.waiting(); }

 private:
  const std::vector<std::unique_ptr<DeviceStream>> streams_;
  WaitQueue queue_;
  std::vector<DeviceStream*> idle_ ABSL_GUARDED_BY(queue_);
  std::atomic<std::size_t> busy_ = 0;
};

}  // namespace tensorwire::engine
