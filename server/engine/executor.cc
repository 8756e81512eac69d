#include "server/engine/executor.h"

#include <utility>

#include "core/status.h"

namespace tensorwire::engine {

ExecutorPool::ExecutorPool(std::vector<std::unique_ptr<DeviceStream>> streams,
                           std::size_t max_waiting, ThreadPool& workers)
    : streams_(std::move(streams)), queue_("an executor", max_waiting, workers) {
  for (const std::unique_ptr<DeviceStream>& stream : streams_) idle_.push_back(stream.get());
}

Task<absl::StatusOr<ExecutorPool::Borrowed>> ExecutorPool::Acquire(SizeClass size_class,
                                                                   const CallContext& context) {
  DeviceStream* stream = nullptr;
  const auto try_take = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(queue_) {
    if (idle_.empty()) return Attempt::kNoRoom;
    stream = idle_.back();
    idle_.pop_back();
    ++busy_;
    return Attempt::kTaken;
  };
  TW_CO_RETURN_IF_ERROR(co_await queue_.Acquire(try_take, size_class, context));
  co_return Borrowed(stream, Return{this});
}

void ExecutorPool::Return::operator()(DeviceStream* stream) const {
  pool->queue_.Update([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(pool->queue_) {
    pool->idle_.push_back(stream);
    --pool->busy_;
  });
}

}  // namespace tensorwire::engine
