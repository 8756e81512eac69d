#include "server/rpc/network/connections.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

namespace tensorwire::rpc {
namespace {

// 0 if it is closed.
ino_t InodeOf(int socket) {
  struct stat status{};
  return fstat(socket, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

// The port is in the same place for IPv4 and IPv6.
std::uint16_t PeerPortOf(int socket) {
  sockaddr_in6 peer{};
  socklen_t size = sizeof(peer);
  const bool has_port = getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size) == 0 &&
                        peer.sin6_family != AF_UNIX;
  return has_port ? ntohs(peer.sin6_port) : 0;
}

}  // namespace

void Connections::Add(int socket) {
  const ino_t inode = InodeOf(socket);
  const MutexLock lock(mutex_);
  inodes_[socket] = inode;
}

std::size_t Connections::size() const {
  const MutexLock lock(mutex_);
  return inodes_.size();
}

void Connections::Prune() {
  const MutexLock lock(mutex_);
  absl::erase_if(inodes_, [](const auto& entry) { return InodeOf(entry.first) != entry.second; });
}

std::vector<std::uint16_t> Connections::PeerPorts() const {
  const MutexLock lock(mutex_);
  std::vector<std::uint16_t> ports;
  ports.reserve(inodes_.size());
  for (const auto& [socket, inode] : inodes_) ports.push_back(PeerPortOf(socket));
  return ports;
}

}  // namespace tensorwire::rpc
