#include "client/src/calls/chunk_sender.h"

#include <algorithm>
#include <atomic>

#include "core/memory.h"

namespace tensorwire::client {
namespace {

// Runs several coroutines, each of which sends one chunk after another.
class ParallelSender {
 public:
  ParallelSender(Workers& workers, std::int64_t count, const CallContext& context, ChunkSender send)
      : count_(count),
        send_(send),
        context_{&workers.queue(), context.deadline, stop_.get_token(), &done_, context.can_move},
        forward_stop_(context.stop, RequestStop{&stop_}) {}

  Task<absl::Status> Run(std::int64_t concurrency) {
    running_ = concurrency;
    for (std::int64_t i = 0; i < concurrency; ++i) SendUntilDone();
    co_await all_ended_;
    co_return failure_;
  }

 private:
  Detached SendUntilDone() {
    wire::MoveTo pool(*context_.queue);
    co_await pool;
    for (std::int64_t index = next_++; index < count_; index = next_++) {
      const absl::Status status = co_await send_(index, context_);
      if (status.ok()) {
        ++done_;
        continue;
      }
      if (!failed_.exchange(true)) failure_ = status;
      stop_.request_stop();
      break;
    }
    if (--running_ == 0) all_ended_.Set();
  }

  const std::int64_t count_;
  const ChunkSender send_;
  std::stop_source stop_;
  std::atomic<std::int64_t> done_ = 0;
  const CallContext context_;
  const std::stop_callback<RequestStop> forward_stop_;

  std::atomic<std::int64_t> next_ = 0;
  std::atomic<std::int64_t> running_ = 0;
  std::atomic<bool> failed_ = false;
  absl::Status failure_;
  Event all_ended_;
};

}  // namespace

// Keeps enough chunks in flight to keep each connection busy on a short link, and to fill a long,
// fast one.
ChunkLimits ChunkLimitsFor(const Transport& transport, std::size_t max_message_bytes,
                           Clock::duration round_trip) {
  constexpr double kBytesPerSecond = 4e9;
  constexpr double kMostBytes = 96_MiB;
  const std::size_t chunk_bytes = transport.options().chunk_bytes;
  const double seconds = std::chrono::duration<double>(round_trip).count();
  const double in_the_link = std::clamp(seconds * kBytesPerSecond, 0.0, kMostBytes);
  const auto chunks = static_cast<std::int64_t>(in_the_link / static_cast<double>(chunk_bytes));
  return {std::min(chunk_bytes, max_message_bytes / 2),
          2 * transport.Connections(Traffic::kChunks) + std::min<std::int64_t>(chunks, 256)};
}

Task<absl::Status> SendChunks(Workers& workers, std::int64_t count, const ChunkLimits& limits,
                              const CallContext& context, ChunkSender send) {
  if (count == 1) co_return co_await send(0, context);
  ParallelSender sender(workers, count, context, send);
  co_return co_await sender.Run(std::min(count, limits.max_in_flight));
}

void ProgressMeter::Add(std::int64_t bytes) {
  const MutexLock lock(mutex_);
  progress_.done_bytes += bytes;
  if (options_.on_progress) options_.on_progress(progress_);
}

std::int64_t ProgressMeter::done_bytes() const {
  const MutexLock lock(mutex_);
  return progress_.done_bytes;
}

}  // namespace tensorwire::client
