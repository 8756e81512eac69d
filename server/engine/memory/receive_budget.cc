#include "server/engine/memory/receive_budget.h"

#include <algorithm>

#include "core/memory.h"
#include "core/overload.h"
#include "core/status.h"

namespace tensorwire::engine {
namespace {

// A sender may get about this far into a message that is not being read.
constexpr std::size_t kFlowControlWindow = 4_MiB;

}  // namespace

void ReceiveBudget::Reservation::Resize(std::size_t bytes) {
  if (bytes != bytes_) receive_budget_.queue_.Update([&] { Record(bytes); });
}

Attempt ReceiveBudget::Reservation::TryTake(std::size_t bytes, std::size_t overdraft) {
  const std::size_t size_class = IndexOf(SizeClassOfBytes(bytes));
  const TenantUsage& usage = receive_budget_.usage_[size_class];
  if (!usage.Allows(tenant_, bytes, receive_budget_.share_[size_class] + overdraft / 2))
    return Attempt::kTenantAtLimit;
  if (usage.total() + bytes > receive_budget_.capacity_[size_class] + overdraft)
    return Attempt::kNoRoom;
  Record(bytes);
  return Attempt::kTaken;
}

void ReceiveBudget::Reservation::Record(std::size_t bytes) {
  bytes_ = bytes;
  share_ = receive_budget_.usage_[IndexOf(SizeClassOfBytes(bytes))].Add(tenant_, bytes);
}

ReceiveBudget::ReceiveBudget(std::size_t host_memory_limit, ThreadPool& workers)
    : max_message_bytes_(std::min(256_MiB, host_memory_limit / 3)),
      capacity_{std::max(host_memory_limit / 32, 2 * kSmallBytes), host_memory_limit / 2},
      // A tenant's share of large requests leaves room for another tenant's message of the largest
      // size, which is what a message of unknown size reserves.
      share_{capacity_[0] / 2, std::min(capacity_[1] / 2, capacity_[1] - max_message_bytes_)},
      queue_("room to be read (--host-memory-limit)", std::max(host_memory_limit / 4, 32_MiB),
             workers) {}

Task<absl::StatusOr<std::unique_ptr<ReceiveBudget::Reservation>>> ReceiveBudget::Reserve(
    Expected bytes, const CallContext& context) {
  constexpr std::size_t kBytesOfAnyCall = 16_KiB;
  const std::size_t buffered = std::max(std::min(bytes.likely, kFlowControlWindow),
                                        std::min(bytes.at_most, kFlowControlWindow / 8));
  auto reservation = std::make_unique<Reservation>(*this, context.tenant());
  const auto try_take = [&] { return reservation->TryTake(bytes.at_most, 0); };
  TW_CO_RETURN_IF_ERROR(co_await queue_.Acquire(try_take, SizeClassOfBytes(bytes.at_most), context,
                                                kBytesOfAnyCall + buffered));
  co_return reservation;
}

absl::StatusOr<std::unique_ptr<ReceiveBudget::Reservation>> ReceiveBudget::Count(
    std::size_t bytes, const CallContext& context) {
  auto reservation = std::make_unique<Reservation>(*this, context.tenant());
  // A request on a stream has already been read, so it cannot wait for room. It may exceed the
  // capacity by a quarter: otherwise calls that do wait would take all room as it came free, and
  // streams would always be refused.
  const std::size_t overdraft = capacity_[IndexOf(SizeClassOfBytes(bytes))] / 4;
  Attempt attempt{};
  queue_.Update([&] { attempt = reservation->TryTake(bytes, overdraft); });
  if (attempt == Attempt::kTaken) return reservation;
  return Overloaded(
      absl::StrFormat("the server is overloaded: %s of requests are already waiting for memory "
                      "(--host-memory-limit)",
                      FormatBytes(used())));
}

}  // namespace tensorwire::engine
