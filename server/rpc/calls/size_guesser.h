#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>

#include "server/engine/call_context.h"
#include "server/engine/memory/receive_budget.h"

namespace tensorwire::rpc {

// gRPC does not tell a message's size before it is read. For clients that do not say either, this
// guesses from what their connection has sent lately. Connections may share an entry, since a wrong
// guess only costs a wait or some memory. Thread-safe.
class SizeGuesser {
 public:
  class Entry {
   public:
    engine::ReceiveBudget::Expected Guess(std::size_t limit) const {
      const std::size_t recent = recent_;
      return {recent > 0 ? std::min(recent + recent / 2, limit) : limit, repeated_};
    }

    void Saw(std::size_t bytes) {
      recent_ = std::max(bytes + 1, recent_ - recent_ / 8);
      repeated_ = std::min(bytes, last_.exchange(bytes));
    }

   private:
    std::atomic<std::size_t> recent_ = 0;  // The largest, fading. 0 for a new connection.
    std::atomic<std::size_t> last_ = 0;
    std::atomic<std::size_t> repeated_ = 0;  // The smaller of the last two.
  };

  Entry& For(engine::Tenant connection) { return entries_[connection % entries_.size()]; }

 private:
  std::array<Entry, 16'384> entries_;
};

}  // namespace tensorwire::rpc
