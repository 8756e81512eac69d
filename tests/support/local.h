// Running programs in this process, with no gRPC.

#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <tensorwire/call.h>

#include "kernels/backend.h"
#include "server/engine/engine.h"

namespace tensorwire::testing {

// "cpu" or "cuda".
absl::StatusOr<std::unique_ptr<Backend>> NewBackend(std::string_view name);

// A plan in which each tensor keeps its strides, gaps and all, in a buffer of its own.
struct LocalPlan {
  plan::Plan plan;
  std::vector<std::span<const std::byte>> input_buffers;
};

absl::StatusOr<LocalPlan> LowerLocal(const std::string& program, const std::vector<Input>& inputs,
                                     const std::vector<std::optional<DType>>& output_dtypes = {},
                                     const plan::Options& options = {});

// Admits the plan, fills its inputs, runs it, and copies the outputs.
Task<absl::StatusOr<std::vector<Tensor>>> RunLocal(engine::Engine& engine, LocalPlan plan,
                                                   engine::CallContext context = {});

// Both of the above, and waits.
absl::StatusOr<std::vector<Tensor>> EvaluateLocal(
    engine::Engine& engine, const std::string& program, const std::vector<Input>& inputs,
    const std::vector<std::optional<DType>>& output_dtypes = {});

// "erfinv(x)" or "logaddexp2(x, y)".
std::string PlainProgram(const ir::Op& op);

}  // namespace tensorwire::testing
