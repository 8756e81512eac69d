#include "server/rpc/network/connections.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>

namespace tensorwire::rpc {
namespace {

// 0 if it is closed.
ino_t InodeOf(int socket) {
  struct stat status{};
  return fstat(socket, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

// A Unix socket has none. Its bytes stay in its queue until the peer reads them.
std::optional<tcp_info> TcpInfoOf(int socket) {
  tcp_info info{};
  socklen_t size = sizeof(info);
  if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return std::nullopt;
  return info;
}

std::uint64_t QueuedBytes(int socket) {
  int bytes = 0;
  return ioctl(socket, SIOCOUTQ, &bytes) == 0 ? bytes : 0;
}

}  // namespace

void Connections::Add(int socket) {
  const ino_t inode = InodeOf(socket);
  const MutexLock lock(mutex_);
  sockets_[socket] = {inode};
}

std::size_t Connections::size() const {
  const MutexLock lock(mutex_);
  return sockets_.size();
}

void Connections::Prune() {
  const MutexLock lock(mutex_);
  absl::erase_if(sockets_,
                 [](const auto& entry) { return InodeOf(entry.first) != entry.second.inode; });
}

void Connections::MarkDelivered() {
  const MutexLock lock(mutex_);
  for (auto& [descriptor, socket] : sockets_) {
    if (const auto tcp = TcpInfoOf(descriptor)) socket.delivered = tcp->tcpi_bytes_acked;
  }
}

bool Connections::AreQuiet(std::chrono::milliseconds silence, std::uint64_t bytes) {
  Prune();
  const MutexLock lock(mutex_);
  return std::ranges::all_of(sockets_, [&](const auto& entry) {
    const auto& [descriptor, socket] = entry;
    const std::uint64_t queued = QueuedBytes(descriptor);  // First, so that no byte is missed.
    const std::optional<tcp_info> tcp = TcpInfoOf(descriptor);
    if (!tcp) return queued < bytes;
    return tcp->tcpi_last_data_recv >= silence.count() &&
           queued + tcp->tcpi_bytes_acked < socket.delivered + bytes;
  });
}

}  // namespace tensorwire::rpc
