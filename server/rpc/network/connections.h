#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <cstdint>

#include <absl/container/flat_hash_map.h>

#include "core/mutex.h"

namespace tensorwire::rpc {

// The sockets that gRPC has been given. It does not say when it closes one, so a socket counts as
// open for as long as its descriptor still names it. They are only ever looked at. Thread-safe.
class Connections {
 public:
  void Add(int socket);

  // At least as many as are open.
  std::size_t size() const;

  // Forgets those that have closed, at the cost of a system call for each.
  void Prune();

  // Notes how much each peer has acknowledged so far.
  void MarkDelivered();

  // True unless some peer has sent anything within `silence`, or has been sent `bytes` or more
  // beyond its mark.
  bool AreQuiet(std::chrono::milliseconds silence, std::uint64_t bytes);

 private:
  struct Socket {
    ino_t inode;
    std::uint64_t delivered = 0;
  };

  mutable Mutex mutex_;
  absl::flat_hash_map<int, Socket> sockets_ ABSL_GUARDED_BY(mutex_);  // By descriptor.
};

}  // namespace tensorwire::rpc
