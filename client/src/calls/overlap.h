// Whether two strided views have a byte in common.

#pragma once

#include <cstdint>

#include "tensorwire/tensor.h"

namespace tensorwire::client {

// The bytes of a view, in this process's memory or in a resident tensor.
class Footprint {
 public:
  // `layout` is checked, is not empty, and names no element twice. Its data is not used: its first
  // element is at byte `origin`.
  Footprint(std::int64_t origin, const TensorView& layout);

  // Exact, so views that only interleave do not meet. For slices of one array it takes a few steps.
  bool Meets(const Footprint& other) const;

 private:
  // How many bytes from `begin_` the view spans once whole periods are taken out.
  std::int64_t WidthModulo(std::int64_t period) const;
  bool IsApartModulo(std::int64_t period, const Footprint& other) const;
  bool HasARunThatMeets(const Footprint& other) const;

  std::int64_t origin_;
  TensorView layout_;
  std::int64_t element_bytes_;
  std::int64_t begin_;
  std::int64_t end_;
};

}  // namespace tensorwire::client
