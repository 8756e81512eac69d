#pragma once

#include <optional>

namespace tensorwire::cuda {

// The share of the driver's last sample in which a kernel ran on the GPU at that PCI address.
// Nothing if the driver's management library is missing or does not say.
std::optional<double> BusyShare(const char* bus_id);

}  // namespace tensorwire::cuda
