#include "server/rpc/network/listener.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "core/status.h"
#include "core/thread_pool.h"
#include "server/log.h"

namespace tensorwire::rpc {
namespace {

using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

absl::StatusOr<std::size_t> ConnectionLimit(std::size_t wanted) {
  constexpr std::size_t kDefault = 16'384;
  // For the GPU's driver, the metrics port, and the files of tokens and certificates.
  constexpr std::size_t kOtherDescriptors = 256;
  const std::size_t descriptors = DescriptorLimit();
  const std::size_t possible = descriptors - std::min(kOtherDescriptors, descriptors / 2);
  if (wanted == 0) return std::min(kDefault, possible);
  if (wanted <= possible) return wanted;
  return absl::FailedPreconditionError(absl::StrFormat(
      "--max-connections is %d, but the limit of %d open files (ulimit -n) allows only %d", wanted,
      descriptors, possible));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(Address address, Options options,
                                                         Activity& activity) {
  TW_ASSIGN_OR_RETURN(options.max_connections, ConnectionLimit(options.max_connections));
  TW_ASSIGN_OR_RETURN(std::vector<Descriptor> sockets, ListenOn(address));
  std::unique_ptr<Listener> listener(
      new Listener(std::move(address), options, activity, std::move(sockets)));
  if (!listener->wake_) return absl::ErrnoToStatus(errno, "eventfd");
  return listener;
}

Listener::Listener(Address address, Options options, Activity& activity,
                   std::vector<Descriptor> sockets)
    : address_(std::move(address)),
      options_(options),
      activity_(activity),
      sockets_(std::move(sockets)),
      wake_(eventfd(0, EFD_CLOEXEC)) {}

void Listener::Start(Receiver receiver) {
  thread_ = std::jthread(
      [this, receiver = std::move(receiver)](const std::stop_token& stop) { Run(stop, receiver); });
}

void Listener::Close() {
  thread_ = {};
  if (!sockets_.empty() && !address_.unix_path.empty()) unlink(address_.unix_path.c_str());
  sockets_.clear();
}

bool Listener::IsFailingToAccept() const { return failing_since_.load() < Clock::now() - 1s; }

void Listener::Run(const std::stop_token& stop, const Receiver& receiver) {
  NameThisThread("tw-accept");
  const std::stop_callback on_stop(stop, [this] { eventfd_write(wake_.get(), 1); });
  std::vector<pollfd> watched = {{wake_.get(), POLLIN}};
  for (const Descriptor& socket : sockets_) watched.push_back({socket.get(), POLLIN});
  while (true) {
    poll(watched.data(), watched.size(), -1);
    if (stop.stop_requested()) return;
    for (const pollfd& socket : watched) {
      if (socket.revents != 0 && socket.fd != wake_.get()) Accept(socket.fd, receiver);
    }
  }
}

void Listener::Accept(int listening, const Receiver& receiver) {
  Descriptor accepted(accept4(listening, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!accepted) {
    if (errno == EAGAIN || errno == ECONNABORTED || errno == EINTR) return;
    Warn(absl::StrFormat("cannot accept a connection: %s", std::strerror(errno)));
    failing_since_ = std::min(failing_since_.load(), Clock::now());
    std::this_thread::sleep_for(50ms);  // The socket stays ready, so this loop would spin.
    return;
  }
  failing_since_ = Clock::time_point::max();
  if (!HasRoom()) {
    ++activity_.refused_connections;
    Warn(absl::StrFormat("refusing connections: %d are open, which is --max-connections",
                         options_.max_connections));
    return;
  }
  if (address_.unix_path.empty()) {
    constexpr int kOn = 1;
    const auto millis = static_cast<unsigned>(options_.ack_timeout.count());
    setsockopt(accepted.get(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof(kOn));
    setsockopt(accepted.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &millis, sizeof(millis));
  }
  connections_.Add(accepted.get());
  receiver(listening, std::move(accepted));
}

// Under a flood, counting takes at most a tenth of this thread's time.
bool Listener::HasRoom() {
  if (connections_.size() < options_.max_connections) return true;
  const Clock::time_point start = Clock::now();
  if (start < next_prune_) return false;
  connections_.Prune();
  next_prune_ = start + std::min<Clock::duration>(10 * (Clock::now() - start), 200ms);
  return connections_.size() < options_.max_connections;
}

void Listener::Warn(const std::string& message) {
  if (Clock::now() < next_warning_) return;
  next_warning_ = Clock::now() + 10s;
  server::Log(server::LogLevel::kWarning, message);
}

}  // namespace tensorwire::rpc
