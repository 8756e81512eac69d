// Sizes the slices of work on a device, which cannot be stopped once they are launched.

#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include <absl/container/inlined_vector.h>

#include "core/mutex.h"
#include "kernels/plan/step.h"

namespace tensorwire::engine {

// How long a slice of a large job should take.
inline constexpr std::chrono::milliseconds kSliceTime{4};

// How fast one kernel is on this device, as plan::Cost counts work.
struct Speed {
  // A new kernel is taken to be 50 times slower than on an H100. Its first slice is then short on
  // any GPU, and its second or third has the full size.
  std::atomic<double> work_per_second = 0x1p39;
  std::atomic<bool> is_known = false;  // Whether a slice has shown that it is no faster.
};

// Decides how much of a job fits in one time slice, from each kernel's measured speed. It tracks
// all slices on the device, since each may have to wait for the others. Thread-safe. It outlives
// its slices.
class TimeSlicer {
 public:
  // The launches between two waits of a stream. One thread at a time.
  class Slice {
   public:
    explicit Slice(TimeSlicer& slicer);
    Slice(const Slice&) = delete;
    ~Slice();

    // What share of a step there is still time for. It may be above 1.
    double ShareThatFits(const plan::Cost& cost, const Speed& speed) const;
    // Notes that this share of a step has been launched.
    void Add(const plan::Cost& cost, Speed& speed, double share);
    // Notes that it is about to launch a routine that may take any time at all. Until it ends,
    // other slices cannot tell how much of their own time they spent waiting.
    void AllowOverrun();
    // Gives the time that it has left to work that stops by the device's own clock.
    std::chrono::nanoseconds TakeRest();
    bool is_full() const { return filled_ >= 1 || launches_.size() >= kMostLaunches; }

    // Corrects the speeds by the time from the first launch's start to the last one's end.
    void Learn(std::chrono::duration<double> measured) const;

   private:
    // A launch takes a few microseconds, however little work it has.
    static constexpr std::size_t kMostLaunches = 1024;

    struct Launch {
      Speed* speed;
      double assumed_speed;
      double work;
      double seconds_allowed;
    };

    struct Load {
      int slices = 0;
      double seconds = 0;  // That they are expected to take, apart from overruns.
      int overrunning = 0;
      std::uint64_t overruns_begun = 0;
    };
    friend class TimeSlicer;

    bool HasMetAnOverrun() const;
    double SecondsAllowed(const plan::Cost& cost) const;

    TimeSlicer& slicer_;
    Load others_;  // When this one began.
    absl::InlinedVector<Launch, 4> launches_;
    double expected_seconds_ = 0;
    double seconds_in_load_ = 0;
    double filled_ = 0;
    bool may_overrun_ = false;
  };

 private:
  AdaptiveMutex mutex_;
  Slice::Load load_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensorwire::engine
