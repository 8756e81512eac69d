#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>
#include <tensorwire/v1/service.pb.h>

#include "kernels/plan/plan.h"
#include "server/engine/engine.h"

namespace tensorwire::rpc {

// A request as the planner takes it: a checked program, its arguments, and where its results go. It
// holds the resident tensors that the request names.
class Invocation {
 public:
  // For an EvaluateRequest or a DescribeRequest.
  template <class Request>
  static absl::StatusOr<Invocation> Read(const Request& request, engine::Engine& engine,
                                         const engine::CallContext& context);

  absl::StatusOr<plan::Description> Describe() const;
  absl::StatusOr<plan::Plan> Lower(std::span<const std::size_t> payload_bytes) const;

  // What Engine::Admit takes with the lowered plan. Creates the results that are to be kept.
  absl::StatusOr<std::vector<engine::SharedTensor>> TensorsFor(
      const plan::Plan& plan, engine::TensorStore& store, const engine::CallContext& context) const;

  bool ComesBack(std::size_t result) const;
  std::optional<engine::Lease> KeptFor(std::size_t result) const;
  bool KeepsAny() const;

 private:
  class Reader;

  std::shared_ptr<const ir::Program> program_;
  std::vector<plan::Argument> arguments_;
  std::vector<engine::SharedTensor> residents_;  // Each once.
  // These two are empty, or have an entry for each result.
  std::vector<std::optional<plan::TensorArgument>> destinations_;
  std::vector<std::optional<engine::Lease>> keep_;
};

}  // namespace tensorwire::rpc
