#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "core/task.h"
#include "core/wire/codec.h"
#include "core/wire/completion.h"

namespace tensorwire::client {

// Lends the caller's memory to gRPC. A call can end while a socket write still points at that
// memory, so nothing is reported to the caller before `co_await lent.AwaitReturn(queue)`.
class LentMemory {
 public:
  grpc::Slice Lend(std::span<const std::byte> bytes) {
    if (token_ == nullptr) token_ = {&returned_, [](Event* returned) { returned->Set(); }};
    return wire::Borrow(bytes, token_);
  }

  // Waits until no slice from Lend is left, so drop your own first. Gives whether it had to wait.
  Task<bool> AwaitReturn(grpc::CompletionQueue& queue) {
    const bool outstanding = token_.use_count() > 1;
    token_.reset();
    if (!outstanding) co_return false;
    co_await returned_;
    // That may have resumed this coroutine inside gRPC, with its locks held.
    wire::MoveTo outside(queue);
    co_await outside;
    co_return true;
  }

 private:
  Event returned_;
  std::shared_ptr<Event> token_;
};

}  // namespace tensorwire::client
