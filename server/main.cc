#include <csignal>
#include <cstdlib>
#include <memory>
#include <utility>

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <tensorwire/version.h>

#include "core/memory.h"
#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "server/config.h"

namespace tensorwire::server {
namespace {

absl::StatusOr<std::unique_ptr<Backend>> ChooseBackend(const Config& config) {
  if (config.backend != "cpu") {
    absl::StatusOr<std::unique_ptr<Backend>> gpu = cuda::NewBackend({.device = config.device});
    if (gpu.ok()) return gpu;
    if (config.backend == "cuda") return Within("--backend cuda", gpu.status());
    spdlog::info("not using a GPU: {}", std::string(gpu.status().message()));
  }
  return cpu::NewBackend({.threads = config.cpu_threads});
}

absl::Status Serve(const Config& config, const sigset_t& stop_signals) {
  TW_ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, ChooseBackend(config));
  spdlog::info("tensorwire {}, {} backend: {}", kVersion, backend->info().name,
               backend->info().device);
  TW_ASSIGN_OR_RETURN(const auto engine, engine::Engine::Create(std::move(backend), config.engine));
  spdlog::info("memory limits: {} for calls in flight, {} on the backend",
               FormatBytes(engine->host_pool().capacity()), FormatBytes(engine->budget().limit()));
  TW_ASSIGN_OR_RETURN(const auto server, rpc::Server::Start(*engine, config.rpc));
  engine->WarmUp();
  spdlog::info("listening on {}", server->address());

  int received = 0;
  sigwait(&stop_signals, &received);
  spdlog::info("shutting down on {}", received == SIGINT ? "SIGINT" : "SIGTERM");
  return absl::OkStatus();
}

int Main(const Config& config) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("tensorwire"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %v");
  spdlog::set_level(spdlog::level::from_str(config.log_level));
  TuneProcessForGrpc();
  // With the driver's default of 8 hardware queues, streams would share them and wait for each
  // other.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*replace=*/0);

  // Blocked before any thread starts, so that only sigwait sees them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  const absl::Status status = Serve(config, stop_signals);
  if (status.ok()) return EXIT_SUCCESS;
  spdlog::error("{}", std::string(status.message()));
  return EXIT_FAILURE;
}

}  // namespace
}  // namespace tensorwire::server

int main(int argc, char** argv) {
  const auto parsed = tensorwire::server::ParseConfig(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  return tensorwire::server::Main(std::get<tensorwire::server::Config>(parsed));
}
