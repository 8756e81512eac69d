#include <cstdlib>
#include <string_view>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "server/log.h"
#include "server/serve.h"

int main(int argc, char** argv) {
  namespace tw = tensorwire;
  // With the driver's default of 8 hardware queues, streams would share them and wait for each
  // other.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*replace=*/0);
  const auto cuda = [](const tw::server::Config& config) {
    tw::cuda::Options options{.device = config.device};
    if (config.kernel_cache) {
      options.disk_cache = {
          .folder = *config.kernel_cache,
          .limit = config.kernel_cache_limit,
          .on_fault = [](std::string_view fault) { Log(tw::server::LogLevel::kInfo, fault); }};
    }
    return tw::cuda::NewBackend(options);
  };
  const auto cpu = [](const tw::server::Config& config) {
    return tw::cpu::NewBackend({.threads = config.cpu_threads});
  };
  return tw::server::Serve(argc, argv, {cuda, cpu});
}
