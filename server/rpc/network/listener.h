#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include <absl/status/statusor.h>

#include "core/address.h"
#include "core/sockets.h"
#include "server/rpc/network/connections.h"
#include "server/rpc/report.h"

namespace tensorwire::rpc {

// Accepts connections for gRPC, up to a limit. gRPC's own listener has no limit, and in
// release 1.51 it stops for good the first time that descriptors run out.
class Listener {
 public:
  struct Options {
    std::size_t max_connections = 0;  // 0 is what the descriptor limit allows, up to 16,384.
    // After this long, a peer that acknowledges nothing is dropped.
    std::chrono::milliseconds ack_timeout;
  };

  // Takes over an accepted socket.
  using Receiver = std::function<void(int listening, Descriptor accepted)>;

  // `activity` outlives the listener.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(Address address, Options options,
                                                        Activity& activity);
  ~Listener() { Close(); }

  // Accepts on a thread of its own, until Close.
  void Start(Receiver receiver);
  void Close();

  // With the port that was taken.
  const Address& address() const { return address_; }
  std::size_t max_connections() const { return options_.max_connections; }
  Connections& connections() { return connections_; }

  // True if every attempt to accept has failed for a second or more.
  bool IsFailingToAccept() const;

 private:
  using Clock = std::chrono::steady_clock;

  Listener(Address address, Options options, Activity& activity, std::vector<Descriptor> sockets);

  void Run(const std::stop_token& stop, const Receiver& receiver);
  void Accept(int listening, const Receiver& receiver);
  bool HasRoom();
  void Warn(const std::string& message);

  const Address address_;
  const Options options_;
  Activity& activity_;
  std::vector<Descriptor> sockets_;
  const Descriptor wake_;
  Connections connections_;
  std::atomic<Clock::time_point> failing_since_ = Clock::time_point::max();
  Clock::time_point next_prune_ = {};
  Clock::time_point next_warning_ = {};
  std::jthread thread_;
};

}  // namespace tensorwire::rpc
