// Echo services that do no work, and so show what the wire alone allows.

#pragma once

#include <chrono>
#include <cstddef>
#include <vector>

#include <tensorwire/tensor.h>

namespace tensorwire::bench {

// Callers that each repeat one call until the time is up.
struct EchoLoad {
  bool MoreWanted(std::size_t calls_made) const {
    return calls_made < 3 || std::chrono::steady_clock::now() < end;
  }

  int port;
  std::size_t bytes;
  int callers;
  int connections;  // That one large call is spread over, or that all callers share.
  std::chrono::steady_clock::time_point end;
  bool is_echo;  // False for a service that answers with other bytes.
};

// One caller's memory, allocated as the client library's is.
struct EchoBuffers {
  explicit EchoBuffers(std::size_t bytes);

  // Ends the program unless `out` has become a copy of `in`.
  void CheckEchoed() const;

  Tensor in;
  Tensor out;
};

// For each caller, how many seconds each of its calls took.
using Latencies = std::vector<std::vector<double>>;

[[noreturn]] void ServeTcp();
Latencies CallTcp(const EchoLoad& load);

// Raw messages over completion queues, with one copy on arrival at each end.
[[noreturn]] void ServeGrpc();
Latencies CallGrpcUnary(const EchoLoad& load);
Latencies CallGrpcStream(const EchoLoad& load);

}  // namespace tensorwire::bench
