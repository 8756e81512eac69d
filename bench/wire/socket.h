// Blocking TCP on loopback, for the baselines and the delayed link.

#pragma once

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <iostream>
#include <span>
#include <utility>

#include "bench/support.h"

namespace tensorwire::bench {

class Socket {
 public:
  // Takes a free port, and prints it as tensorwire-server does.
  static Socket Listen() {
    Socket listener(socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_in address = Loopback(0);
    socklen_t size = sizeof(address);
    Check(bind(listener.fd_, reinterpret_cast<sockaddr*>(&address), size), "bind");
    Check(listen(listener.fd_, SOMAXCONN), "listen");
    Check(getsockname(listener.fd_, reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
    std::cerr << "listening on 127.0.0.1:" << ntohs(address.sin_port) << "\n";
    return listener;
  }

  static Socket Connect(int port) {
    Socket connection(socket(AF_INET, SOCK_STREAM, 0));
    sockaddr_in address = Loopback(port);
    Check(connect(connection.fd_, reinterpret_cast<sockaddr*>(&address), sizeof(address)),
          "connect");
    return connection;
  }

  Socket(Socket&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~Socket() {
    if (fd_ >= 0) close(fd_);
  }

  Socket Accept() const { return Socket(accept(fd_, nullptr, nullptr)); }

  // What has arrived, which is empty at the end.
  std::span<std::byte> ReadSome(std::span<std::byte> into) const {
    return into.first(std::max<ssize_t>(recv(fd_, into.data(), into.size(), 0), 0));
  }

  bool ReadAll(std::span<std::byte> into) const {
    return recv(fd_, into.data(), into.size(), MSG_WAITALL) == std::ssize(into);
  }

  bool WriteAll(std::span<const std::byte> bytes) const {
    return send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
  }

  void EndWriting() const { shutdown(fd_, SHUT_WR); }

 private:
  explicit Socket(int fd) : fd_(fd) {
    Check(fd, "socket");
    const int on = 1;
    Check(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), "setsockopt");
  }

  static sockaddr_in Loopback(int port) {
    return {.sin_family = AF_INET,
            .sin_port = htons(static_cast<std::uint16_t>(port)),
            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  }

  static void Check(int result, const char* call) {
    if (result < 0) Must(absl::ErrnoToStatus(errno, call));
  }

  int fd_;
};

}  // namespace tensorwire::bench
