#include "kernels/cuda/gate_kernel.h"

namespace tensorwire::cuda {
namespace {

__device__ std::int64_t Nanoseconds() {
  std::int64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// The tally and the flag are across the bus, so both are read before either is needed.
__global__ void PassGate(Gate gate) {
  const plan::Tally before = *gate.tally;
  const bool breaks = gate.flag != nullptr && *gate.flag != 0;
  const std::int64_t now = Nanoseconds();
  const std::int64_t legs = gate.is_first ? 0 : before.legs + 1;
  const std::int64_t started_at = gate.is_first ? now : before.started_at;
  gate.tally->legs = legs;
  if (gate.is_first) gate.tally->started_at = now;
  // The driver may set the clock back.
  const bool has_time =
      gate.is_first || (now >= started_at && now - started_at < before.most_nanoseconds);
  const bool goes_on = !breaks && legs < before.most_legs && has_time;
  cudaGraphSetConditional(gate.cycle, goes_on);
  if (gate.leg != gate.cycle) cudaGraphSetConditional(gate.leg, goes_on);
}

}  // namespace

void* GateKernel() { return reinterpret_cast<void*>(&PassGate); }

}  // namespace tensorwire::cuda
