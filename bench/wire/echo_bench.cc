// Serves an echo, or loads one and prints the same figures as tensorwire-load does.

#include <algorithm>
#include <numeric>
#include <string>

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/strings/str_format.h>

#include "bench/support.h"
#include "bench/wire/echo.h"
#include "core/host.h"
#include "core/memory.h"
#include "core/wire/runtime.h"

ABSL_FLAG(std::string, protocol, "unary", "tcp, or gRPC's unary or stream");
ABSL_FLAG(int, port, 0, "The loopback port to call. Without it, this is the server");
ABSL_FLAG(std::string, bytes, "4KiB", "Of one call, each way");
ABSL_FLAG(int, callers, 1, "Calls in flight");
ABSL_FLAG(int, connections, 8, "That a large call is spread over, or that callers share");
ABSL_FLAG(double, seconds, 2, "How long to call for");
ABSL_FLAG(bool, is_echo, true, "Whether to check that the answer is the request");

namespace tensorwire::bench {

EchoBuffers::EchoBuffers(std::size_t bytes)
    : in(Must(Tensor::Allocate(DType::kFloat32, {static_cast<std::int64_t>(bytes / 4)}))),
      out(Must(Tensor::Allocate(DType::kFloat32, in.shape()))) {
  int i = 0;
  for (float& value : in.values<float>()) value = static_cast<float>(i++ % 1999 - 999) / 1000;
  std::ranges::fill(out.bytes(), std::byte{0});
}

void EchoBuffers::CheckEchoed() const {
  if (!std::ranges::equal(in.bytes(), out.bytes())) Must(absl::DataLossError("the echo differs"));
}

namespace {

void Main() {
  const std::string protocol = absl::GetFlag(FLAGS_protocol);
  if (absl::GetFlag(FLAGS_port) == 0) (protocol == "tcp" ? ServeTcp : ServeGrpc)();

  const auto milliseconds = static_cast<std::int64_t>(1e3 * absl::GetFlag(FLAGS_seconds));
  const EchoLoad load{absl::GetFlag(FLAGS_port),
                      Must(ParseBytes(absl::GetFlag(FLAGS_bytes))),
                      absl::GetFlag(FLAGS_callers),
                      absl::GetFlag(FLAGS_connections),
                      std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds),
                      absl::GetFlag(FLAGS_is_echo)};
  const auto call = protocol == "tcp"     ? CallTcp
                    : protocol == "unary" ? CallGrpcUnary
                                          : CallGrpcStream;

  // The first fifth of each caller's calls is its warm-up.
  std::vector<double> seconds;
  double rate = 0;
  for (const std::vector<double>& all : call(load)) {
    const std::span counted = std::span(all).subspan(DivideUp<std::size_t>(all.size(), 5));
    seconds.insert(seconds.end(), counted.begin(), counted.end());
    rate += static_cast<double>(counted.size()) / std::reduce(counted.begin(), counted.end());
  }
  absl::PrintF(R"({"requests_per_second": %.1f, "gigabytes_per_second": %.3f, )"
               R"("latency_us": {"p50": %.1f, "p99": %.1f}})"
               "\n",
               rate, rate * static_cast<double>(load.bytes) / 1e9, 1e6 * Median(seconds),
               1e6 * Quantile(seconds, 0.99));
}

}  // namespace
}  // namespace tensorwire::bench

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  tensorwire::TuneProcessForGrpc();
  tensorwire::wire::KeepGrpcRunning();
  tensorwire::bench::Main();
}
