#include "core/sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <string>

#include "core/status.h"

namespace tensorwire {
namespace {

constexpr int kSocketType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

union SocketAddress {
  socklen_t size() const {
    return any.sa_family == AF_INET    ? sizeof(v4)
           : any.sa_family == AF_INET6 ? sizeof(v6)
                                       : sizeof(path);
  }
  in_port_t& port() { return any.sa_family == AF_INET ? v4.sin_port : v6.sin6_port; }

  sockaddr_un path = {};
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

// Gives 0 or the error's number.
int Bind(const SocketAddress& where, std::vector<Descriptor>& sockets) {
  constexpr int kOn = 1;
  constexpr int kOff = 0;
  Descriptor bound(socket(where.any.sa_family, kSocketType, 0));
  if (!bound) return errno;
  setsockopt(bound.get(), SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof(kOn));
  if (where.any.sa_family == AF_INET6)
    setsockopt(bound.get(), IPPROTO_IPV6, IPV6_V6ONLY, &kOff, sizeof(kOff));
  if (bind(bound.get(), &where.any, where.size()) != 0 || listen(bound.get(), SOMAXCONN) != 0)
    return errno;
  sockets.push_back(std::move(bound));
  return 0;
}

int BindUnix(const std::string& path, std::vector<Descriptor>& sockets) {
  SocketAddress where;
  where.path.sun_family = AF_UNIX;
  path.copy(where.path.sun_path, sizeof(where.path.sun_path) - 1);
  const Descriptor probe(socket(AF_UNIX, kSocketType, 0));
  std::error_code ignored;
  if (connect(probe.get(), &where.any, where.size()) != 0 && errno == ECONNREFUSED &&
      std::filesystem::is_socket(path, ignored)) {
    unlink(path.c_str());
  }
  return Bind(where, sockets);
}

bool IsWildcard(const Address& address) {
  return address.host == "0.0.0.0" || address.host == "[::]";
}

// Empty if the name is unknown.
std::vector<SocketAddress> AddressesOf(const Address& address) {
  std::vector<std::string> hosts = {address.host};
  if (address.host.starts_with('[')) hosts = {address.host.substr(1, address.host.size() - 2)};
  if (address.IsLocalhost()) hosts = {"127.0.0.1", "::1"};
  if (IsWildcard(address)) hosts = {"::", "0.0.0.0"};
  std::vector<SocketAddress> all;
  for (const std::string& host : hosts) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) continue;
    for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
      const auto is_same = [&](const SocketAddress& other) {
        return std::memcmp(&other.any, entry->ai_addr, entry->ai_addrlen) == 0;
      };
      if (std::ranges::none_of(all, is_same))
        std::memcpy(static_cast<void*>(&all.emplace_back()), entry->ai_addr, entry->ai_addrlen);
    }
    freeaddrinfo(found);
  }
  return all;
}

int BindTcp(Address& address, std::vector<Descriptor>& sockets) {
  for (SocketAddress where : AddressesOf(address)) {
    where.port() = htons(address.port);
    const int error = Bind(where, sockets);
    if (error == EADDRNOTAVAIL || error == EAFNOSUPPORT) continue;  // A machine may lack IPv6.
    if (error != 0) return error;
    socklen_t size = where.size();
    if (getsockname(sockets.back().get(), &where.any, &size) != 0) return errno;
    address.port = ntohs(where.port());
    if (IsWildcard(address)) break;  // IPv6's takes IPv4 too.
  }
  return sockets.empty() ? EADDRNOTAVAIL : 0;
}

}  // namespace

absl::StatusOr<std::vector<Descriptor>> ListenOn(Address& address) {
  // A port that is free at one address of a name may be taken at another.
  constexpr int kMostTries = 16;
  const bool takes_any_port = address.unix_path.empty() && address.port == 0;
  for (int tries = 1;; ++tries) {
    Address bound = address;
    std::vector<Descriptor> sockets;
    const int error =
        bound.unix_path.empty() ? BindTcp(bound, sockets) : BindUnix(bound.unix_path, sockets);
    if (error == 0) {
      address = bound;
      return sockets;
    }
    if (error == EADDRINUSE && takes_any_port && tries < kMostTries) continue;
    return absl::FailedPreconditionError(
        absl::StrFormat("cannot listen on %s: %s", address.ToString(),
                        error == EADDRINUSE      ? "it is in use"
                        : error == EADDRNOTAVAIL ? "it is not an address of this machine"
                                                 : std::strerror(error)));
  }
}

std::size_t DescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

void RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace tensorwire
