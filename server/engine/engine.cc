#include "server/engine/engine.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/host.h"
#include "core/memory.h"
#include "core/overload.h"
#include "core/spare_time.h"
#include "core/status.h"
#include "server/engine/execution.h"
#include "server/engine/warm_up.h"

namespace tensorwire::engine {
namespace {

constexpr std::chrono::milliseconds kLongestMediumWait{5};
constexpr int kSmallExecutors = 16;  // Best no fewer than the threads that submit jobs.

SizeClass SizeClassOf(const Job& job) {
  return job.size == JobSize::kLarge ? SizeClass::kLarge : SizeClassOfBytes(job.HostBytes());
}

// Waking a thread takes some tens of microseconds, which a job notices only while it is young. One
// that carries much leaves the cores to the network.
bool IsWorthSpinningFor(const Job& job, JobSize size, std::chrono::nanoseconds age) {
  constexpr std::chrono::milliseconds kYoung{20};
  if (size < JobSize::kLarge) return true;
  return size != JobSize::kLongRoutine && age < kYoung &&
         SizeClassOfBytes(job.HostBytes()) != SizeClass::kLarge;
}

// Enough long jobs at once to keep the backend busy. More would only make other calls wait behind
// their slices. A GPU runs one while the host prepares the other's next.
int MostLongJobs(const Backend::Info& backend) {
  return backend.has_device_memory ? 2 : UsableCores();
}

// For kRoutine, and as many again for kLongRoutine.
int RoutineExecutors(const Options& options) { return std::max(options.executors / 4, 1); }

struct HostRegion {
  Memory memory;
  std::size_t bytes;
};

// WSL 2 pins only 0.5 to 1 GB, however much memory there is.
absl::StatusOr<HostRegion> AllocateHostRegion(Backend& backend, const Options& options) {
  constexpr std::size_t kLeastByDefault = 32_MiB;
  const bool is_default = options.host_memory_limit == 0;
  const std::size_t wanted =
      is_default ? std::min(UsableMemory() / 4, 2_GiB) : options.host_memory_limit;
  std::size_t bytes = wanted;
  absl::StatusOr<Memory> memory = backend.AllocateHost(bytes);
  while (is_default && absl::IsResourceExhausted(memory.status()) && bytes / 2 >= kLeastByDefault) {
    bytes /= 2;
    memory = backend.AllocateHost(bytes);
  }
  const char* const verb = backend.info().has_device_memory ? "pin" : "set aside";
  if (!memory.ok()) {
    return Within(
        absl::StrFormat("cannot %s %s of host memory for calls; lower --host-memory-limit", verb,
                        FormatBytes(bytes)),
        memory.status());
  }
  if (bytes < wanted) {
    options.environment.warn(
        absl::StrFormat("cannot %s %s of host memory for calls, so --host-memory-limit is %s", verb,
                        FormatBytes(wanted), FormatBytes(bytes)));
  }
  return HostRegion{*std::move(memory), bytes};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(std::unique_ptr<Backend> backend,
                                                       const Options& options) {
  TW_ASSIGN_OR_RETURN(HostRegion host, AllocateHostRegion(*backend, options));
  Options resolved = options;
  resolved.host_memory_limit = host.bytes;
  if (resolved.memory_limit == 0) resolved.memory_limit = backend->info().default_memory_limit;
  if (resolved.compilers == 0) resolved.compilers = std::clamp(UsableCores() * 5 / 8, 2, 10);
  if (resolved.planners == 0) resolved.planners = std::clamp(UsableCores() / 2, 1, 8);
  if (resolved.max_routine_work == 0) {
    resolved.max_routine_work = backend->info().has_device_memory ? 0x1p46 : 0x1p42;
  }

  Streams streams;
  for (int i = 0; i < kSmallExecutors; ++i) {
    TW_ASSIGN_OR_RETURN(streams.small.emplace_back(), backend->NewStream(Backend::Priority::kHigh));
  }
  for (int i = 0; i < resolved.executors; ++i) {
    TW_ASSIGN_OR_RETURN(streams.large.emplace_back(),
                        backend->NewStream(Backend::Priority::kNormal));
  }
  for (auto* const list : {&streams.routine, &streams.long_routine}) {
    for (int i = 0; i < RoutineExecutors(resolved); ++i) {
      TW_ASSIGN_OR_RETURN(list->emplace_back(), backend->NewStream(Backend::Priority::kNormal));
    }
  }
  return std::unique_ptr<Engine>(
      new Engine(std::move(backend), resolved, std::move(host.memory), std::move(streams)));
}

Engine::Engine(std::unique_ptr<Backend> backend, const Options& options, Memory host_memory,
               Streams streams)
    : backend_(std::move(backend)),
      // A worker may sleep on each executor but the small ones, and each planner keeps one. The
      // rest fill buffers and send replies.
      workers_("tw-worker", options.executors + 2 * RoutineExecutors(options) + options.planners +
                                std::clamp(UsableCores(), 2, 16)),
      programs_(options.cached_program_bytes),
      planners_(options.planners, "a planner", options.max_waiting, workers_),
      kernels_(*backend_, {options.cached_kernels, options.compilers, options.host_memory_limit},
               workers_),
      receive_budget_(options.host_memory_limit, workers_),
      host_pool_(std::move(host_memory), options.host_memory_limit, options.max_waiting, workers_),
      budget_(options.memory_limit, options.max_tensors),
      small_executors_(std::move(streams.small), options.max_waiting, workers_),
      large_executors_(std::move(streams.large), options.max_waiting, workers_),
      routine_executors_(std::move(streams.routine), options.max_waiting, workers_),
      long_routine_executors_(std::move(streams.long_routine), options.max_waiting, workers_),
      long_jobs_(MostLongJobs(backend_->info()), "an executor", options.max_waiting, workers_),
      max_routine_work_(options.max_routine_work),
      locks_(options.max_waiting, workers_),
      tensors_(options.environment),
      allocator_(*backend_, budget_, tensors_),
      sequences_(tensors_.instance_id(), {options.max_sequences, options.host_memory_limit / 8},
                 options.environment, workers_) {}

Engine::~Engine() { StopWarmingUp(); }

State Engine::state() const {
  const auto use = [](const ExecutorPool& pool) { return State::Use{pool.busy(), pool.size()}; };
  const KernelCache::State kernels = kernels_.state();
  const SequenceStore::Usage sequences = sequences_.usage();
  return {.receive_budget = {receive_budget_.used(), receive_budget_.capacity()},
          .host_memory = {host_pool_.used(), host_pool_.capacity()},
          .backend_memory = {budget_.used(), budget_.limit()},
          .small_executors = use(small_executors_),
          .large_executors = use(large_executors_),
          .routine_executors = {routine_executors_.busy() + long_routine_executors_.busy(),
                                routine_executors_.size() + long_routine_executors_.size()},
          .sequences = {sequences.sequences, sequences_.limits().sequences},
          .recorded_responses = {sequences.response_bytes, sequences_.limits().response_bytes},
          .waiting = {receive_budget_.queue().waiting(), host_pool_.queue().waiting(),
                      kernels.waiting + planners_.waiting(), locks_.waiting(),
                      small_executors_.waiting() + large_executors_.waiting() +
                          routine_executors_.waiting() + long_routine_executors_.waiting() +
                          long_jobs_.waiting(),
                      sequences.waiting},
          .residents = tensors_.usage(),
          .kernels = kernels,
          .program_hits = programs_.hits(),
          .program_misses = programs_.misses()};
}

absl::Status Engine::why_lost() const {
  const MutexLock lock(why_lost_mutex_);
  return why_lost_;
}

absl::Status Engine::NoteDeviceLoss(const absl::Status& status) {
  if (!absl::IsUnavailable(status)) return status;
  {
    const MutexLock lock(why_lost_mutex_);
    why_lost_.Update(Within("the server has lost its device, and its resident tensors", status));
  }
  lost_.request_stop();
  return why_lost();
}

Task<absl::StatusOr<Kernels>> Engine::KernelsFor(const Job& job, const CallContext& context) {
  auto kernels = co_await kernels_.Get(job.plan.steps, job.HostBytes(), context);
  TW_CO_RETURN_IF_ERROR(NoteDeviceLoss(kernels.status()));
  co_return kernels;
}

absl::Status Engine::ChargeKeptResults(const Job& job, const CallContext& context) {
  const std::vector<ResidentTensor*> kept = job.KeptResults();
  if (kept.empty()) return absl::OkStatus();
  Demand all{.scratch_bytes = job.PlanScratch().bytes + job.SpareBytes()};
  for (const ResidentTensor* tensor : kept) all += Demand::OfTensor(tensor->bytes);
  TW_RETURN_IF_ERROR(allocator_.CheckPossible(all, context));
  for (ResidentTensor* tensor : kept) {
    TW_ASSIGN_OR_RETURN(tensor->share, allocator_.Take(Demand::OfTensor(tensor->bytes), context));
  }
  return absl::OkStatus();
}

bool Engine::HasRoomFor(const plan::Plan& plan, const CallContext& context, Demand kept) {
  std::size_t bytes = 0;
  for (const auto& [role, size] : plan.buffers) {
    if (role != plan::Plan::Buffer::Role::kResident) bytes += std::min(size, budget_.limit());
  }
  if (bytes <= kSmallBytes && kept.tensors == 0) return true;
  kept += {.scratch_bytes = bytes - std::min(bytes, kept.resident_bytes)};
  return allocator_.CheckPossible(kept, context).ok();
}

Task<absl::StatusOr<Job>> Engine::Admit(plan::Plan plan, const CallContext& context,
                                        std::vector<SharedTensor> tensors,
                                        std::vector<Donation> donations) {
  const auto start = Clock::now();
  TW_CO_RETURN_IF_ERROR(context.CheckActive());
  Job job{std::move(plan), std::move(tensors), std::move(donations)};
  job.size = EstimateSize(job, backend_->info());
  if (job.size == JobSize::kLarge) {
    TW_CO_RETURN_IF_ERROR(CheckIndivisibleWork(job.plan, max_routine_work_));
  }
  // A small job's kernel reaches across the bus sooner than a copy could be set up.
  job.on_device = job.size != JobSize::kSmall && backend_->info().has_device_memory;
  TW_CO_RETURN_IF_ERROR(ChargeKeptResults(job, context));
  std::vector<Access> accesses = job.Accesses();
  // A job claims its tensors last, so that jobs behind it never wait for its compile or its memory.
  if (!accesses.empty()) {
    TW_CO_ASSIGN_OR_RETURN(job.kernels, co_await KernelsFor(job, context));
  }
  const std::array<std::size_t, 2> sizes = job.HostBlocks();
  TW_CO_ASSIGN_OR_RETURN(const std::vector<Buffer> blocks,
                         co_await host_pool_.Reserve(sizes, SizeClassOf(job), context));
  job.SetBuffers(blocks);
  if (!accesses.empty()) {
    TW_CO_ASSIGN_OR_RETURN(job.claim, locks_.Join(std::move(accesses), context.tenant()));
  }
  job.waited = Clock::now() - start;
  co_return job;
}

Task<absl::StatusOr<JobTimes>> Engine::Run(const Job& job, const CallContext& context) {
  const auto start = Clock::now();
  Kernels found;
  if (job.claim != nullptr) {
    TW_CO_RETURN_IF_ERROR(co_await job.claim->Wait(context));
  } else {
    TW_CO_ASSIGN_OR_RETURN(found, co_await KernelsFor(job, context));
  }

  std::optional<ExecutorSlot> slot;
  const Kernels& kernels = job.claim != nullptr ? job.kernels : found;
  Execution execution(job, kernels.by_step, *backend_, slicer_, allocator_, context);
  const CallContext unstoppable;
  std::chrono::nanoseconds waited = job.waited;
  for (auto since = start; !slot || !execution.done(); since = Clock::now()) {
    // A long job gives up its executor between slices, so that others can run. It may then be
    // cancelled or shed, unless it has begun to write a resident tensor.
    if (!execution.keeps_executor()) slot.reset();
    const JobSize size = execution.NextSize();
    if (size >= JobSize::kLarge) co_await workers_.Enter();
    const bool must_finish = execution.has_begun_writing();
    if (slot && !must_finish) TW_CO_RETURN_IF_ERROR(context.CheckActive());
    while (!slot) {
      absl::StatusOr<ExecutorSlot> taken =
          co_await AcquireSlot(size, must_finish ? unstoppable : context);
      if (must_finish && RetryAfter(taken.status())) continue;
      TW_CO_ASSIGN_OR_RETURN(slot, std::move(taken));
    }
    waited += Clock::now() - since;
    execution.Start(*slot->stream, size);
    if (size == JobSize::kMedium) {
      const auto is_idle = [&] { return slot->stream->IsIdle(); };
      SpareTime::Until idle(is_idle, kLongestMediumWait);
      const bool ended = co_await idle;
      if (!ended) co_await workers_.Enter();
    }
    const auto mode = IsWorthSpinningFor(job, size, since - start) ? slot->wait_mode
                                                                   : DeviceStream::WaitMode::kSleep;
    TW_CO_RETURN_IF_ERROR(NoteDeviceLoss(execution.Wait(mode)));
  }
  execution.Commit();
  if (job.claim != nullptr) job.claim->Leave();
  JobTimes times = execution.times();
  times.queue = waited;
  times.compiles = kernels.compiles;
  co_return times;
}

ExecutorPool& Engine::ExecutorsFor(JobSize size) {
  if (size == JobSize::kRoutine) return routine_executors_;
  if (size == JobSize::kLongRoutine) return long_routine_executors_;
  return size == JobSize::kSmall ? small_executors_ : large_executors_;
}

Task<absl::StatusOr<Engine::ExecutorSlot>> Engine::AcquireSlot(JobSize size,
                                                               const CallContext& context) {
  const bool small = size == JobSize::kSmall;
  ExecutorPool& executors = ExecutorsFor(size);
  ExecutorSlot slot;
  if (size == JobSize::kLong) {
    TW_CO_ASSIGN_OR_RETURN(slot.permit, co_await long_jobs_.Acquire(context));
  }
  TW_CO_ASSIGN_OR_RETURN(slot.stream, co_await executors.Acquire(
                                          small ? SizeClass::kSmall : SizeClass::kLarge, context));
  TW_CO_RETURN_IF_ERROR(context.CheckActive());
  if (lost_.stop_requested()) co_return why_lost();
  if (small) co_return slot;
  // With many jobs on the device even a medium one waits long, so spinning would waste cores.
  const bool crowded = ++slots_in_use_ > most_spinners_;
  slot.counted.reset(&slots_in_use_);
  if (crowded) slot.wait_mode = DeviceStream::WaitMode::kSleep;
  co_return slot;
}

void Engine::WarmUp() {
  warming_ = StartFuture(CompileCommonKernels(kernels_, stop_warming_.get_token()));
}

void Engine::StopWarmingUp() {
  stop_warming_.request_stop();
  if (warming_.valid()) warming_.wait();
}

}  // namespace tensorwire::engine
