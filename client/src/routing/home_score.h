// Rendezvous hashing: clients with one key agree on a home, and mostly still do when the list of
// replicas changes.

#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace tensorwire::client {

// The highest wins. Clients of other builds must agree, so this never changes: it is the 64-bit
// FNV-1a of "KEY ADDRESS", through the finaliser of SplitMix64. FNV alone hardly mixes the last
// bytes, which is where addresses differ.
constexpr std::uint64_t HomeScore(std::string_view key, std::string_view address) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const std::string_view part : {key, std::string_view(" "), address}) {
    for (const char byte : part) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  }
  hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9;
  hash = (hash ^ (hash >> 27)) * 0x94d049bb133111eb;
  return hash ^ (hash >> 31);
}

}  // namespace tensorwire::client
