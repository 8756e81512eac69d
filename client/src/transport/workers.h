#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <optional>

#include <grpcpp/completion_queue.h>

#include "core/wire/pollers.h"

namespace tensorwire::client {

// A client's threads, started when they are first needed. Thread-safe.
class Workers {
 public:
  Workers(int threads, std::chrono::microseconds spin) : threads_(threads), spin_(spin) {}

  // The queue that they poll.
  grpc::CompletionQueue& queue() {
    std::call_once(start_, [this] {
      pollers_.emplace("tw-client", queue_, threads_, spin_, wire::Pollers::Handlers::kMayBlock);
      polling_ = true;
    });
    return queue_;
  }

  // See wire::Pollers.
  bool OwnThisThread() const { return polling_ && pollers_->OwnThisThread(); }
  void StandAside(std::chrono::microseconds time) {
    if (polling_) pollers_->StandAside(time);
  }

 private:
  const int threads_;
  const std::chrono::microseconds spin_;
  grpc::CompletionQueue queue_;
  std::once_flag start_;
  std::optional<wire::Pollers> pollers_;
  std::atomic<bool> polling_ = false;
};

}  // namespace tensorwire::client
