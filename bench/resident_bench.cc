// Jobs on resident tensors, timed at the client, each against a server that it starts. Prints a
// line of JSON for each figure; parts/resident.py races PyTorch.

#include <array>
#include <deque>
#include <random>
#include <string>
#include <vector>

#include <absl/flags/flag.h>
#include <absl/flags/parse.h>
#include <absl/strings/str_format.h>
#include <tensorwire/client.h>

#include "bench/support.h"
#include "core/host.h"
#include "tests/support/process.h"

ABSL_FLAG(std::string, backend, "cuda", "cuda or cpu");
ABSL_FLAG(int, shrink, 0, "Makes each tensor 4^N times smaller, for N up to 5");
ABSL_FLAG(int, repeats, 200, "Of each timed call");

namespace tensorwire::bench {
namespace {

// Unlike Must, these stop the server on the way out.
void OrThrow(const absl::Status& status) {
  if (!status.ok()) throw absl::BadStatusOrAccess(status);
}

template <class T>
T OrThrow(absl::StatusOr<T> result) {
  return std::move(result).value();
}

std::int64_t Shrunk(int log2_count) {
  return std::int64_t{1} << (log2_count - 2 * absl::GetFlag(FLAGS_shrink));
}

struct FreshServer {
  explicit FreshServer(std::vector<std::string> flags = {})
      : process(WithDefaults(std::move(flags))) {
    OrThrow(client.CheckHealth());
  }

  static std::vector<std::string> WithDefaults(std::vector<std::string> flags) {
    flags.push_back("--backend=" + absl::GetFlag(FLAGS_backend));
    flags.emplace_back("--metrics-listen=127.0.0.1:0");
    return flags;
  }

  // Uniform values, which repeat. Making them takes no kernel, so the server stays fresh.
  template <class T>
  RemoteTensor Put(std::int64_t count, T low, T high) {
    std::vector<T> tile(std::min<std::int64_t>(count, 1 << 20));
    for (T& value : tile) value = std::uniform_real_distribution(low, high)(random);
    const TensorView repeated(tile.data(), {count / std::ssize(tile), std::ssize(tile)}, {0, 1});
    return OrThrow(client.Put(repeated)).Reshape({count});
  }

