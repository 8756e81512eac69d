#include "tests/support/faulty_backend.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "core/memory.h"
#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/plan/tally.h"

namespace tensorwire::testing {
namespace {

bool Strikes(std::atomic<int>& remaining) {
  int count = remaining;
  while (count > 0 && !remaining.compare_exchange_weak(count, count - 1)) {
  }
  return count > 0;
}

class LazyStream final : public DeviceStream {
 public:
  LazyStream(std::unique_ptr<DeviceStream> real, Backend::Priority priority, Faults& faults)
      : real_(std::move(real)), priority_(priority), faults_(faults) {}

  absl::StatusOr<Memory> Allocate(std::size_t bytes) override {
    if (bytes >= 1_GiB) faults_.huge_allocations.Pass();
    if (Strikes(faults_.allocations) ||
        faults_.device_memory_used + bytes > faults_.device_memory) {
      return absl::ResourceExhaustedError("out of device memory");
    }
    TW_ASSIGN_OR_RETURN(Memory memory, real_->Allocate(bytes));
    std::fill_n(memory.get(), bytes, std::byte{0xa5});
    faults_.device_memory_used += bytes;
    return Memory(memory.release(), [this, bytes, free = memory.get_deleter()](std::byte* data) {
      free(data);
      faults_.device_memory_used -= bytes;
    });
  }

  absl::Status Zero(std::byte* memory, std::size_t bytes) override {
    return Defer([=, this] { return real_->Zero(memory, bytes); });
  }

  absl::Status Copy(const std::byte* from, std::byte* to, std::size_t bytes) override {
    return Defer([=, this] { return real_->Copy(from, to, bytes); });
  }

  absl::Status Launch(const Kernel& kernel, const plan::Stage& stage,
                      std::span<std::byte* const> buffers, Part part) override {
    ++faults_.parts_launched;
    if (Strikes(faults_.launches)) return absl::InternalError("the launch failed");
    constexpr std::int64_t kPieces = std::int64_t{1} << 20;
    StageProgress whole;
    StageProgress& progress = part.progress != nullptr ? *part.progress : whole;
    if (!progress.state.has_value()) progress.state = std::make_shared<StageProgress>();
    progress.pieces = kPieces;
    const double start = progress.share();
    progress.launched = std::clamp(part.LastPiece(progress), progress.launched + 1, kPieces);
    const double work = (progress.share() - start) * plan::WorkOf(stage);
    Pass(work / faults_.work_per_second * faults_.on_launch(start, work));

    return Defer([this, &kernel, stage, until = progress.share(),
                  real = std::any_cast<std::shared_ptr<StageProgress>>(progress.state),
                  addresses = std::vector(buffers.begin(), buffers.end())] {
      if (real->done() || faults_.skips_kernels) return absl::OkStatus();
      return real_->Launch(kernel, stage, addresses, {real.get(), until});
    });
  }

  absl::Status Mark() override {
    if (since_mark_) intervals_.push_back(*since_mark_);
    since_mark_.emplace(1);
    return absl::OkStatus();
  }

  bool IsIdle() override { return deferred_.empty(); }

  absl::StatusOr<Intervals> Wait(WaitMode mode) override {
    if (mode == WaitMode::kSleep) ++faults_.sleeping_waits;
    if (priority_ == Backend::Priority::kNormal) faults_.large_jobs.Pass();
    const auto deferred = std::exchange(deferred_, {});
    Intervals intervals = std::exchange(intervals_, {});
    since_mark_.reset();
    if (faults_.device_lost)
      return absl::UnavailableError("an illegal memory access was encountered");
    for (const auto& work : deferred) TW_RETURN_IF_ERROR(work());
    TW_RETURN_IF_ERROR(real_->Wait(mode).status());
    return intervals;
  }

  DeviceStream& real() { return *real_; }

  void Pass(double seconds) {
    if (since_mark_) *since_mark_ += std::chrono::nanoseconds(std::llround(seconds * 1e9));
  }

  absl::Status Defer(std::function<absl::Status()> work) {
    deferred_.push_back(std::move(work));
    return absl::OkStatus();
  }

