#include "server/engine/memory/allocator.h"

#include <optional>
#include <string>

#include "core/overload.h"
#include "core/status.h"

namespace tensorwire::engine {

absl::StatusOr<Budget::Share> Allocator::Take(const Demand& demand, const CallContext& context) {
  if (Budget::Share share = budget_.TryTake(demand, context)) return share;
  const MutexLock lock(reclaiming_);
  while (true) {  // Another call may take the room first.
    if (Budget::Share share = budget_.TryTake(demand, context)) return share;
    const Shortfall shortfall = budget_.ShortfallOf(demand, context, Budget::When::kNow);
    if (store_.Reclaim(shortfall, context.caller)) continue;
    TW_RETURN_IF_ERROR(RefuseIfImpossible(demand, context));
    return Overloaded(std::string(budget_.Refusal(demand, shortfall, context).message()));
  }
}

absl::Status Allocator::CheckPossible(const Demand& demand, const CallContext& context) {
  if (budget_.ShortfallOf(demand, context, Budget::When::kNow).empty()) return absl::OkStatus();
  const MutexLock lock(reclaiming_);
  return RefuseIfImpossible(demand, context);
}

absl::Status Allocator::RefuseIfImpossible(const Demand& demand, const CallContext& context) {
  const Shortfall lasting = store_.LeftAfterReclaimingAll(
      budget_.ShortfallOf(demand, context, Budget::When::kOnceRunningCallsEnd), context.caller);
  return lasting.empty() ? absl::OkStatus() : budget_.Refusal(demand, lasting, context);
}

absl::StatusOr<Memory> Allocator::Allocate(DeviceStream& stream, std::size_t bytes) {
  absl::StatusOr<Memory> memory = stream.Allocate(bytes);
  if (!absl::IsResourceExhausted(memory.status())) return memory;

  const MutexLock lock(reclaiming_);
  const std::optional<Backend::DeviceUsage> device = backend_.MeasureDevice();
  const std::size_t free = device ? device->total_bytes - device->used_bytes : 0;
  // If enough is free, then either it has just been freed or it is in pieces that are too small.
  if (free >= bytes) {
    memory = stream.Allocate(bytes);
    if (!absl::IsResourceExhausted(memory.status())) return memory;
  }
  if (!store_.Reclaim({.of_anyone = {.bytes = free < bytes ? bytes - free : bytes}}, "")) {
    return WithReason(Reason::kOutOfMemory, memory.status());
  }
  memory = stream.Allocate(bytes);
  if (!absl::IsResourceExhausted(memory.status())) return memory;
  // A GPU frees memory only once the stream that allocated it has done its current work.
  return Overloaded(std::string(memory.status().message()));
}

}  // namespace tensorwire::engine
