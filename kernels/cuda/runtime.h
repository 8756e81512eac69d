// The CUDA runtime's errors as statuses, and its handles as owning pointers.

#pragma once

#include <nvtx3/nvToolsExt.h>

#include <memory>
#include <type_traits>

#include <absl/status/status.h>
#include <absl/strings/str_format.h>
#include <cuda_runtime_api.h>

#include "core/status.h"

namespace tensorwire::cuda {

inline absl::StatusCode CodeOf(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return absl::StatusCode::kResourceExhausted;
    // After these, every call fails until the process ends. driver_types.h says so of most.
    case cudaErrorAssert:
    case cudaErrorContained:
    case cudaErrorContextIsDestroyed:
    case cudaErrorECCUncorrectable:
    case cudaErrorExternalDevice:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorLaunchTimeout:
    case cudaErrorMisalignedAddress:
    case cudaErrorMpsClientTerminated:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorTensorMemoryLeak:
    case cudaErrorUnknown:
      return absl::StatusCode::kUnavailable;
    default:
      return absl::StatusCode::kInternal;
  }
}

inline absl::Status ToStatus(cudaError_t error, const char* call) {
  if (error == cudaSuccess) return absl::OkStatus();
  const std::string_view text = call;
  return {CodeOf(error),
          absl::StrFormat("%s: %s", text.substr(0, text.find('(')), cudaGetErrorString(error))};
}

#define TW_CUDA(call) TW_RETURN_IF_ERROR(::tensorwire::cuda::ToStatus(call, #call))

// Releasing fails only when the context is already broken, which the next real call reports.
template <auto kRelease>
struct Releaser {
  void operator()(auto* handle) const { static_cast<void>(kRelease(handle)); }
};

template <class Handle, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<kRelease>>;

using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;
using OwnedLibrary = Owned<cudaLibrary_t, cudaLibraryUnload>;
using OwnedMemoryPool = Owned<cudaMemPool_t, cudaMemPoolDestroy>;
using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;

// Shows in Nsight Systems for as long as it lives, and otherwise costs next to nothing.
struct TraceRange {
  explicit TraceRange(const char* name) { nvtxRangePushA(name); }
  TraceRange(const TraceRange&) = delete;
  ~TraceRange() { nvtxRangePop(); }
};

}  // namespace tensorwire::cuda
