// Where results go: the rules that Destination promises.

#pragma once

#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "tensorwire/call.h"

namespace tensorwire::client {

// The destination as it is now, before any resizing.
MutableTensorView ViewOf(const Destination& destination);

// All that can be checked without the server.
absl::Status CheckRequest(const Request& request);

// Memory for the results of one call: the caller's where it fits, and new tensors elsewhere.
class Targets {
 public:
  // Changes nothing of the caller's. `destinations` outlive the result.
  static absl::StatusOr<Targets> Prepare(std::span<const TensorType> results,
                                         std::span<const Destination> destinations);

  // One for each result, which has its dtype and broadcasts to its shape.
  std::span<const MutableTensorView> views() const { return views_; }

  bool WritesCallersMemory() const;

  // Once the views are filled: moves new tensors into the destinations that they replace, or
  // returns them if there were no destinations.
  std::vector<Tensor> Commit() &&;

 private:
  std::span<const Destination> destinations_;
  std::vector<MutableTensorView> views_;
  std::vector<std::optional<Tensor>> new_tensors_;
};

}  // namespace tensorwire::client
