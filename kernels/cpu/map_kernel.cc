// A stage that stores its values: threads take shares of its elements in row-major order.

#include <algorithm>

#include "core/memory.h"
#include "kernels/cpu/interpreter.h"
#include "kernels/cpu/kernel.h"

namespace tensorwire::cpu {
namespace {

class MapKernel final : public CpuKernel {
 public:
  MapKernel(const plan::Stage& stage, const Loops& loops)
      : body_(stage.body, stage.stores, loops) {}

  void Run(const plan::Stage& stage, std::span<std::byte* const> buffers, Part part,
           ThreadPool& helpers) const override {
    const std::int64_t count = ElementCount(stage.shape);
    ForEachTask(DivideUp(count, kShare), part, helpers, [&](std::int64_t share) {
      Interpreter::Frame frame(body_, stage);
      const std::int64_t end = std::min(count, (share + 1) * kShare);
      for (std::int64_t begin = share * kShare; begin < end; begin += kBlockSize) {
        frame.Store({stage.shape,
                     buffers,
                     {0, stage.shape.size()},
                     begin,
                     std::min(kBlockSize, end - begin)});
      }
    });
  }

 private:
  const Interpreter body_;
};

}  // namespace

std::unique_ptr<Kernel> NewMapKernel(const plan::Stage& stage, const Loops& loops) {
  return std::make_unique<MapKernel>(stage, loops);
}

}  // namespace tensorwire::cpu
