// The real server over backends that tests can break. On the CPU,
// SIGUSR1 loses the device. With COMPILES_HANG set, no compile ever ends, and with LARGE_JOBS_HANG,
// no large job. GPU_FAULT is "compile", "launch" or "lost", and strikes the GPU at start-up.

#include <csignal>
#include <cstdlib>
#include <string>

#include "server/serve.h"
#include "tests/support/faulty_backend.h"

int main(int argc, char** argv) {
  using namespace tensorwire;  // NOLINT(google-build-using-namespace)
  static testing::Faults cpu;
  if (std::getenv("COMPILES_HANG") != nullptr) cpu.compiling.Close();
  if (std::getenv("LARGE_JOBS_HANG") != nullptr) cpu.large_jobs.Close();
  std::signal(SIGUSR1, [](int /*signal*/) { cpu.device_lost = true; });

  static testing::Faults gpu;
  if (const char* fault = std::getenv("GPU_FAULT")) {
    gpu.compiles = fault == std::string("compile") ? 1 : 0;
    gpu.launches = fault == std::string("launch") ? 1 : 0;
    gpu.device_lost = fault == std::string("lost");
  }
  return server::Serve(
      argc, argv,
      {.cuda = [](const server::Config& /*config*/) { return NewFaultyBackend(gpu); },
       .cpu = [](const server::Config& /*config*/) { return NewFaultyBackend(cpu); }});
}
