#pragma once

#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>
#include <stop_token>
#include <vector>

#include <absl/status/statusor.h>

#include "core/task.h"
#include "core/thread_pool.h"
#include "kernels/backend.h"
#include "server/engine/budget.h"
#include "server/engine/call_context.h"
#include "server/engine/executor.h"
#include "server/engine/host_pool.h"
#include "server/engine/job.h"
#include "server/engine/kernel_cache.h"
#include "server/engine/program_cache.h"

namespace tensorwire::engine {

struct Options {
  std::size_t host_memory_limit = 0;  // 0 is a quarter of the usable memory, up to 2 GiB.
  std::size_t memory_limit = 0;       // 0 is the backend's default.
  int executors = 8;                  // For large jobs.
  int small_executors = 16;           // Best no fewer than the threads that submit jobs.
  std::size_t max_waiting = 4096;     // Calls in each queue.
  std::size_t cached_programs = 256;
  std::size_t cached_kernels = 1024;
};

// Runs plans on a backend.
//
//   Job job = *co_await engine.Admit(std::move(plan), context);
//   ... fill the job's input buffers ...
//   JobTimes times = *co_await engine.Run(job, context);
//   ... its output buffers hold the results ...
//
// Neither step blocks its caller on a queue, a compile or a large job: the caller may continue on
// one of the engine's threads instead. A small job that finds its kernel and an executor ready runs
// then and there, since a thread hop would take longer than it does.
//
// Thread-safe. It outlives its calls and their buffers.
class Engine {
 public:
  static absl::StatusOr<std::unique_ptr<Engine>> Create(std::unique_ptr<Backend> backend,
                                                        const Options& options = {});
  ~Engine();

  absl::StatusOr<std::shared_ptr<const plan::Program>> Check(const plan::Source& source) {
    return programs_.Get(source);
  }

  Task<absl::StatusOr<Job>> Admit(plan::Plan plan, const CallContext& context);
  Task<absl::StatusOr<JobTimes>> Run(const Job& job, const CallContext& context);

  // Starts compiling each op's commonest kernels in the background. Call it at most once.
  void WarmUp();

  const Backend::Info& backend_info() const { return backend_->info(); }
  const HostPool& host_pool() const { return host_pool_; }
  const Budget& budget() const { return budget_; }
  std::int64_t compiles() const { return kernels_.compiles(); }

 private:
  using Streams = std::vector<std::unique_ptr<DeviceStream>>;

  Engine(std::unique_ptr<Backend> backend, const Options& options, Memory host_memory,
         Streams small_streams, Streams large_streams);

  Task<absl::Status> CompileCommonKernels();

  const std::unique_ptr<Backend> backend_;
  ThreadPool workers_;
  ProgramCache programs_;
  KernelCache kernels_;
  HostPool host_pool_;
  Budget budget_;
  ExecutorPool small_executors_;
  ExecutorPool large_executors_;
  std::stop_source stop_warming_;
  std::future<absl::Status> warming_;
};

}  // namespace tensorwire::engine
