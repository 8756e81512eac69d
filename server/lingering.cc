#include "server/lingering.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <thread>
#include <vector>

#include <absl/strings/str_format.h>

#include "core/memory.h"
#include "core/thread_pool.h"
#include "server/log.h"

namespace tensorwire::server {
namespace {

// Our own descriptors of the connections that gRPC is done with.
class LingeringSockets {
 public:
  // Never destroyed, since a library may call `shutdown` while the process exits.
  static LingeringSockets& Get() {
    static auto* const sockets = new LingeringSockets;
    return *sockets;
  }

  void Begin() {
    const std::lock_guard lock(mutex_);
    adopting_ = true;
  }

  // False outside Begin and End, for a socket with no peer, or if descriptors have run out.
  bool Adopt(int socket) {
    const std::lock_guard lock(mutex_);
    sockaddr peer{};
    socklen_t size = sizeof(peer);
    if (!adopting_ || getpeername(socket, &peer, &size) != 0) return false;
    const int copy = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0) sockets_.push_back(copy);
    return copy >= 0;
  }

  // Reads once from each, and closes those whose peer has hung up. Gives whether any is left.
  bool DiscardInput(std::vector<char>& scratch) {
    const std::lock_guard lock(mutex_);
    std::erase_if(sockets_, [&](int socket) {
      const ssize_t count = recv(socket, scratch.data(), scratch.size(), MSG_DONTWAIT);
      const bool ended = count == 0 || (count < 0 && errno != EAGAIN);
      if (ended) close(socket);
      return ended;
    });
    return !sockets_.empty();
  }

  void End() {
    const std::lock_guard lock(mutex_);
    adopting_ = false;
    if (!sockets_.empty()) {
      Log(LogLevel::kWarning,
          absl::StrFormat("connections whose clients had not hung up: %d", sockets_.size()));
    }
    for (const int socket : sockets_) close(socket);
    sockets_.clear();
  }

 private:
  std::mutex mutex_;
  bool adopting_ = false;
  std::vector<int> sockets_;
};

}  // namespace

void CloseGently(absl::FunctionRef<void()> stop, std::chrono::milliseconds patience) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + patience;
  LingeringSockets& sockets = LingeringSockets::Get();
  sockets.Begin();
  // Reading starts at once: a client that is stuck in a write could not fail over.
  const std::jthread reader([&](const std::stop_token& stopped) {
    NameThisThread("tw-linger");
    std::vector<char> scratch(1_MiB);
    while (true) {
      const bool more_may_come = !stopped.stop_requested();
      const bool any_open = sockets.DiscardInput(scratch);
      if (!more_may_come && (!any_open || Clock::now() >= deadline)) break;
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    sockets.End();
  });
  stop();
}

}  // namespace tensorwire::server

// The dynamic linker gives gRPC this in place of the C library's.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int shutdown(int fd, int how) noexcept {
  const bool lingers = how == SHUT_RDWR && tensorwire::server::LingeringSockets::Get().Adopt(fd);
  return static_cast<int>(syscall(SYS_shutdown, fd, lingers ? SHUT_WR : how));
}
