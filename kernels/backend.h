// What the engine needs from a device. A backend allocates, compiles stages and runs streams; it
// never promotes, broadcasts, fuses, queues or keeps kernels in memory.

#pragma once

#include <any>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "core/status.h"
#include "kernels/plan/cycle.h"
#include "kernels/plan/plan.h"

namespace tensorwire {

// Aligned to kBufferAlignment, and uninitialised.
using Memory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

// A compiled stage, or a Routine. Only the backend that made it knows what is inside.
class Kernel {
 public:
  virtual ~Kernel() = default;

  bool is_from_disk = false;  // Found in the backend's disk cache, and so not compiled.
};

// How much of a stage has been launched, and what the backend needs in order to go on.
struct StageProgress {
  bool done() const { return launched == pieces; }
  double share() const { return static_cast<double>(launched) / static_cast<double>(pieces); }

  std::byte* workspace = nullptr;  // Device memory of Backend::WorkspaceBytes, if that is not 0.
  // The backend sets the rest. Its pieces are of about equal work.
  std::int64_t launched = 0;
  std::int64_t pieces = 1;
  bool has_only_partials = false;  // If so, the stage's outputs are as they were.
  std::any state = {};
};

// What one launch does of a stage, by default all of it. The next goes on where it ended, perhaps
// on another stream after a Wait, or the rest is dropped. Each gets some work done, and may go a
// little past its limits. However a stage is cut, its results have the same bits.
struct Part {
  // Where `until` is, in a stage's pieces. Past all of them if it is the stage's end.
  std::int64_t LastPiece(const StageProgress& of) const {
    return until < 1 ? static_cast<std::int64_t>(until * static_cast<double>(of.pieces))
                     : INT64_MAX;
  }

  StageProgress* progress = nullptr;  // Needed with either limit.
  double until = 1;                   // The share of the stage at which to stop.
  // When to stop. Only a backend without device memory can watch the clock as it works.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
};

// Runs work in the order given, perhaps after the calls that give it have returned. Memory and
// kernels that the work uses must stay alive until Wait returns, even after an error. One thread at
// a time.
class DeviceStream {
 public:
  using Intervals = absl::InlinedVector<std::chrono::nanoseconds, 4>;

  enum class WaitMode {
    kSpin,   // Sees the end soonest; for work of some microseconds.
    kSleep,  // Leaves the core to others.
  };

  virtual ~DeviceStream() = default;

  // Device memory for this stream's work, and after the next Wait for any stream's. Any thread may
  // free it once no work uses it, but not after this stream is gone.
  virtual absl::StatusOr<Memory> Allocate(std::size_t bytes) = 0;

  // Clears device memory.
  virtual absl::Status Zero(std::byte* memory, std::size_t bytes) = 0;

  // Either side may be device memory or memory from AllocateHost.
  virtual absl::Status Copy(const std::byte* from, std::byte* to, std::size_t bytes) = 0;

  // `kernel` was compiled for a stage with this stage's key. `buffers` are the plan's, each either
  // device memory or memory from AllocateHost.
  virtual absl::Status Launch(const Kernel& kernel, const plan::Stage& stage,
                              std::span<std::byte* const> buffers, Part part) = 0;

  // Notes the time at which the work given so far ends.
  virtual absl::Status Mark() = 0;

  // Whether Wait would return at once.
  virtual bool IsIdle() = 0;

  // Waits for all work, and returns the times between the marks since the last wait.
  virtual absl::StatusOr<Intervals> Wait(WaitMode mode) = 0;
};

// A routine of a backend's library, for operands of certain dtypes and of any shapes. Thread-safe.
class Routine : public Kernel {
 public:
  // The device memory that the call needs. It gets that as its progress's workspace, aligned to
  // kBufferAlignment and charged to the request.
  virtual absl::StatusOr<std::size_t> WorkspaceBytes(const plan::LibraryCall& call) const = 0;

  // As DeviceStream::Launch, on a stream of the routine's backend, but it may hold the thread until
  // the work is done. Only a divisible call has to heed the part's limits and note its progress.
  virtual absl::Status Launch(DeviceStream& stream, const plan::LibraryCall& call,
                              std::span<std::byte* const> buffers, Part part) const = 0;
};

// A cycle of a loop, with its kernels and its buffers, that a device goes round by itself.
class Replay {
 public:
  virtual ~Replay() = default;

  // The host has filled in the cycle's plan::Tally, and reads it after the stream's next Wait.
  virtual absl::Status Launch(DeviceStream& stream) = 0;
};

// Thread-safe. It outlives all that it makes. UNAVAILABLE, from it or from a stream, means that the
// device is lost to this process for good.
class Backend {
 public:
  // One that some routines need.
  struct LibraryInfo {
    std::string name;
    bool is_present;
  };

  struct Info {
    std::string name;    // "cuda" or "cpu".
    std::string device;  // In words.
    std::size_t default_memory_limit = 0;
    // Whether kernels are much faster on device memory than on host memory.
    bool has_device_memory = false;
    bool has_disk_cache = false;  // Of kernels.
  };

  // Of the whole device, other processes included.
  struct DeviceUsage {
    std::size_t used_bytes = 0;
    std::size_t total_bytes = 0;
    std::optional<double> busy = {};  // The share of the last second or so, if the driver tells.
  };

  enum class Priority { kNormal, kHigh };

  virtual ~Backend() = default;

  virtual const Info& info() const = 0;

  // Loads none. Not for the request path.
  virtual std::vector<LibraryInfo> Libraries() const { return {}; }

  // Nothing for a backend with no device of its own. Not for the request path.
  virtual std::optional<DeviceUsage> MeasureDevice() const { return std::nullopt; }

  // Host memory that copies and kernels can use directly. Slow: not for the request path.
  virtual absl::StatusOr<Memory> AllocateHost(std::size_t bytes) = 0;

  // Stages with equal keys can share a kernel. Cheap.
  virtual std::string KernelKey(const plan::Stage& stage) const = 0;

  // May take seconds.
  virtual absl::StatusOr<std::unique_ptr<Kernel>> Compile(const plan::Stage& stage) = 0;

  // The device memory that a stage needs in order to be cut into short enough parts. Cheap.
  virtual std::size_t WorkspaceBytes(const Kernel& /*kernel*/, const plan::Stage& /*stage*/) const {
    return 0;
  }

  // The routine that the call names, for its dtypes. May take seconds, to load a library.
  virtual absl::StatusOr<std::unique_ptr<Routine>> LoadRoutine(const plan::LibraryCall& call) {
    return absl::UnimplementedError(
        absl::StrFormat("the %s backend has no routine %s", info().name, Quote(call.routine)));
  }

  // `kernels` are by step. All but `cycle` outlive the result.
  virtual absl::StatusOr<std::unique_ptr<Replay>> Record(const plan::Plan& /*plan*/,
                                                         const plan::Cycle& /*cycle*/,
                                                         std::span<const Kernel* const> /*kernels*/,
                                                         std::span<std::byte* const> /*buffers*/) {
    return absl::UnimplementedError("this backend does not replay loops");
  }

  virtual absl::StatusOr<std::unique_ptr<DeviceStream>> NewStream(Priority priority) = 0;
};

}  // namespace tensorwire
