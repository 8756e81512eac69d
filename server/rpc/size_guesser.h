#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>

namespace tensorwire::rpc {

// gRPC does not tell a message's size before it is read. For clients that do not say either, this
// guesses from what their connection has sent lately. Connections may share an entry, since a wrong
// guess only costs a wait or some memory. Thread-safe.
class SizeGuesser {
 public:
  class Entry {
   public:
    // Nothing for a new connection.
    std::optional<std::size_t> Guess() const {
      const std::size_t recent = recent_;
      return recent > 0 ? std::optional(recent + recent / 2) : std::nullopt;
    }

    void Saw(std::size_t bytes) { recent_ = std::max(bytes + 1, recent_ - recent_ / 8); }

   private:
    std::atomic<std::size_t> recent_ = 0;
  };

  Entry& For(const std::string& connection) {
    return entries_[std::hash<std::string>()(connection) % entries_.size()];
  }

 private:
  std::array<Entry, 16'384> entries_;
};

}  // namespace tensorwire::rpc