 private:
  const std::unique_ptr<DeviceStream> real_;
  const Backend::Priority priority_;
  Faults& faults_;
  std::vector<std::function<absl::Status()>> deferred_;
  std::optional<std::chrono::nanoseconds> since_mark_;
  Intervals intervals_;
};

class ReverseRoutine final : public Routine {
 public:
  explicit ReverseRoutine(Faults& faults) : faults_(faults) {}

  absl::StatusOr<std::size_t> WorkspaceBytes(const plan::LibraryCall& call) const override {
    return call.inputs[0].shape[0] * SizeOf(call.inputs[0].dtype);
  }

  // Each element passes through the workspace, and the last part writes them all.
  absl::Status Launch(DeviceStream& stream, const plan::LibraryCall& call,
                      std::span<std::byte* const> buffers, Part part) const override {
    ++faults_.parts_launched;
    faults_.on_routine();
    const std::size_t size = SizeOf(call.inputs[0].dtype);
    const std::int64_t count = call.inputs[0].shape[0];
    StageProgress& progress = *part.progress;
    progress.pieces = count;
    const std::int64_t first = progress.launched;
    progress.launched = std::clamp(part.LastPiece(progress), first + 1, count);
    progress.has_only_partials = !progress.done();

    auto& lazy = static_cast<LazyStream&>(stream);
    const double share =
        static_cast<double>(progress.launched - first) / static_cast<double>(count);
    lazy.Pass(share * call.work / faults_.work_per_second);
    return lazy.Defer([=, from = buffers[call.inputs[0].view.buffer],
                       to = buffers[call.outputs[0].view.buffer], workspace = progress.workspace,
                       end = progress.launched] {
      for (std::int64_t i = first; i < end; ++i) {
        std::copy_n(from + i * size, size, workspace + (count - 1 - i) * size);
      }
      if (end == count) std::copy_n(workspace, count * size, to);
      return absl::OkStatus();
    });
  }

 private:
  Faults& faults_;
};

// A routine of the real backend, which works only when its stream is waited for.
class LazyRoutine final : public Routine {
 public:
  explicit LazyRoutine(std::unique_ptr<Routine> real) : real_(std::move(real)) {}

  absl::StatusOr<std::size_t> WorkspaceBytes(const plan::LibraryCall& call) const override {
    return real_->WorkspaceBytes(call);
  }

  absl::Status Launch(DeviceStream& stream, const plan::LibraryCall& call,
                      std::span<std::byte* const> buffers, Part part) const override {
    part.progress->launched = part.progress->pieces;
    return static_cast<LazyStream&>(stream).Defer(
        [this, &stream, call, workspace = part.progress->workspace,
         addresses = std::vector(buffers.begin(), buffers.end())] {
          StageProgress progress{workspace};
          do {
            TW_RETURN_IF_ERROR(real_->Launch(stream, call, addresses, {&progress}));
          } while (call.divisible && !progress.done());
          return absl::OkStatus();
        });
  }

 private:
  const std::unique_ptr<Routine> real_;
};

// Its clock counts legs, so that a slice ends after a few.
class LazyReplay final : public Replay {
 public:
  LazyReplay(const plan::Plan& plan, plan::Cycle cycle, std::span<const Kernel* const> kernels,
             std::span<std::byte* const> buffers, Faults& faults)
      : plan_(plan),
        cycle_(std::move(cycle)),
        kernels_(kernels),
        buffers_(buffers),
        faults_(faults) {}

  absl::Status Launch(DeviceStream& stream) override {
    auto& lazy = static_cast<LazyStream&>(stream);
    return lazy.Defer([this, &lazy] { return GoRound(lazy.real()); });
  }

