#pragma once

#include <cstdint>

namespace tensorwire::load {

// Steele, Lea and Flood's SplitMix64. Seeding is free, so each call can have a generator of its
// own.
class Random {
 public:
  // Different streams of one seed are unrelated.
  Random(std::uint64_t seed, std::uint64_t stream) : state_(Mix(Mix(seed) + stream)) {}

  std::uint64_t Bits() { return Mix(state_ += 0x9E3779B97F4A7C15); }
  std::uint64_t Below(std::uint64_t bound) { return Bits() % bound; }
  // In [0, 1).
  double Fraction() { return static_cast<double>(Bits() >> 11) * 0x1p-53; }

 private:
  static std::uint64_t Mix(std::uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }

  std::uint64_t state_;
};

}  // namespace tensorwire::load
