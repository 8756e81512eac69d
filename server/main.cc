#include <cstdlib>
#include <memory>
#include <string>

#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "server/log.h"
#include "server/serve.h"

namespace tensorwire::server {
namespace {

absl::StatusOr<std::unique_ptr<Backend>> ChooseBackend(const Config& config) {
  if (config.backend != "cpu") {
    // With the driver's default of 8 hardware queues, streams would share them and wait for each
    // other.
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*replace=*/0);
    absl::StatusOr<std::unique_ptr<Backend>> gpu = cuda::NewBackend({.device = config.device});
    if (gpu.ok()) return gpu;
    if (config.backend == "cuda") return Within("--backend cuda", gpu.status());
    Log(LogLevel::kInfo, "not using a GPU: " + std::string(gpu.status().message()));
  }
  return cpu::NewBackend({.threads = config.cpu_threads});
}

}  // namespace
}  // namespace tensorwire::server

int main(int argc, char** argv) {
  return tensorwire::server::Serve(argc, argv, &tensorwire::server::ChooseBackend);
}
