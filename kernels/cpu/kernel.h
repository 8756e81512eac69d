#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "core/thread_pool.h"
#include "kernels/backend.h"
#include "kernels/cpu/block.h"
#include "kernels/cpu/loops.h"

namespace tensorwire::cpu {

// Elements worth waking a thread for, and enough for the processor to prefetch.
inline constexpr std::int64_t kShare = 64 * kBlockSize;

// Thread-safe. Its results do not depend on how many threads help.
class CpuKernel : public Kernel {
 public:
  virtual void Run(const plan::Stage& stage, std::span<std::byte* const> buffers, Part part,
                   ThreadPool& helpers) const = 0;
};

std::unique_ptr<Kernel> NewMapKernel(const plan::Stage& stage, const Loops& loops);
std::unique_ptr<Kernel> NewFoldKernel(const plan::Stage& stage, const Loops& loops);

}  // namespace tensorwire::cpu
