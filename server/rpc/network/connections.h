#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <vector>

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

  // The port of each one's peer, or 0 for a Unix socket.
  std::vector<std::uint16_t> PeerPorts() const;

 private:
  mutable Mutex mutex_;
  absl::flat_hash_map<int, ino_t> inodes_ ABSL_GUARDED_BY(mutex_);  // By descriptor.
};

}  // namespace tensorwire::rpc
