// The nodes are added one by one. Capturing a stream would also capture what other threads free on
// it meanwhile.

#include "kernels/cuda/graph.h"

#include <optional>
#include <utility>
#include <variant>

#include "kernels/cuda/compiled_stage.h"
#include "kernels/cuda/gate_kernel.h"
#include "kernels/cuda/library/routines.h"
#include "kernels/cuda/runtime.h"

#if CUDART_VERSION < 13000
#define cudaGraphAddDependencies cudaGraphAddDependencies_v2
#define cudaGraphAddNode cudaGraphAddNode_v2
#endif

namespace tensorwire::cuda {
namespace {

using OwnedGraph = Owned<cudaGraph_t, cudaGraphDestroy>;
using OwnedGraphExec = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

// Adds nodes that run one after another.
class Chain {
 public:
  explicit Chain(cudaGraph_t graph) : graph_(graph) {}

  // A kernel that `overlaps` may be launched while the one before it runs.
  absl::Status AddKernel(const cudaKernelNodeParams& kernel, bool overlaps) {
    cudaGraphNode_t node = nullptr;
    TW_CUDA(cudaGraphAddKernelNode(&node, graph_, nullptr, 0, &kernel));
    if (last_ != nullptr) {
      cudaGraphEdgeData edge = {};
      if (overlaps) {
        edge.from_port = cudaGraphKernelNodePortProgrammatic;
        edge.type = cudaGraphDependencyTypeProgrammatic;
      }
      TW_CUDA(cudaGraphAddDependencies(graph_, &last_, &node, &edge, 1));
    }
    last_ = node;
    return absl::OkStatus();
  }

  // Adds the gate, and unless `type` is empty a node under the gate's condition. The chain then
  // goes on inside that node.
  absl::Status AddGate(Gate gate, std::optional<cudaGraphConditionalNodeType> type) {
    void* argument = &gate;
    TW_RETURN_IF_ERROR(AddKernel({GateKernel(), 1, 1, 0, &argument, nullptr}, /*overlaps=*/false));
    if (!type) return absl::OkStatus();
    cudaGraphNodeParams params = {};
    params.type = cudaGraphNodeTypeConditional;
    params.conditional.handle = gate.leg;
    params.conditional.type = *type;
    params.conditional.size = 1;
    cudaGraphNode_t node = nullptr;
    TW_CUDA(cudaGraphAddNode(&node, graph_, &last_, nullptr, 1, &params));
    *this = Chain(params.conditional.phGraph_out[0]);
    return absl::OkStatus();
  }

 private:
  cudaGraph_t graph_;
  cudaGraphNode_t last_ = nullptr;
};

class GraphReplay final : public Replay {
 public:
  GraphReplay(int device, OwnedGraphExec graph) : device_(device), graph_(std::move(graph)) {}

  absl::Status Launch(DeviceStream& stream) override {
    const TraceRange range("replay");
    TW_CUDA(cudaSetDevice(device_));
    TW_CUDA(cudaGraphLaunch(graph_.get(), NativeStream(stream)));
    return absl::OkStatus();
  }

 private:
  const int device_;
  const OwnedGraphExec graph_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Replay>> RecordGraph(const plan::Plan& plan,
                                                    const plan::Cycle& cycle,
                                                    std::span<const Kernel* const> kernels,
                                                    std::span<std::byte* const> buffers,
                                                    const GraphOptions& options) {
  const TraceRange range("record");
  TW_CUDA(cudaSetDevice(options.device));
  cudaGraph_t graph = nullptr;
  TW_CUDA(cudaGraphCreate(&graph, 0));
  const OwnedGraph owned(graph);
  cudaGraphConditionalHandle goes_on = 0;
  TW_CUDA(cudaGraphConditionalHandleCreate(&goes_on, graph));
  const auto gate_after = [&](const plan::Cycle::Leg& leg) {
    std::byte* const flag = leg.flag != plan::kNoBuffer ? buffers[leg.flag] : nullptr;
    return Gate{.tally = reinterpret_cast<plan::Tally*>(buffers[cycle.tally]),
                .flag = reinterpret_cast<std::uint64_t*>(flag),
                .is_first = false,
                .cycle = goes_on,
                .leg = goes_on};
  };

  Chain chain(graph);
  Gate first = gate_after(cycle.legs.back());
  first.is_first = true;
  TW_RETURN_IF_ERROR(chain.AddGate(first, cudaGraphCondTypeWhile));
  for (const plan::Cycle::Leg& leg : cycle.legs) {
    for (const std::size_t step : leg.stages) {
      TW_RETURN_IF_ERROR(static_cast<const CompiledStage*>(kernels[step])
                             ->ForEachLaunch(std::get<plan::Stage>(plan.steps[step]),
                                             options.tuning, buffers, {}, [&](const auto& kernel) {
                                               return chain.AddKernel(kernel,
                                                                      options.overlaps_launches);
                                             }));
    }
    Gate gate = gate_after(leg);
    if (&leg == &cycle.legs.back()) {
      TW_RETURN_IF_ERROR(chain.AddGate(gate, std::nullopt));
    } else {
      TW_CUDA(cudaGraphConditionalHandleCreate(&gate.leg, graph));
      TW_RETURN_IF_ERROR(chain.AddGate(gate, cudaGraphCondTypeIf));
    }
  }
  cudaGraphExec_t executable = nullptr;
  TW_CUDA(cudaGraphInstantiate(&executable, graph, 0));
  return std::make_unique<GraphReplay>(options.device, OwnedGraphExec(executable));
}

}  // namespace tensorwire::cuda
