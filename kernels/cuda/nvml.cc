// The library comes with the driver and its header does not, so its three functions are declared
// here. Each gives 0 for success.

#include "kernels/cuda/nvml.h"

#include <dlfcn.h>

namespace tensorwire::cuda {
namespace {

struct Utilization {
  unsigned gpu_percent;
  unsigned memory_percent;
};

template <class... Args>
bool CallNvml(const char* name, Args... args) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  return function != nullptr && reinterpret_cast<int (*)(Args...)>(function)(args...) == 0;
}

}  // namespace

std::optional<double> BusyShare(const char* bus_id) {
  static const bool ready = CallNvml("nvmlInit_v2");
  void* device = nullptr;
  Utilization utilization{};
  const bool known = ready && CallNvml("nvmlDeviceGetHandleByPciBusId_v2", bus_id, &device) &&
                     CallNvml("nvmlDeviceGetUtilizationRates", device, &utilization);
  return known ? std::optional(utilization.gpu_percent / 100.0) : std::nullopt;
}

}  // namespace tensorwire::cuda
