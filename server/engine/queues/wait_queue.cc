#include "server/engine/queues/wait_queue.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "core/overload.h"
#include "core/status.h"

namespace tensorwire::engine {

struct WaitQueue::Waiter {
  absl::FunctionRef<Attempt()> try_take;
  const CallContext& context;
  std::size_t line;  // An index of `lines_`.
  std::size_t weight;
  std::list<Group>::iterator group = {};
  std::optional<std::list<Waiter*>::iterator> place = {};
  absl::Status status = {};
  Event woken = {};
};

Task<absl::Status> WaitQueue::Acquire(absl::FunctionRef<Attempt()> try_take, SizeClass size_class,
                                      const CallContext& context, std::size_t weight) {
  Waiter waiter{try_take, context, IndexOf(size_class), weight};
  if (TakeOrJoin(waiter)) co_return absl::OkStatus();
  const std::stop_callback on_stop(context.stop, [&] { Leave(waiter); });
  co_await waiter.woken;
  co_return waiter.status;
}

void WaitQueue::Update(absl::FunctionRef<void()> change) {
  const MutexLock lock(mutex_);
  change();
  for (Line& line : lines_) Serve(line);
}

std::size_t WaitQueue::waiting() const {
  const MutexLock lock(mutex_);
  return lines_[0].waiters + lines_[1].waiters;
}

bool WaitQueue::StarvesAnyBut(Tenant tenant) const {
  const auto starves = [&](const Group& group) {
    return group.tenant != tenant && !group.at_limit;
  };
  const MutexLock lock(mutex_);
  return std::ranges::any_of(lines_[0].groups, starves) ||
         std::ranges::any_of(lines_[1].groups, starves);
}

bool WaitQueue::TakeOrJoin(Waiter& waiter) {
  const MutexLock lock(mutex_);
  Line& line = lines_[waiter.line];
  if (line.waiters == 0 && waiter.try_take() == Attempt::kTaken) return true;

  const auto [found, is_new] = line.group_of.try_emplace(waiter.context.tenant());
  if (is_new) found->second = line.groups.insert(line.groups.end(), {found->first});
  waiter.group = found->second;
  waiter.place = waiter.group->waiters.insert(waiter.group->waiters.end(), &waiter);
  ++line.waiters;
  line.weight += waiter.weight;
  // The new waiter may be served at once, if the tenants ahead of it are all at their limits.
  Serve(line);
  if (line.weight > capacity_) Shed(line);
  return false;
}

void WaitQueue::Leave(Waiter& waiter) {
  const MutexLock lock(mutex_);
  if (!waiter.place) return;
  Wake(waiter, waiter.context.CheckActive());
  // The waiter that left may have held up a smaller request.
  Serve(lines_[waiter.line]);
}

void WaitQueue::Shed(Line& line) {
  while (line.weight > capacity_) {
    const auto largest =
        std::ranges::max_element(line.groups.rbegin(), line.groups.rend(), {},
                                 [](const Group& group) { return group.waiters.size(); });
    Wake(*largest->waiters.back(),
         Overloaded(absl::StrFormat("the server is overloaded: %d calls are already waiting for %s",
                                    line.waiters - 1, resource_)));
  }
  Serve(line);
}

void WaitQueue::Serve(Line& line) {
  for (auto group = line.groups.begin(); group != line.groups.end();) {
    Waiter& waiter = *group->waiters.front();
    absl::Status status = waiter.context.CheckActive();
    const Attempt attempt = status.ok() ? waiter.try_take() : Attempt::kTaken;
    group->at_limit = attempt == Attempt::kTenantAtLimit;
    if (attempt == Attempt::kNoRoom) return;
    auto next = std::next(group);
    if (attempt == Attempt::kTaken) {
      // A tenant that has been served goes to the back of the line.
      line.groups.splice(line.groups.end(), line.groups, group);
      if (next == line.groups.end() && group->waiters.size() > 1) next = group;
      Wake(waiter, std::move(status));
    }
    group = next;
  }
}

void WaitQueue::Wake(Waiter& waiter, absl::Status status) {
  Line& line = lines_[waiter.line];
  waiter.group->waiters.erase(*std::exchange(waiter.place, std::nullopt));
  if (waiter.group->waiters.empty()) {
    line.group_of.erase(waiter.group->tenant);
    line.groups.erase(waiter.group);
  }
  --line.waiters;
  line.weight -= waiter.weight;
  waiter.status = std::move(status);
  workers_.Post([&waiter] { waiter.woken.Set(); });
}

}  // namespace tensorwire::engine
