// abs on very large tensors through the client library: whether every element is right, how the
// time grows with the size, and how much the server's memory grows. Needs 17 GiB of memory.

#include <cmath>
#include <string>

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/strings/str_format.h>
#include <tensorwire/client.h>

#include "bench/support.h"
#include "core/memory.h"
#include "core/thread_pool.h"
#include "tests/support/process.h"

ABSL_FLAG(std::string, backend, "cuda", "cuda or cpu");

namespace tensorwire::bench {
namespace {

double MemoryOf(pid_t pid, const char* field) {
  return static_cast<double>(ProcessMemory(pid, field)) / 1_MiB;
}

// Its period is prime, so a chunk in the wrong place shows.
int Pattern(std::int64_t index) { return static_cast<int>(index % 251) - 125; }

// Gives whether every element is right.
template <class T>
bool Measure(const Client& client, std::int64_t count, pid_t server, double idle_mib) {
  Tensor x = Must(Tensor::Allocate(kDTypeOf<T>, {count}));
  Tensor out = Must(Tensor::Allocate(kDTypeOf<T>, {count}));
  const std::span<T> inputs = x.values<T>();
  const std::span<T> outputs = out.values<T>();
  const auto for_each_index = [count](auto visit) {
    constexpr std::int64_t kShare = 1 << 22;
    ThreadPool("check", UsableCores() - 1)
        .ParallelFor(DivideUp(count, kShare), [&](std::int64_t s) {
          for (std::int64_t i = s * kShare; i < std::min(count, (s + 1) * kShare); ++i) visit(i);
        });
  };
  for_each_index([&](std::int64_t i) {
    inputs[i] = static_cast<T>(Pattern(i));
    outputs[i] = -1;
  });

  Must(client.AbsInto(inputs.first(1 << 24), outputs.first(1 << 24)));  // Connects and compiles.
  std::ranges::fill(outputs.first(1 << 24), -1);
  const double seconds = SecondsOf([&] { Must(client.AbsInto(x, &out)); });
  std::atomic<std::int64_t> wrong = 0;
  for_each_index([&](std::int64_t i) {
    if (outputs[i] != static_cast<T>(std::abs(Pattern(i)))) ++wrong;
  });
  absl::PrintF("| %d %s (%s) | %.3f | %.2f | %d | %.0f MiB |\n", count, NameOf(x.dtype()),
               FormatBytes(x.bytes().size()), seconds,
               static_cast<double>(x.bytes().size()) / seconds / 1e9, wrong.load(),
               MemoryOf(server, "VmHWM") - idle_mib);
  return wrong == 0;
}

bool Main() {
  const testing::ServerProcess server({"--backend", absl::GetFlag(FLAGS_backend)});
  const Client client(server.address());
  const double idle = MemoryOf(server.pid(), "VmRSS");
  absl::PrintF("The server starts with %.0f MiB resident.\n\n", idle);
  absl::PrintF(
      "| Elements | Seconds | GB/s | Wrong | Server's peak growth |\n|---|---|---|---|---|\n");
  constexpr std::int64_t k2To31 = std::int64_t{1} << 31;
  return Measure<float>(client, k2To31 / 10, server.pid(), idle) &&
         Measure<float>(client, k2To31, server.pid(), idle) &&
         Measure<std::int8_t>(client, k2To31 + 17, server.pid(), idle);
}

}  // namespace
}  // namespace tensorwire::bench

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  return tensorwire::bench::Main() ? EXIT_SUCCESS : EXIT_FAILURE;
}
