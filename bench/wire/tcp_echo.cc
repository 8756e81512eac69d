#include <memory>
#include <thread>

#include "bench/wire/echo.h"
#include "bench/wire/socket.h"
#include "core/memory.h"

namespace tensorwire::bench {

void ServeTcp() {
  const Socket listener = Socket::Listen();
  while (true) {
    std::thread([client = listener.Accept()] {
      std::vector<std::byte> buffer(1_MiB);
      for (std::span<std::byte> bytes; !(bytes = client.ReadSome(buffer)).empty();) {
        client.WriteAll(bytes);
      }
    }).detach();
  }
}

Latencies CallTcp(const EchoLoad& load) {
  const bool striped = load.bytes > 64_KiB;
  const auto call = [&](const std::vector<Socket>& sockets, std::span<const std::byte> in,
                        std::span<std::byte> out) {
    const auto check = [](bool done) {
      Must(done ? absl::OkStatus() : absl::DataLossError("cut off"));
    };
    if (!striped) return check(sockets[0].WriteAll(in) && sockets[0].ReadAll(out));
    const std::size_t share = in.size() / sockets.size();
    std::vector<std::jthread> threads;
    for (std::size_t i = 0; i < sockets.size(); ++i) {
      threads.emplace_back([&, i] { check(sockets[i].WriteAll(in.subspan(i * share, share))); });
      threads.emplace_back([&, i] { check(sockets[i].ReadAll(out.subspan(i * share, share))); });
    }
  };

  Latencies latencies(load.callers);
  std::vector<std::jthread> callers;
  for (std::vector<double>& own : latencies) {
    callers.emplace_back([&] {
      std::vector<Socket> sockets;
      while (std::ssize(sockets) < (striped ? load.connections : 1)) {
        sockets.push_back(Socket::Connect(load.port));
      }
      EchoBuffers buffers(load.bytes);
      while (load.MoreWanted(own.size())) {
        own.push_back(SecondsOf([&] { call(sockets, buffers.in.bytes(), buffers.out.bytes()); }));
      }
      buffers.CheckEchoed();
    });
  }
  callers.clear();
  return latencies;
}

}  // namespace tensorwire::bench
