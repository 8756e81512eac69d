#include "server/rpc/network/drain.h"

#include <algorithm>
#include <future>
#include <thread>

#include <absl/strings/str_format.h>
#include <grpc/grpc.h>

#include "server/log.h"

namespace tensorwire::rpc {
namespace {

using Clock = std::chrono::steady_clock;

}  // namespace

// A response has left its call once the kernel has it. Closing the socket then would be too early:
// the client's next frame would be answered with a reset, and what it had not yet read would be
// lost.
//
// gRPC's Shutdown sends a ping, and closes a connection when that is answered. With no call in
// flight, the ping comes after every response, so its answer proves that all of them were read. A
// frozen peer never answers, so the wait for it ends once its responses have had time to arrive.
void Drain(grpc::Server& server, Listener& listener, ServerState& state,
           std::chrono::milliseconds grace) {
  constexpr std::chrono::milliseconds kPollPeriod{5};
  constexpr std::chrono::seconds kTimeToAnswer{1};
  const Clock::time_point deadline = Clock::now() + grace;
  Connections& connections = listener.connections();
  listener.Close();
  state.draining.request_stop();

  const auto in_flight = [&] {
    return state.activity.calls.open() + state.activity.streams.open();
  };
  std::int64_t left = in_flight();
  for (; left > 0 && Clock::now() < deadline; left = in_flight())
    std::this_thread::sleep_for(kPollPeriod);
  if (left > 0) {
    server::Log(server::LogLevel::kWarning,
                absl::StrFormat("calls that outlasted --shutdown-grace: %d", left));
  }

  state.closing.request_stop();
  const std::future<void> closed = std::async(std::launch::async, [&] {
    server.Shutdown(
        std::chrono::system_clock::now() +
        std::chrono::duration_cast<std::chrono::system_clock::duration>(deadline - Clock::now()));
  });
  if (closed.wait_for(kTimeToAnswer) == std::future_status::timeout) {
    const auto are_quiet = [&] {
      connections.Prune();
      return std::ranges::all_of(connections.PeerPorts(), [&](std::uint16_t port) {
        return state.transit.ArrivalAt(port) + kTimeToAnswer <= Clock::now();
      });
    };
    while (!are_quiet() && Clock::now() < deadline) std::this_thread::sleep_for(10 * kPollPeriod);
    if (const std::size_t silent = connections.size(); silent > 0) {
      server::Log(server::LogLevel::kInfo,
                  absl::StrFormat("closing connections whose peers do not answer: %d", silent));
    }
    grpc_server_cancel_all_calls(server.c_server());
  }
  closed.wait();
  state.calls.Wait();
}

}  // namespace tensorwire::rpc
