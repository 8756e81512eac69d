// Keeps a request's views inside its buffers.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include <absl/status/status.h>

#include "kernels/plan/plan.h"

namespace tensorwire::plan {

// Checks every tensor argument and destination, and that each payload is used.
absl::Status CheckViews(const ir::Program& program, std::span<const Argument> arguments,
                        std::span<const std::size_t> input_bytes, const Residents& residents);

// The message for an index that is not in [-extent, extent).
std::string OutOfRange(std::int64_t index, std::int64_t extent);

}  // namespace tensorwire::plan