 private:
  absl::Status GoRound(DeviceStream& stream) const {
    constexpr std::int64_t kNanosecondsOfALeg = 250'000;
    auto& tally = *reinterpret_cast<plan::Tally*>(buffers_[cycle_.tally]);
    const std::int64_t most =
        std::min(tally.most_legs, 1 + tally.most_nanoseconds / kNanosecondsOfALeg);
    int flag = cycle_.legs.back().flag;
    for (tally.legs = 0; tally.legs < most; ++tally.legs) {
      if (flag != plan::kNoBuffer && *reinterpret_cast<std::uint64_t*>(buffers_[flag]) != 0) break;
      const plan::Cycle::Leg& leg = cycle_.legs[tally.legs % cycle_.legs.size()];
      for (const std::size_t step : leg.stages) {
        TW_RETURN_IF_ERROR(
            stream.Launch(*kernels_[step], std::get<plan::Stage>(plan_.steps[step]), buffers_, {}));
      }
      faults_.rounds_replayed += leg.rounds;
      flag = leg.flag;
    }
    return absl::OkStatus();
  }

  const plan::Plan& plan_;
  const plan::Cycle cycle_;
  const std::span<const Kernel* const> kernels_;
  const std::span<std::byte* const> buffers_;
  Faults& faults_;
};

class FaultyBackend final : public Backend {
 public:
  explicit FaultyBackend(Faults& faults) : faults_(faults) { info_.has_device_memory = true; }

  const Info& info() const override { return info_; }

  std::optional<DeviceUsage> MeasureDevice() const override {
    if (faults_.device_memory == SIZE_MAX) return std::nullopt;
    return DeviceUsage{faults_.device_memory_used, faults_.device_memory};
  }

  absl::StatusOr<Memory> AllocateHost(std::size_t bytes) override {
    if (bytes > faults_.pinnable) return absl::ResourceExhaustedError("out of pinned memory");
    return real_->AllocateHost(bytes);
  }

  std::string KernelKey(const plan::Stage& stage) const override { return real_->KernelKey(stage); }

  absl::StatusOr<std::unique_ptr<Kernel>> Compile(const plan::Stage& stage) override {
    faults_.compiling.Pass();
    if (Strikes(faults_.compiles)) return absl::InternalError("the compile failed");
    TW_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, real_->Compile(stage));
    kernel->is_from_disk = Strikes(faults_.kernels_on_disk);
    return kernel;
  }

  absl::StatusOr<std::unique_ptr<Routine>> LoadRoutine(const plan::LibraryCall& call) override {
    if (call.routine == "reverse") return std::make_unique<ReverseRoutine>(faults_);
    TW_ASSIGN_OR_RETURN(std::unique_ptr<Routine> real, real_->LoadRoutine(call));
    return std::make_unique<LazyRoutine>(std::move(real));
  }

  absl::StatusOr<std::unique_ptr<Replay>> Record(const plan::Plan& plan, const plan::Cycle& cycle,
                                                 std::span<const Kernel* const> kernels,
                                                 std::span<std::byte* const> buffers) override {
    if (Strikes(faults_.recordings)) return absl::ResourceExhaustedError("no room for a graph");
    return std::make_unique<LazyReplay>(plan, cycle, kernels, buffers, faults_);
  }

  absl::StatusOr<std::unique_ptr<DeviceStream>> NewStream(Priority priority) override {
    TW_ASSIGN_OR_RETURN(std::unique_ptr<DeviceStream> real, real_->NewStream(priority));
    return std::make_unique<LazyStream>(std::move(real), priority, faults_);
  }

 private:
  Faults& faults_;
  const std::unique_ptr<Backend> real_ = cpu::NewBackend();
  Info info_ = real_->info();
};

}  // namespace

void Gate::Close() {
  const std::lock_guard lock(mutex_);
  open_ = false;
}

void Gate::Open() {
  const std::lock_guard lock(mutex_);
  open_ = true;
  changed_.notify_all();
}

void Gate::Pass() {
  std::unique_lock lock(mutex_);
  ++holding_;
  changed_.notify_all();
  changed_.wait(lock, [&] { return open_; });
  --holding_;
}

void Gate::WaitUntilHolding(int threads) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return holding_ >= threads; });
}

std::unique_ptr<Backend> NewFaultyBackend(Faults& faults) {
  return std::make_unique<FaultyBackend>(faults);
}

}  // namespace tensorwire::testing
