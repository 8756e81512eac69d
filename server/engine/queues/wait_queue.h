#pragma once

#include <array>
#include <cstddef>
#include <list>
#include <string>
#include <unordered_map>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "core/memory.h"
#include "core/mutex.h"
#include "core/task.h"
#include "core/thread_pool.h"
#include "server/engine/call_context.h"

namespace tensorwire::engine {

// Small jobs take microseconds, and never wait behind large ones.
enum class SizeClass { kSmall, kLarge };

// Touching this much memory takes about as long as changing threads does.
inline constexpr std::size_t kSmallBytes = 128_KiB;

constexpr SizeClass SizeClassOfBytes(std::size_t bytes) {
  return bytes <= kSmallBytes ? SizeClass::kSmall : SizeClass::kLarge;
}

constexpr std::size_t IndexOf(SizeClass size_class) { return static_cast<std::size_t>(size_class); }

// What came of trying to take a resource.
enum class Attempt {
  kTaken,
  // The whole size class waits behind this call, or smaller calls could overtake it for ever.
  kNoRoom,
  // Only the calls of the same tenant wait behind this one.
  kTenantAtLimit,
};

// A bounded queue of calls that wait for a resource. Within a size class, tenants are served
// round-robin. A full size class sheds the latest call of the tenant with the most, so a flood
// costs only its sender.
//
// Its lock also guards the resource, since the functions that it is given run under it. So the
// owner marks the resource ABSL_GUARDED_BY the queue, and those functions as requiring it.
// Thread-safe.
class ABSL_LOCKABLE WaitQueue {
 public:
  // `resource` completes "waiting for ...". `capacity` bounds the weight of each size class's
  // calls. Calls that had to wait resume on `workers`.
  WaitQueue(std::string resource, std::size_t capacity, ThreadPool& workers)
      : resource_(std::move(resource)), capacity_(capacity), workers_(workers) {}

  // OK once `try_take` has succeeded. Overloaded if the call is shed, or the context's error if it
  // is given up while it waits.
  Task<absl::Status> Acquire(absl::FunctionRef<Attempt()> try_take, SizeClass size_class,
                             const CallContext& context, std::size_t weight = 1);

  // Changes the resource, and serves those who can now have it. Never runs a waiter on the calling
  // thread, so it is safe inside destructors and gRPC's callbacks.
  void Update(absl::FunctionRef<void()> change);

  std::size_t waiting() const;
  // Whether another tenant waits for room, and not just for its own calls to end.
  bool StarvesAnyBut(Tenant tenant) const;

 private:
  struct Waiter;

  // One tenant's waiters, in order of arrival. Never empty.
  struct Group {
    Tenant tenant;
    std::list<Waiter*> waiters = {};
    bool at_limit = false;
  };

  struct Line {
    // In the order in which they are served.
    std::list<Group> groups;
    std::unordered_map<Tenant, std::list<Group>::iterator> group_of;
    std::size_t waiters = 0;
    std::size_t weight = 0;
  };

  // False if it has to wait, and will be woken.
  bool TakeOrJoin(Waiter& waiter);
  void Leave(Waiter& waiter);

  void Shed(Line& line) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Serve(Line& line) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Wake(Waiter& waiter, absl::Status status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string resource_;
  const std::size_t capacity_;
  ThreadPool& workers_;
  mutable AdaptiveMutex mutex_;
  std::array<Line, 2> lines_ ABSL_GUARDED_BY(mutex_);  // By SizeClass.
};

}  // namespace tensorwire::engine