  testing::ServerProcess process;
  Client client{process.address()};
  std::mt19937 random{1};
};

double Milliseconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

// The fields of one job's line: its first answer, and then the medians.
std::string TimeCalls(const Client& client, const Request& request, int repeats) {
  std::vector<double> at_client;
  std::vector<double> in_kernels;
  const double first = 1e3 * SecondsOf([&] { OrThrow(client.Evaluate(request)); });
  for (int i = 0; i < repeats; ++i) {
    ServerTimes times;
    at_client.push_back(1e3 * SecondsOf([&] { times = OrThrow(client.Evaluate(request)).times; }));
    in_kernels.push_back(Milliseconds(times.kernel));
  }
  return absl::StrFormat(R"("first_ms": %g, "client_ms": %g, "kernel_ms": %g)", first,
                         Median(at_client), Median(in_kernels));
}

std::string TimeCalls(const Client& client, const Request& request) {
  return TimeCalls(client, request, absl::GetFlag(FLAGS_repeats));
}

// The time for each call when many are in flight, so that the wire's share is hidden.
double PipelinedMilliseconds(const Client& client, const Request& request) {
  constexpr std::size_t kInFlight = 16;
  const int repeats = absl::GetFlag(FLAGS_repeats);
  std::deque<std::future<absl::StatusOr<Result>>> pending;
  const double seconds = SecondsOf([&] {
    for (int sent = 0; sent < repeats || !pending.empty(); pending.pop_front()) {
      for (; sent < repeats && pending.size() < kInFlight; ++sent)
        pending.push_back(client.EvaluateAsync(request));
      OrThrow(pending.front().get());
    }
  });
  return 1e3 * seconds / repeats;
}

template <class T>
Request RiceRequest(FreshServer& server) {
  return {"sum(log(m/s2) - (m-a)**2/(2*s2) + log(i0e(m*a/s2)))",
          {{"m", server.Put<T>(Shrunk(26), 0.5, 8)}, {"a", 4.0}, {"s2", 1.5}}};
}

template <class T>
void Rice() {
  FreshServer server;
  const Request request = RiceRequest<T>(server);
  const RemoteTensor& m = *request.inputs[0].value.remote();
  absl::PrintF("{\"job\": \"rice\", \"dtype\": \"%s\", \"count\": %d, %s}\n", NameOf(m.dtype()),
               m.size(), TimeCalls(server.client, request));
}

// The first server fills the kernel cache, and each later one finds it as the last one left it.
void RiceAfterRestarts() {
  const testing::TempDirectory cache;
  for (int restarts = 0; restarts <= 3; ++restarts) {
    FreshServer server({"--kernel-cache=" + cache.path().string()});
    const Request request = RiceRequest<float>(server);
    const double seconds = SecondsOf([&] { OrThrow(server.client.Evaluate(request)); });
    if (restarts > 0) absl::PrintF("{\"job\": \"restart\", \"first_ms\": %g}\n", 1e3 * seconds);
  }
}

void Chain() {
  FreshServer server;
  const std::int64_t count = Shrunk(27);
  Request request{"logaddexp2(exp2(erfinv(x)), i0e(abs(y)))",
                  {{"x", server.Put(count, -1.0F, 1.0F)}, {"y", server.Put(count, -20.0F, 20.0F)}},
                  {Keep()}};
  const auto report = [&](const char* result) {
    absl::PrintF("{\"job\": \"chain\", \"result\": \"%s\", \"count\": %d, %s}\n", result, count,
                 TimeCalls(server.client, request));
  };
  report("kept");
  request.destinations = {OrThrow(server.client.Allocate(DType::kFloat32, {count}))};
  report("written");
}

void Sums(FreshServer& server) {
  const Client& client = server.client;
  const std::int64_t count = Shrunk(28);
  const RemoteTensor x = server.Put(count, 0.0F, 1.0F);
  const auto report = [&](const char* job, const char* over, const Request& request) {
    const std::string times = TimeCalls(client, request);
    absl::PrintF("{\"job\": \"%s\", \"over\": \"%s\", \"shape\": %s, \"pipelined_ms\": %g, %s}\n",
                 job, over, ToString(request.inputs[0].value.remote()->shape()),
                 PipelinedMilliseconds(client, request), times);
  };
  report("copy", "", {"x", {{"x", x}}, {OrThrow(client.Allocate(x.dtype(), x.shape()))}});
  report("sum", "everything", {"sum(x)", {{"x", x}}});
  const std::int64_t side = std::int64_t{16'384} >> absl::GetFlag(FLAGS_shrink);
  for (const std::int64_t rows : {side, count / 64, std::int64_t{64}}) {
    const RemoteTensor matrix = x.Reshape({rows, -1});
    for (const int axis : {1, 0}) {
      report("sum", axis == 1 ? "each row" : "each column",
             {absl::StrFormat("sum(x, axis=%d)", axis), {{"x", matrix}}, {Keep()}});
    }
  }
}

void Transfers(const Client& client) {
  Tensor local = OrThrow(Tensor::Allocate(DType::kFloat32, {Shrunk(28)}));
  std::ranges::fill(local.values<float>(), 0.5F);
  const double gigabytes = 1e-9 * static_cast<double>(local.bytes().size());
  std::vector<double> up;
  std::vector<double> down;
  for (int i = 0; i < 7; ++i) {
    std::optional<RemoteTensor> remote;
    up.push_back(gigabytes / SecondsOf([&] { remote = OrThrow(client.Put(local)); }));
    down.push_back(gigabytes / SecondsOf([&] { OrThrow(client.GetInto(*remote, &local)); }));
  }
  absl::PrintF("{\"job\": \"transfer\", \"bytes\": %d, \"up_gb_s\": %g, \"down_gb_s\": %g}\n",
               local.bytes().size(), Median(up), Median(down));
}

void Joins(FreshServer& server) {
  const std::int64_t length = Shrunk(16);
  const RemoteTensor x = server.Put(1024 * length, 0.0F, 1.0F).Reshape({-1, length});
  for (const int parts : {100, 1000}) {
    std::string program = "concat([";
    for (int i = 0; i < parts; ++i) absl::StrAppendFormat(&program, "x[%d] * 2, ", parts - i);
    absl::PrintF("{\"job\": \"join\", \"parts\": %d, %s}\n", parts,
                 TimeCalls(server.client, {program + "])", {{"x", x}}, {Keep()}}, 25));
  }
}

constexpr std::array kCostlyOps = {"erfinv", "i0e", "exp2", "log", "exp", "sqrt"};

std::string CostlyOps(std::size_t steps) {
  std::string program = "t = x;";
  for (std::size_t i = 0; i < steps; ++i) {
    program +=
        i % 3 == 2 ? "t = logaddexp2(t, x);" : absl::StrFormat("t = %s(t);", kCostlyOps[i % 3]);
  }
  return program + "t";
}

// Each needs the last one's result, and a kernel of its own.
std::string DifferentReductions(std::size_t steps) {
  constexpr std::array kReductions = {"sum", "prod", "mean", "min", "max", "var", "logsumexp"};
  std::string program = "s = x;";
  for (std::size_t i = 0; i < steps; ++i) {
    const std::size_t ops = i / kReductions.size();
    program += absl::StrFormat("s = %s(%s(%s(x + s)));", kReductions[i % kReductions.size()],
                               kCostlyOps[ops % kCostlyOps.size()],
                               kCostlyOps[ops / kCostlyOps.size() % kCostlyOps.size()]);
  }
  return program + "s";
}

// Explain plans a program without compiling it, and so finds the longest that is accepted.
void LargestProgram(FreshServer& server, const char* of, std::string (*program)(std::size_t)) {
  const Client& client = server.client;
  const RemoteTensor x = server.Put(Shrunk(20), 0.0, 1.0);
  const auto request_of = [&](std::size_t steps) {
    return Request{program(steps), {{"x", x}}, {Keep()}};
  };
  const ServerInfo before = OrThrow(client.GetServerInfo());
  std::size_t steps = 1;
  for (std::size_t refused = before.limits.max_program_nodes + 1; steps + 1 < refused;) {
    const std::size_t middle = (steps + refused) / 2;
    (client.Explain(request_of(middle)).ok() ? steps : refused) = middle;
  }
  const double seconds = SecondsOf([&] { OrThrow(client.Evaluate(request_of(steps))); });
  absl::PrintF(
      "{\"job\": \"largest\", \"of\": \"%s\", \"steps\": %d, \"compiles\": %d, \"seconds\": %g}\n",
      of, steps, OrThrow(client.GetServerInfo()).usage.compiles - before.usage.compiles, seconds);
}

// The server's limit shows that the job never needs more, and a second client sees what it takes.
void EuropeanOption() {
  const FreshServer server({"--memory-limit=64MiB"});
  const Request request{
      "z = normal((n,), 1, dtype=float32);"
      "exp(-r*T) * mean(maximum(S*exp((r - v**2/2)*T + v*sqrt(T)*z) - K, 0))",
      {{"n", Shrunk(30)}, {"S", 100.0}, {"K", 105.0}, {"r", 0.03}, {"v", 0.2}, {"T", 1.0}}};
  const std::string times = TimeCalls(server.client, request, 15);

  const Client observer(server.process.address());
  std::int64_t most_bytes = 0;
  float price = 0;
  for (int i = 0; i < 5; ++i) {
    auto pending = server.client.EvaluateAsync(request);
    while (pending.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      most_bytes = std::max(most_bytes, OrThrow(observer.GetServerInfo()).usage.memory_bytes);
    }
    price = OrThrow(pending.get()).outputs[0].values<float>()[0];
  }
  absl::PrintF("{\"job\": \"option\", \"count\": %d, \"price\": %g, \"memory_bytes\": %d, %s}\n",
               Shrunk(30), price, most_bytes, times);
}

void MeasureAll() {
  Rice<float>();
  Rice<double>();
  RiceAfterRestarts();
  Chain();
  {
    FreshServer server;
    Sums(server);
    Transfers(server.client);
    Joins(server);
    LargestProgram(server, "costly ops", CostlyOps);
    LargestProgram(server, "different reductions", DifferentReductions);
  }
  EuropeanOption();
}

}  // namespace
}  // namespace tensorwire::bench

int main(int argc, char** argv) try {
  absl::ParseCommandLine(argc, argv);
  const int shrink = absl::GetFlag(FLAGS_shrink);
  if (shrink < 0 || shrink > 5 || absl::GetFlag(FLAGS_repeats) < 1) {
    tensorwire::bench::Must(
        absl::InvalidArgumentError("--shrink is 0 to 5, and --repeats 1 or more"));
  }
  tensorwire::TuneProcessForGrpc();
  tensorwire::bench::MeasureAll();
} catch (const absl::BadStatusOrAccess& failure) {
  tensorwire::bench::Must(failure.status());
}
