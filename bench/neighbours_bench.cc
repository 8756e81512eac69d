// How long one caller's large call takes beside eight costly calls of another. Prints a line of
// JSON for each kind of costly call.
//
// The costly calls first run with nobody cancelling them, as when their client has frozen, and are
// then given up. The large call is made again and again through both.

#include <algorithm>
#include <chrono>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/strings/str_format.h>
#include <tensorwire/client.h>

#include "bench/support.h"
#include "core/host.h"
#include "tests/support/process.h"

ABSL_FLAG(std::string, backend, "cuda", "cuda or cpu, for the server that this starts");
ABSL_FLAG(std::string, server, "", "The address of a server to use instead");
ABSL_FLAG(double, seconds, 1, "How long each kind of costly call runs");

namespace tensorwire::bench {
namespace {

// Each runs for far longer than it is given. `n` is as long as eight results leave memory for.
constexpr const char* kCostlyPrograms[] = {
    "sum(remainder(arange(2.0**36) * 1e290, 3e-300))",
    "sum(remainder(arange(2.0**40) * 1e290, 3e-300))",
    "i = arange(2.0**36); sum(remainder(where(i % 2.0**27 < 2.0**26, 0.0, 1e290), 3e-300))",
    "sum(sin(arange(2.0**40) * 1e290))",
    "sum(y1(arange(2.0**40)))",
    "sum(lgamma(arange(2.0**40)))",
    "sum(pow(arange(2**40), 2**62 + 1))",
    "sum(abs(pow(complex128(arange(2.0**39)), 0.3)))",
    "sum(normal(2**40, 1))",
    "max(sum(y1(reshape(arange(2.0**39), (2**20, 2**19))), 0))",
    "cumsum(arange(n, dtype=float64))[-1]",
    "cumsum(remainder(arange(n, dtype=float64) * 1e290, 3e-300))[-1]",
};

using Pending = std::future<absl::StatusOr<Result>>;

bool HasEnded(const Pending& call) {
  return call.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void Measure(const std::string& address, const char* program) {
  const Client hog(address);
  const Client other(address);
  const std::int64_t n = hog.GetServerInfo().value().limits.memory_bytes / 8 / 10;
  const Request costly{program, {{"n", n}}};
  // Too large for the executors of small jobs, and for a GPU's brief ones.
  const std::vector<float> x(400'000, 0.5);
  const Request large{"exp2(x)", {{"x", x}}};
  const auto time_large = [&] { return 1e3 * SecondsOf([&] { other.Evaluate(large).value(); }); };
  std::vector<double> alone(9);
  std::ranges::generate(alone, time_large);

  // Compiles their kernels, or most of the time might go by before they start.
  const absl::Status warmed = hog.Evaluate(costly, {.timeout = std::chrono::seconds(1)}).status();
  if (!warmed.ok() && !absl::IsDeadlineExceeded(warmed)) throw absl::BadStatusOrAccess(warmed);

  std::stop_source stop;
  std::vector<Pending> calls(8);
  std::vector<double> beside;
  const auto end = std::chrono::steady_clock::now() +
                   std::chrono::duration<double>(absl::GetFlag(FLAGS_seconds));
  while (std::chrono::steady_clock::now() < end) {
    for (Pending& call : calls) {
      if (call.valid() && HasEnded(call)) call.get().value();
      if (!call.valid()) call = hog.EvaluateAsync(costly, {.stop = stop.get_token()});
    }
    beside.push_back(time_large());
  }
  stop.request_stop();
  const double until_idle = 1e3 * SecondsOf([&] {
                              do {
                                beside.push_back(time_large());
                              } while (other.GetServerInfo().value().usage.busy_executors > 0);
                            });
  absl::PrintF(
      "{\"program\": \"%s\", \"calls\": %d, \"alone_ms\": %.2f, \"median_ms\": %.2f, "
      "\"worst_ms\": %.2f, \"until_idle_ms\": %.2f}\n",
      program, beside.size(), Median(alone), Median(beside), std::ranges::max(beside), until_idle);
  std::fflush(stdout);
}

}  // namespace
}  // namespace tensorwire::bench

int main(int argc, char** argv) try {
  absl::ParseCommandLine(argc, argv);
  tensorwire::TuneProcessForGrpc();
  std::string address = absl::GetFlag(FLAGS_server);
  std::optional<tensorwire::testing::ServerProcess> server;
  if (address.empty()) {
    address = server.emplace(std::vector{"--backend=" + absl::GetFlag(FLAGS_backend)}).address();
  }
  for (const char* program : tensorwire::bench::kCostlyPrograms) {
    tensorwire::bench::Measure(address, program);
  }
} catch (const absl::BadStatusOrAccess& failure) {
  tensorwire::bench::Must(failure.status());
}
