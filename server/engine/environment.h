#pragma once

#include <chrono>
#include <functional>
#include <string_view>

namespace tensorwire::engine {

using Clock = std::chrono::steady_clock;

// What the engine needs of the process around it. Any thread may call these.
struct Environment {
  // Receives warnings for the operator, a line at a time.
  std::function<void(std::string_view)> warn = [](std::string_view /*message*/) {};
  // The time that leases run by.
  std::function<Clock::time_point()> now = Clock::now;
};

}  // namespace tensorwire::engine
