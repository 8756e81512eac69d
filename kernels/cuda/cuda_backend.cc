#include "kernels/cuda/cuda_backend.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "core/memory.h"
#include "kernels/cuda/codegen.h"
#include "kernels/cuda/compiled_stage.h"
#include "kernels/cuda/compiler.h"
#include "kernels/cuda/graph.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/library/loader.h"
#include "kernels/cuda/library/routines.h"
#include "kernels/cuda/memory_pool.h"
#include "kernels/cuda/nvml.h"
#include "kernels/cuda/runtime.h"

namespace tensorwire::cuda {
namespace {

absl::StatusOr<OwnedEvent> NewEvent(unsigned flags) {
  cudaEvent_t event = nullptr;
  TW_CUDA(cudaEventCreateWithFlags(&event, flags));
  return OwnedEvent(event);
}

// Any thread may come to hold a stream, and the runtime's current device is the thread's, so each
// method selects the device first.
class CudaStream final : public DeviceStream {
 public:
  CudaStream(Options options, MemoryPool* pool, OwnedStream stream, OwnedEvent done)
      : options_(std::move(options)),
        pool_(pool),
        stream_(std::move(stream)),
        done_(std::move(done)) {}

  cudaStream_t native() const { return stream_.get(); }

  absl::StatusOr<Memory> Allocate(std::size_t bytes) override {
    TW_CUDA(cudaSetDevice(options_.device));
    void* data = nullptr;
    if (pool_ == nullptr) {
      TW_CUDA(cudaMalloc(&data, RoundUp(bytes, kBufferAlignment)));
      return Memory(static_cast<std::byte*>(data), [device = options_.device](std::byte* memory) {
        static_cast<void>(cudaSetDevice(device));
        static_cast<void>(cudaFree(memory));
      });
    }
    TW_ASSIGN_OR_RETURN(data, pool_->Allocate(RoundUp(bytes, kBufferAlignment), stream_.get()));
    return Memory(static_cast<std::byte*>(data), [this](std::byte* memory) {
      static_cast<void>(cudaSetDevice(options_.device));  // Failures are as for Releaser.
      static_cast<void>(cudaFreeAsync(memory, stream_.get()));
    });
  }

  absl::Status Zero(std::byte* memory, std::size_t bytes) override {
    TW_CUDA(cudaSetDevice(options_.device));
    TW_CUDA(cudaMemsetAsync(memory, 0, bytes, stream_.get()));
    return absl::OkStatus();
  }

  absl::Status Copy(const std::byte* from, std::byte* to, std::size_t bytes) override {
    const TraceRange range("copy");
    TW_CUDA(cudaSetDevice(options_.device));
    TW_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()));
    return absl::OkStatus();
  }

  absl::Status Launch(const Kernel& kernel, const plan::Stage& stage,
                      std::span<std::byte* const> buffers, Part part) override {
    const TraceRange range("launch");
    TW_CUDA(cudaSetDevice(options_.device));
    return static_cast<const CompiledStage&>(kernel).ForEachLaunch(
        stage, options_.tuning, buffers, part, [&](const cudaKernelNodeParams& launch) {
          TW_CUDA(cudaLaunchKernel(launch.func, launch.gridDim, launch.blockDim,
                                   launch.kernelParams, 0, stream_.get()));
          return absl::OkStatus();
        });
  }

  absl::Status Mark() override {
    TW_CUDA(cudaSetDevice(options_.device));
    if (marks_used_ == marks_.size()) {
      TW_ASSIGN_OR_RETURN(OwnedEvent event, NewEvent(cudaEventDefault));
      marks_.push_back(std::move(event));
    }
    TW_CUDA(cudaEventRecord(marks_[marks_used_].get(), stream_.get()));
    ++marks_used_;
    return absl::OkStatus();
  }

  bool IsIdle() override { return cudaStreamQuery(stream_.get()) != cudaErrorNotReady; }

  absl::StatusOr<Intervals> Wait(WaitMode mode) override {
    const TraceRange range("wait");
    const std::size_t marks = std::exchange(marks_used_, 0);
    TW_CUDA(cudaSetDevice(options_.device));
    // If the event cannot be recorded, the work must still have ended before this returns.
    if (mode == WaitMode::kSleep && cudaEventRecord(done_.get(), stream_.get()) == cudaSuccess) {
      TW_CUDA(cudaEventSynchronize(done_.get()));
    } else {
      TW_CUDA(cudaStreamSynchronize(stream_.get()));
    }
    Intervals intervals;
    for (std::size_t i = 1; i < marks; ++i) {
      float milliseconds = 0;
      TW_CUDA(cudaEventElapsedTime(&milliseconds, marks_[i - 1].get(), marks_[i].get()));
      intervals.emplace_back(static_cast<std::int64_t>(milliseconds * 1e6));
    }
    return intervals;
  }

