#pragma once

#include <cstddef>

#include <absl/status/statusor.h>

#include "core/mutex.h"
#include "kernels/backend.h"
#include "server/engine/call_context.h"
#include "server/engine/memory/budget.h"
#include "server/engine/resident/tensor_store.h"

namespace tensorwire::engine {

// Finds room in the budget and on the device. Where there is none, it ends reclaimable tensors if
// that makes enough. A refusal has a retry hint if running calls will free what is lacking.
//
// Thread-safe.
class Allocator {
 public:
  Allocator(const Backend& backend, Budget& budget, TensorStore& store)
      : backend_(backend), budget_(budget), store_(store) {}

  absl::StatusOr<Budget::Share> Take(const Demand& demand, const CallContext& context);

  // Fails if waiting and reclaiming together cannot make room. A call that takes its room in steps
  // asks this of their sum first, so that no tensor is ended for a call that then fails.
  absl::Status CheckPossible(const Demand& demand, const CallContext& context);

  // The memory itself, which other processes may have taken whatever the budget says.
  absl::StatusOr<Memory> Allocate(DeviceStream& stream, std::size_t bytes);

 private:
  absl::Status RefuseIfImpossible(const Demand& demand, const CallContext& context)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(reclaiming_);

  const Backend& backend_;
  Budget& budget_;
  TensorStore& store_;
  // One call reclaims at a time, so that each sees the room that the one before it made.
  Mutex reclaiming_;
};

}  // namespace tensorwire::engine
