// Listening sockets, and the descriptors that they take.

#pragma once

#include <unistd.h>

#include <cstddef>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "core/address.h"

namespace tensorwire {

// Owns a file descriptor, or nothing.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.Release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }
  int Release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

// Non-blocking sockets on each of the host's addresses that this machine has, or an error if any of
// them is taken. A wildcard means IPv4 and IPv6. A port of 0 is replaced by the one that was free.
// A Unix socket that nobody listens on is replaced.
absl::StatusOr<std::vector<Descriptor>> ListenOn(Address& address);

// How many descriptors this process may have open.
std::size_t DescriptorLimit();

// Raises that to the hard limit. It changes the whole process, so only a `main` calls it.
void RaiseDescriptorLimit();

}  // namespace tensorwire