 private:
  const Options options_;
  MemoryPool* pool_;  // Null if the device has no memory pools.
  OwnedStream stream_;
  OwnedEvent done_;
  std::vector<OwnedEvent> marks_;
  std::size_t marks_used_ = 0;
};

// Selects the device for each of a routine's functions, which any thread may call.
class RoutineOnDevice final : public Routine {
 public:
  RoutineOnDevice(int device, std::unique_ptr<Routine> routine)
      : device_(device), routine_(std::move(routine)) {}

  absl::StatusOr<std::size_t> WorkspaceBytes(const plan::LibraryCall& call) const override {
    TW_CUDA(cudaSetDevice(device_));
    return routine_->WorkspaceBytes(call);
  }

  absl::Status Launch(DeviceStream& stream, const plan::LibraryCall& call,
                      std::span<std::byte* const> buffers, Part part) const override {
    const TraceRange range(call.routine.c_str());
    TW_CUDA(cudaSetDevice(device_));
    // Libraries take the thread's last error for their own, and it may be from another request.
    static_cast<void>(cudaGetLastError());
    return routine_->Launch(stream, call, buffers, part);
  }

 private:
  const int device_;
  const std::unique_ptr<Routine> routine_;
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(Options options, Info info, Target target, CachingCompiler compiler,
              std::unique_ptr<MemoryPool> pool)
      : options_(std::move(options)),
        info_(std::move(info)),
        target_(target),
        compiler_(std::move(compiler)),
        pool_(std::move(pool)),
        routines_(options_.device, compiler_, target_) {}

  const Info& info() const override { return info_; }

  std::vector<LibraryInfo> Libraries() const override { return FindLibraries(); }

  std::optional<DeviceUsage> MeasureDevice() const override {
    DeviceUsage usage;
    std::size_t free = 0;
    std::array<char, 32> bus_id{};
    if (cudaSetDevice(options_.device) != cudaSuccess ||
        cudaMemGetInfo(&free, &usage.total_bytes) != cudaSuccess ||
        cudaDeviceGetPCIBusId(bus_id.data(), bus_id.size(), options_.device) != cudaSuccess) {
      return std::nullopt;
    }
    usage.used_bytes = usage.total_bytes - free;
    usage.busy = BusyShare(bus_id.data());
    return usage;
  }

  absl::StatusOr<Memory> AllocateHost(std::size_t bytes) override {
    TW_CUDA(cudaSetDevice(options_.device));
    void* data = nullptr;
    TW_CUDA(cudaHostAlloc(&data, bytes, cudaHostAllocMapped));
    return Memory(static_cast<std::byte*>(data), Releaser<cudaFreeHost>());
  }

  std::string KernelKey(const plan::Stage& stage) const override {
    return plan::BodyKey(stage) + LayoutKey(ChooseLayout(stage, options_.tuning));
  }

