// The real server over a backend that tests can break. SIGUSR1 loses the device. With
// COMPILES_HANG set, no compile ever ends.

#include <csignal>
#include <cstdlib>

#include "server/serve.h"
#include "tests/support/faulty_backend.h"

int main(int argc, char** argv) {
  using namespace tensorwire;  // NOLINT(google-build-using-namespace)
  static testing::Faults faults;
  if (std::getenv("COMPILES_HANG") != nullptr) faults.compiling.Close();
  std::signal(SIGUSR1, [](int /*signal*/) { faults.device_lost = true; });
  return server::Serve(argc, argv,
                       [](const server::Config& /*config*/) { return NewFaultyBackend(faults); });
}
