#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "kernels/backend.h"

namespace tensorwire::testing {

// Holds threads until a test lets them go.
class Gate {
 public:
  void Close();
  void Open();
  void Pass();
  void WaitUntilHolding(int threads);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool open_ = true;
  int holding_ = 0;
};

// What a test can do to a FaultyBackend, from any thread.
struct Faults {
  // Each fails that many of the next calls.
  std::atomic<int> allocations = 0;
  std::atomic<int> compiles = 0;
  std::atomic<int> launches = 0;
  std::atomic<int> recordings = 0;
  std::atomic<int> kernels_on_disk = 0;           // So many of the next compiles claim a hit.
  std::atomic<bool> device_lost = false;          // Fails every wait, as a dead CUDA context does.
  std::atomic<bool> skips_kernels = false;        // For work that only a GPU would get through.
  std::atomic<int> parts_launched = 0;            // Only counts.
  std::atomic<int> sleeping_waits = 0;            // The same.
  std::atomic<std::int64_t> rounds_replayed = 0;  // The same.
  std::atomic<std::size_t> pinnable = SIZE_MAX;   // The most that AllocateHost gives.
  // What other processes leave of the device's memory, and what the streams have taken of that.
  std::atomic<std::size_t> device_memory = SIZE_MAX;
  std::atomic<std::size_t> device_memory_used = 0;
  // Its streams report times by this, and not by the clock. Work is as plan::WorkOf counts it.
  std::atomic<double> work_per_second = 0x1p39;
  // Is told of each launch: the share of its stage at which it starts, and its work. Gives how many
  // times longer than usual it takes. Set it before any job runs.
  std::function<double(double start, double work)> on_launch = [](double, double) { return 1; };
  // Is told of each launch of the routine below, on the launching thread. Set it before any job
  // runs.
  std::function<void()> on_routine = [] {};
  Gate compiling;
  Gate huge_allocations;  // Those of a gibibyte or more.
  Gate large_jobs;        // Holds the streams of all but small jobs, with the work not yet done.
};

// The CPU backend, made to behave like a GPU: it has memory of its own, which is dirty when new,
// and its streams do nothing until they are waited for, so that a buffer reused too early gives a
// wrong answer.
//
// Its library has one routine, "reverse", for a contiguous vector of any dtype. That takes a
// workspace of the vector's size, and counts as a stage does in `parts_launched`.
std::unique_ptr<Backend> NewFaultyBackend(Faults& faults);

}  // namespace tensorwire::testing