  absl::StatusOr<std::unique_ptr<Kernel>> Compile(const plan::Stage& stage) override {
    const TraceRange range("compile");
    auto kernel = std::make_unique<CompiledStage>();
    kernel->layout = ChooseLayout(stage, options_.tuning);
    const std::string source = GenerateSource(stage, kernel->layout);
    TW_ASSIGN_OR_RETURN(const CachingCompiler::Code code, compiler_.Compile(source, target_));
    kernel->is_from_disk = code.is_from_disk;

    cudaLibrary_t library = nullptr;
    TW_CUDA(cudaSetDevice(options_.device));
    TW_CUDA(
        cudaLibraryLoadData(&library, code.bytes.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    kernel->library.reset(library);
    for (const char* name : EntriesOf(stage)) {
      TW_CUDA(cudaLibraryGetKernel(&kernel->entries.emplace_back(), library, name));
      // Loading is lazy. Asking about the kernel loads it now, and not in its first launch.
      cudaFuncAttributes attributes{};
      TW_CUDA(cudaFuncGetAttributes(&attributes, kernel->entries.back()));
    }
    return kernel;
  }

  std::size_t WorkspaceBytes(const Kernel& kernel, const plan::Stage& stage) const override {
    return cuda::WorkspaceBytes(stage, static_cast<const CompiledStage&>(kernel).layout,
                                options_.tuning);
  }

  absl::StatusOr<std::unique_ptr<Routine>> LoadRoutine(const plan::LibraryCall& call) override {
    const RoutineEntry* const entry = FindRoutine(call.routine);
    if (entry == nullptr) return Backend::LoadRoutine(call);
    TW_CUDA(cudaSetDevice(options_.device));
    TW_ASSIGN_OR_RETURN(std::unique_ptr<Routine> routine, entry->load(call, routines_));
    return std::make_unique<RoutineOnDevice>(options_.device, std::move(routine));
  }

  absl::StatusOr<std::unique_ptr<Replay>> Record(const plan::Plan& plan, const plan::Cycle& cycle,
                                                 std::span<const Kernel* const> kernels,
                                                 std::span<std::byte* const> buffers) override {
    return RecordGraph(plan, cycle, kernels, buffers,
                       {options_.device, options_.tuning, target_.capability >= 90});
  }

  absl::StatusOr<std::unique_ptr<DeviceStream>> NewStream(Priority priority) override {
    TW_CUDA(cudaSetDevice(options_.device));
    int lowest = 0;
    int highest = 0;
    TW_CUDA(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
    TW_ASSIGN_OR_RETURN(OwnedEvent done, NewEvent(cudaEventBlockingSync | cudaEventDisableTiming));
    cudaStream_t stream = nullptr;
    TW_CUDA(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking,
                                         priority == Priority::kHigh ? highest : lowest));
    return std::make_unique<CudaStream>(options_, pool_.get(), OwnedStream(stream),
                                        std::move(done));
  }

 private:
  const Options options_;
  const Info info_;
  const Target target_;
  const CachingCompiler compiler_;
  const std::unique_ptr<MemoryPool> pool_;
  RoutineContext routines_;
};

absl::StatusOr<int> AttributeOf(int device, cudaDeviceAttr attribute) {
  int value = 0;
  TW_CUDA(cudaDeviceGetAttribute(&value, attribute, device));
  return value;
}

// Null if the device has none, as a virtual GPU may not.
absl::StatusOr<std::unique_ptr<MemoryPool>> NewMemoryPool(int device) {
  TW_ASSIGN_OR_RETURN(const int has_pools, AttributeOf(device, cudaDevAttrMemoryPoolsSupported));
  if (has_pools == 0) return nullptr;
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, device};
  cudaMemPool_t handle = nullptr;
  TW_CUDA(cudaMemPoolCreate(&handle, &properties));
  OwnedMemoryPool pool(handle);
  // Keep freed memory, and never make one stream wait for another to free some.
  std::uint64_t keep = std::numeric_limits<std::uint64_t>::max();
  TW_CUDA(cudaMemPoolSetAttribute(handle, cudaMemPoolAttrReleaseThreshold, &keep));
  int allow = 0;
  TW_CUDA(cudaMemPoolSetAttribute(handle, cudaMemPoolReuseAllowInternalDependencies, &allow));
  return std::make_unique<MemoryPool>(std::move(pool));
}

absl::Status FindDevice(int device) {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return absl::NotFoundError("no NVIDIA driver is installed");
  }
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    const bool absent = error == cudaErrorNoDevice || error == cudaErrorStubLibrary;
    return {absent ? absl::StatusCode::kNotFound : absl::StatusCode::kFailedPrecondition,
            cudaGetErrorString(error)};
  }
  if (device < 0 || device >= count) {
    return absl::FailedPreconditionError(
        absl::StrFormat("there is no device %d: this machine has %d", device, count));
  }
  return absl::OkStatus();
}

}  // namespace

cudaStream_t NativeStream(DeviceStream& stream) {
  return static_cast<CudaStream&>(stream).native();
}

absl::StatusOr<std::unique_ptr<Backend>> NewBackend(const Options& options) {
  TW_RETURN_IF_ERROR(FindDevice(options.device));
  TW_ASSIGN_OR_RETURN(Compiler nvrtc, Compiler::Load());
  TW_CUDA(cudaSetDevice(options.device));
  cudaDeviceProp properties{};
  TW_CUDA(cudaGetDeviceProperties(&properties, options.device));
  std::size_t free = 0;
  std::size_t total = 0;
  TW_CUDA(cudaMemGetInfo(&free, &total));
  TW_ASSIGN_OR_RETURN(std::unique_ptr<MemoryPool> pool, NewMemoryPool(options.device));

  TW_ASSIGN_OR_RETURN(const int major,
                      AttributeOf(options.device, cudaDevAttrComputeCapabilityMajor));
  TW_ASSIGN_OR_RETURN(const int minor,
                      AttributeOf(options.device, cudaDevAttrComputeCapabilityMinor));
  const int capability = major * 10 + minor;
  TW_ASSIGN_OR_RETURN(const Target target, nvrtc.TargetFor(capability));
  TW_ASSIGN_OR_RETURN(CachingCompiler compiler,
                      CachingCompiler::Create(std::move(nvrtc), options.disk_cache));
  Backend::Info info{.name = "cuda",
                     .device = absl::StrFormat("%s (device %d, sm_%d, %s)", properties.name,
                                               options.device, capability, FormatBytes(total)),
                     .default_memory_limit = free / 5 * 4,
                     .has_device_memory = true,
                     .has_disk_cache = options.disk_cache.has_value()};
  return std::make_unique<CudaBackend>(options, std::move(info), target, std::move(compiler),
                                       std::move(pool));
}

}  // namespace tensorwire::cuda
