#include "client/src/transport/call_context.h"

#include <grpcpp/alarm.h>

#include "core/wire/completion.h"

namespace tensorwire::client {

Clock::time_point DeadlineAfter(std::optional<std::chrono::nanoseconds> timeout) {
  const Clock::time_point now = Clock::now();
  if (!timeout || *timeout >= Clock::time_point::max() - now) return Clock::time_point::max();
  return now + std::chrono::duration_cast<Clock::duration>(*timeout);
}

Task<bool> PauseUntil(Clock::time_point when, const CallContext& context, std::stop_token wake) {
  grpc::Alarm alarm;
  wire::Operation rung;
  alarm.Set(context.queue, when, &rung);
  const std::stop_callback on_stop(context.stop, [&] { alarm.Cancel(); });
  const std::stop_callback on_wake(wake, [&] { alarm.Cancel(); });
  co_return co_await rung;
}

absl::Status CheckActive(const CallContext& context) {
  if (context.stop.stop_requested()) return absl::CancelledError("the call was cancelled");
  if (context.deadline == Clock::time_point::max() || Clock::now() < context.deadline) {
    return absl::OkStatus();
  }
  return absl::DeadlineExceededError("the deadline passed before a server was reached");
}

}  // namespace tensorwire::client
