#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace tensorwire::engine {

// Memory that kernels can use. Copies share it, and the last gives it back to its pool and budget.
struct Buffer {
  std::span<std::byte> bytes() const { return {data.get(), size}; }

  std::shared_ptr<std::byte> data;  // Null if the size is 0.
  std::size_t size = 0;
};

}  // namespace tensorwire::engine
