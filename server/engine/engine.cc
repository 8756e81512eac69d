#include "server/engine/engine.h"

#include <algorithm>
#include <string>
#include <utility>

#include <absl/strings/str_join.h>

#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::engine {
namespace {

using Clock = std::chrono::steady_clock;
using Role = plan::Plan::Buffer::Role;

// A small job is over in some tens of microseconds on either backend.
Lane LaneOf(const plan::Plan& plan) {
  constexpr std::size_t kMostBytes = 128_KiB;
  constexpr std::int64_t kMostInstructions = std::int64_t{1} << 21;
  std::size_t bytes = 0;
  for (const plan::Plan::Buffer& buffer : plan.buffers) {
    bytes += buffer.bytes;
    if (bytes > kMostBytes) return Lane::kLarge;
  }
  std::int64_t instructions = 0;
  for (const plan::Stage& stage : plan.stages) {
    // However few its elements, a stage takes as long as a block of threads or a vector loop does.
    instructions += std::max<std::int64_t>(ElementCount(stage.shape), 1024) * plan::BodyCost(stage);
  }
  return instructions <= kMostInstructions ? Lane::kSmall : Lane::kLarge;
}

// `op` applied to contiguous operands of one dtype.
absl::StatusOr<plan::Plan> PlainPlan(const plan::Op& op, DType dtype) {
  constexpr std::int64_t kCount = 1024;
  plan::Source source;
  std::vector<std::string> names;
  std::vector<plan::Argument> arguments;
  for (int i = 0; i < op.traits.arity; ++i) {
    names.push_back("x" + std::to_string(i));
    source.parameters.push_back({names.back(), dtype});
    arguments.emplace_back(plan::TensorArgument{{kCount}, {.buffer = i}});
  }
  source.text = absl::StrFormat("%s(%s)", op.traits.name, absl::StrJoin(names, ", "));
  TW_ASSIGN_OR_RETURN(const plan::Program program, plan::Check(source));
  return plan::Lower(program, arguments, std::vector(names.size(), kCount * SizeOf(dtype)));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(std::unique_ptr<Backend> backend,
                                                       const Options& options) {
  Options resolved = options;
  if (resolved.host_memory_limit == 0) {
    resolved.host_memory_limit = std::min(UsableMemory() / 4, 2_GiB);
  }
  if (resolved.memory_limit == 0) resolved.memory_limit = backend->info().default_memory_limit;

  absl::StatusOr<Memory> host_memory = backend->AllocateHost(resolved.host_memory_limit);
  if (!host_memory.ok()) {
    return Within(absl::StrFormat("cannot set aside %s for calls (--host-memory-limit)",
                                  FormatBytes(resolved.host_memory_limit)),
                  host_memory.status());
  }
  Streams small;
  Streams large;
  for (int i = 0; i < resolved.small_executors; ++i) {
    TW_ASSIGN_OR_RETURN(small.emplace_back(), backend->NewStream(Backend::Priority::kHigh));
  }
  for (int i = 0; i < resolved.executors; ++i) {
    TW_ASSIGN_OR_RETURN(large.emplace_back(), backend->NewStream(Backend::Priority::kNormal));
  }
  return std::unique_ptr<Engine>(new Engine(std::move(backend), resolved, *std::move(host_memory),
                                            std::move(small), std::move(large)));
}

Engine::Engine(std::unique_ptr<Backend> backend, const Options& options, Memory host_memory,
               Streams small_streams, Streams large_streams)
    : backend_(std::move(backend)),
      // One asleep on each large executor, and enough besides to fill buffers and send replies.
      workers_("tw-worker", options.executors + std::clamp(UsableCores(), 2, 16)),
      programs_(options.cached_programs),
      kernels_(*backend_, options.cached_kernels, workers_),
      host_pool_(std::move(host_memory), options.host_memory_limit, options.max_waiting, workers_),
      budget_(options.memory_limit),
      small_executors_(std::move(small_streams), options.max_waiting, workers_),
      large_executors_(std::move(large_streams), options.max_waiting, workers_) {}

Engine::~Engine() {
  stop_warming_.request_stop();
  if (warming_.valid()) warming_.wait();
}

Task<absl::StatusOr<Job>> Engine::Admit(plan::Plan plan, const CallContext& context) {
  const auto start = Clock::now();
  TW_CO_RETURN_IF_ERROR(context.Check());
  Job job;
  job.lane = LaneOf(plan);
  std::vector<std::size_t> sizes;
  sizes.reserve(plan.buffers.size());
  for (const plan::Plan::Buffer& buffer : plan.buffers) {
    sizes.push_back(buffer.role == Role::kTemporary ? 0 : buffer.bytes);
  }
  job.plan = std::move(plan);
  TW_CO_ASSIGN_OR_RETURN(job.buffers, co_await host_pool_.Reserve(sizes, job.lane, context));
  // Even filling a large job's buffers would hold up the thread that reads the network.
  if (job.lane == Lane::kLarge) co_await workers_.Enter();
  job.waited = Clock::now() - start;
  co_return job;
}

Task<absl::StatusOr<JobTimes>> Engine::Run(const Job& job, const CallContext& context) {
  const auto start = Clock::now();
  std::vector<SharedKernel> kernels;
  for (const plan::Stage& stage : job.plan.stages) {
    TW_CO_RETURN_IF_ERROR(context.Check());
    TW_CO_ASSIGN_OR_RETURN(SharedKernel kernel, co_await kernels_.Get(stage));
    kernels.push_back(std::move(kernel));
  }
  const bool large = job.lane == Lane::kLarge;
  if (large) co_await workers_.Enter();
  ExecutorPool& executors = large ? large_executors_ : small_executors_;
  TW_CO_ASSIGN_OR_RETURN(const ExecutorPool::Lease stream,
                         co_await executors.Acquire(job.lane, context));
  TW_CO_RETURN_IF_ERROR(context.Check());

  const std::chrono::nanoseconds waited = job.waited + (Clock::now() - start);
  // A small job's kernel reaches across the bus sooner than a copy could be set up.
  const bool on_device = large && backend_->info().has_device_memory;
  TW_CO_ASSIGN_OR_RETURN(JobTimes times, Execute(job, kernels, *stream, on_device, budget_));
  times.queue = waited;
  co_return times;
}

void Engine::WarmUp() { warming_ = StartFuture(CompileCommonKernels()); }

// One at a time, which leaves a compiler free for calls. A call that needs a kernel that failed
// here tries again and reports why.
Task<absl::Status> Engine::CompileCommonKernels() {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16}) {
    for (const plan::Op& op : plan::CoreOps()) {
      if (stop_warming_.stop_requested()) co_return absl::CancelledError();
      TW_CO_ASSIGN_OR_RETURN(const plan::Plan plan, PlainPlan(op, dtype));
      const absl::StatusOr<SharedKernel> kernel = co_await kernels_.Get(plan.stages.front());
      TW_CO_RETURN_IF_ERROR(kernel.status());
    }
  }
  co_return absl::OkStatus();
}

}  // namespace tensorwire::engine
