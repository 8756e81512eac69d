// The calls to cuSOLVER and cuBLAS that make up each routine of linear algebra.

#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include <absl/cleanup/cleanup.h>
#include <absl/status/statusor.h>

#include "core/status.h"
#include "kernels/cuda/library/cublas.h"
#include "kernels/cuda/library/cusolver.h"
#include "kernels/cuda/library/matrix_kernels.h"
#include "kernels/cuda/runtime.h"
#include "kernels/element_types.h"
#include "kernels/plan/matrix_routines.h"

namespace tensorwire::cuda {

// What the routines for one element type share.
template <class T>
struct MatrixLibraries {
  static absl::StatusOr<std::unique_ptr<MatrixLibraries>> Load(RoutineContext& context) {
    TW_ASSIGN_OR_RETURN(Cublas* const cublas, context.Shared<Cublas>());
    TW_ASSIGN_OR_RETURN(Cusolver* const cusolver, context.Shared<Cusolver>());
    TW_ASSIGN_OR_RETURN(auto blas, LoadApi<TypedCublasApi<T>>(Library::kCublas));
    TW_ASSIGN_OR_RETURN(auto solver, LoadApi<TypedCusolverApi<T>>(Library::kCusolver));
    TW_ASSIGN_OR_RETURN(auto kernels, MatrixKernels::Compile(context, ops::kDTypeFor<T>));
    return std::make_unique<MatrixLibraries>(MatrixLibraries{
        *cublas, *cusolver, std::move(blas), std::move(solver), std::move(kernels)});
  }

  Cublas& cublas;
  Cusolver& cusolver;
  TypedCublasApi<T> blas;
  TypedCusolverApi<T> solver;
  MatrixKernels kernels;
};

// Does one piece of a batch: all of it if `is_batched`, and else its only problem. With a null
// stream it launches nothing, and only takes from the workspace what it would need.
template <class T>
class MatrixCalls {
 public:
  MatrixCalls(const MatrixLibraries<T>& libraries, cusolverDnHandle_t handle, cudaStream_t stream,
              const ops::MatrixBatch& batch, bool is_batched, plan::MatrixWorkspace& workspace)
      : libraries_(libraries),
        handle_(handle),
        stream_(stream),
        batch_(batch),
        is_batched_(is_batched),
        workspace_(workspace) {}

  absl::Status Run(plan::MatrixRoutine routine) {
    using enum plan::MatrixRoutine;
    switch (routine) {
      case kLu:
        return is_batched_ ? BatchedLu() : Lu();
      case kLuSolve:
        return is_batched_ ? BatchedLuSolve() : LuSolve();
      case kTriangularSolve:
        return TriangularSolve();
      case kCholesky:
        TW_RETURN_IF_ERROR(is_batched_ ? BatchedCholesky() : Cholesky());
        return Launch(
            MatrixKernel::kFinishCholesky,
            {.count = count_, .n = n_, .k = n_ * n_, .a = batch_.a, .status = batch_.status});
      case kQr:
        return Qr();
      case kQrBasis:
        return QrBasis();
      case kEigh:
        return !is_batched_                     ? Eigh()
               : n_ <= plan::kLongestJacobiSide ? JacobiEigh()
                                                : BatchedEigh();
      case kEig:
        return Eig();
      case kSvd:
        return is_batched_ ? JacobiSvd() : Svd();
    }
    std::abort();
  }

 private:
  using Real = ops::RealOf<T>;
  using Native = ForPrecision<T, float, double, cuComplex, cuDoubleComplex>;
  static constexpr cudaDataType kReal = sizeof(Real) == 4 ? CUDA_R_32F : CUDA_R_64F;
  static constexpr cudaDataType kComplex = sizeof(Real) == 4 ? CUDA_C_32F : CUDA_C_64F;
  static constexpr cudaDataType kType = ops::kIsComplex<T> ? kComplex : kReal;
  static constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;
  static constexpr cublasFillMode_t kUpper = CUBLAS_FILL_MODE_UPPER;

  absl::Status Lu() {
    int size = 0;
    TW_CUSOLVER(solver_.getrf_bufferSize(handle_, n_, n_, a_, n_, &size));
    TW_ASSIGN_OR_RETURN(Native* const work, TakeWork(size));
    if (is_dry()) return absl::OkStatus();
    TW_CUSOLVER(solver_.getrf(handle_, n_, n_, a_, n_, work, Vector<int>(), status_));
    return absl::OkStatus();
  }

  absl::Status BatchedLu() {
    TW_ASSIGN_OR_RETURN(Native * * const each_a, Addresses(batch_.a));
    return CallCublas("getrfBatched", blas_.getrfBatched, n_, each_a, n_, Vector<int>(), status_,
                      count_);
  }

  absl::Status LuSolve() {
    int* const info = workspace_.Take<int>(1);
    if (is_dry()) return absl::OkStatus();
    TW_CUSOLVER(solver_.getrs(handle_, CUBLAS_OP_N, n_, k_, a_, n_, Vector<int>(), b_, n_, info));
    return absl::OkStatus();
  }

  absl::Status BatchedLuSolve() {
    TW_ASSIGN_OR_RETURN(Native * * const each_a, Addresses(batch_.a));
    TW_ASSIGN_OR_RETURN(Native * * const each_b, Addresses(batch_.b));
    int info = 0;  // This one is on the host, and tells only of wrong arguments.
    return CallCublas("getrsBatched", blas_.getrsBatched, CUBLAS_OP_N, n_, k_, each_a, n_,
                      Vector<int>(), each_b, n_, &info, count_);
  }

  absl::Status TriangularSolve() {
    const Native one{1};
    const auto solve = [&](auto* trsm, auto a, auto b, auto... count) {
      return CallCublas("trsm", trsm, CUBLAS_SIDE_LEFT, batch_.is_lower ? kLower : kUpper,
                        batch_.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                        batch_.has_unit_diagonal ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT, n_, k_,
                        &one, a, n_, b, n_, count...);
    };
    if (!is_batched_) return solve(blas_.trsm_v2, a_, b_);
    TW_ASSIGN_OR_RETURN(Native * * const each_a, Addresses(batch_.a));
    TW_ASSIGN_OR_RETURN(Native * * const each_b, Addresses(batch_.b));
    return solve(blas_.trsmBatched, each_a, each_b, count_);
  }

  absl::Status Cholesky() {
    return CallGeneric("Xpotrf", api_.cusolverDnXpotrf_bufferSize, api_.cusolverDnXpotrf, status_,
                       std::tuple(kUpper, n_, kType, a_, n_));
  }

  absl::Status BatchedCholesky() {
    TW_ASSIGN_OR_RETURN(Native * * const each_a, Addresses(batch_.a));
    if (is_dry()) return absl::OkStatus();
    TW_CUSOLVER(solver_.potrfBatched(handle_, kUpper, n_, each_a, n_, status_, count_));
    return absl::OkStatus();
  }

  absl::Status Qr() {
    return CallGeneric("Xgeqrf", api_.cusolverDnXgeqrf_bufferSize, api_.cusolverDnXgeqrf,
                       workspace_.Take<int>(1),
                       std::tuple(m_, n_, kType, a_, m_, kType, Vector<Native>()));
  }

  absl::Status QrBasis() {
    int size = 0;
    TW_CUSOLVER(solver_.orgqr_bufferSize(handle_, m_, n_, k_, a_, m_, Vector<Native>(), &size));
    TW_ASSIGN_OR_RETURN(Native* const work, TakeWork(size));
    int* const info = workspace_.Take<int>(1);
    if (is_dry()) return absl::OkStatus();
    TW_CUSOLVER(solver_.orgqr(handle_, m_, n_, k_, a_, m_, Vector<Native>(), work, size, info));
    return absl::OkStatus();
  }

  auto EighArguments() const {
    return std::tuple(job_, kLower, n_, kType, a_, n_, kReal, Vector<Real>());
  }

  absl::Status Eigh() {
    return CallGeneric("Xsyevd", api_.cusolverDnXsyevd_bufferSize, api_.cusolverDnXsyevd, status_,
                       EighArguments());
  }

  absl::Status BatchedEigh() {
    return CallGeneric("XsyevBatched", api_.cusolverDnXsyevBatched_bufferSize,
                       api_.cusolverDnXsyevBatched, status_, EighArguments(), count_);
  }

  // By default, both Jacobi routines sort their values, and iterate to the rounding error.
  absl::Status JacobiEigh() {
    syevjInfo_t options = nullptr;
    TW_CUSOLVER(api_.cusolverDnCreateSyevjInfo(&options));
    const absl::Cleanup destroy = [&] { api_.cusolverDnDestroySyevjInfo(options); };
    int size = 0;
    TW_CUSOLVER(solver_.syevjBatched_bufferSize(handle_, job_, kLower, n_, a_, n_, Vector<Real>(),
                                                &size, options, count_));
    TW_ASSIGN_OR_RETURN(Native* const work, TakeWork(size));
    if (is_dry()) return absl::OkStatus();
    TW_CUSOLVER(solver_.syevjBatched(handle_, job_, kLower, n_, a_, n_, Vector<Real>(), work, size,
                                     status_, options, count_));
    return absl::OkStatus();
  }

  absl::Status Eig() {
    Native* const no_left_vectors = nullptr;
    return CallGeneric("Xgeev", api_.cusolverDnXgeev_bufferSize, api_.cusolverDnXgeev, status_,
                       std::tuple(CUSOLVER_EIG_MODE_NOVECTOR, job_, n_, kType, a_, n_, kComplex,
                                  Vector<void>(), kType, no_left_vectors, n_, kType, b_, n_));
  }

  absl::Status Svd() {
    const signed char job = k_ == 0 ? 'N' : k_ == n_ ? 'S' : 'A';
    return CallGeneric("Xgesvd", api_.cusolverDnXgesvd_bufferSize, api_.cusolverDnXgesvd, status_,
                       std::tuple(job, job, m_, n_, kType, a_, m_, kReal, Vector<Real>(), kType, b_,
                                  m_, kType, batch_.c.first, n_));
  }

  // It needs memory for a square U and for V, even if it is to give neither.
  absl::Status JacobiSvd() {
    gesvdjInfo_t options = nullptr;
    TW_CUSOLVER(api_.cusolverDnCreateGesvdjInfo(&options));
    const absl::Cleanup destroy = [&] { api_.cusolverDnDestroyGesvdjInfo(options); };
    auto* const u = workspace_.Take<Native>(batch_.count * m_ * m_);
    auto* const v = k_ > 0 ? reinterpret_cast<Native*>(batch_.c.first)
                           : workspace_.Take<Native>(batch_.count * n_ * n_);
    int size = 0;
    TW_CUSOLVER(solver_.gesvdjBatched_bufferSize(handle_, job_, m_, n_, a_, m_, Vector<Real>(), u,
                                                 m_, v, n_, &size, options, count_));
    TW_ASSIGN_OR_RETURN(Native* const work, TakeWork(size));
    if (is_dry()) return absl::OkStatus();
    TW_CUSOLVER(solver_.gesvdjBatched(handle_, job_, m_, n_, a_, m_, Vector<Real>(), u, m_, v, n_,
                                      work, size, status_, options, count_));
    if (k_ == 0) return absl::OkStatus();
    ops::MatrixBatch found = batch_;
    found.a = {reinterpret_cast<char*>(u), std::int64_t{sizeof(T)} * m_ * m_};
    return Launch(MatrixKernel::kFinishSvd, found);
  }

  bool is_dry() const { return stream_ == nullptr; }

  // For the older functions, whose 32-bit count of it overflows at about 2^24 rows.
  absl::StatusOr<Native*> TakeWork(int size) {
    if (size >= 0 && m_ <= 1 << 24) return workspace_.Take<Native>(size);
    return ResourceExhausted(
        "a matrix of %d rows is too tall for cuSOLVER to give its Q or its U; split its rows", m_);
  }

  template <class Element>
  Element* Vector() const {
    return reinterpret_cast<Element*>(batch_.vector.first);
  }

  absl::Status Launch(MatrixKernel kernel, const ops::MatrixBatch& batch) const {
    return is_dry() ? absl::OkStatus() : libraries_.kernels.Launch(kernel, batch, stream_);
  }

  // The address of each array, in device memory.
  absl::StatusOr<Native**> Addresses(ops::MatrixBatch::Arrays arrays) {
    auto** const list = workspace_.Take<Native*>(count_);
    TW_RETURN_IF_ERROR(Launch(
        MatrixKernel::kListAddresses,
        {.count = count_, .a = arrays, .vector = {reinterpret_cast<char*>(list), sizeof(void*)}}));
    return list;
  }

  absl::Status CallCublas(std::string_view name, auto* function, auto... arguments) const {
    if (is_dry()) return absl::OkStatus();
    return libraries_.cublas.With(stream_, [&](cublasHandle_t handle) {
      return libraries_.cublas.ToStatus(function(handle, arguments...), name);
    });
  }

  // For the functions whose names start with X. Each has a twin that takes the same `arguments`,
  // and gives the sizes of a workspace on the device and of one on the host.
  absl::Status CallGeneric(std::string_view name, auto* measure, auto* function, int* info,
                           auto arguments, auto... count) {
    const auto call = [&](auto* either, auto... rest) {
      const auto with_all = [&](auto... first) {
        return either(handle_, libraries_.cusolver.params(), first..., kType, rest..., count...);
      };
      return ToStatus(std::apply(with_all, arguments), name);
    };
    std::size_t device_bytes = 0;
    std::size_t host_bytes = 0;
    TW_RETURN_IF_ERROR(call(measure, &device_bytes, &host_bytes));
    // The request is charged for the larger, so its limits bound the host's workspace too.
    auto* const on_device = workspace_.Take<std::byte>(std::max(device_bytes, host_bytes));
    if (is_dry()) return absl::OkStatus();
    const std::unique_ptr<void, void (*)(void*)> on_host(std::calloc(host_bytes, 1), &std::free);
    if (on_host == nullptr && host_bytes > 0) {
      return ResourceExhausted("the host has no room for the %d bytes that %s needs", host_bytes,
                               name);
    }
    // Before cuSOLVER 11.7.3.90, XsyevBatched relies on zeros there. It alone takes a count.
    if constexpr (sizeof...(count) > 0)
      TW_CUDA(cudaMemsetAsync(on_device, 0, device_bytes, stream_));
    absl::Status status = call(function, on_device, device_bytes, on_host.get(), host_bytes, info);
    if (host_bytes > 0) TW_CUDA(cudaStreamSynchronize(stream_));  // A copy may still use it.
    return status;
  }

  const MatrixLibraries<T>& libraries_;
  const CusolverApi& api_ = libraries_.cusolver.api();
  const TypedCusolverApi<T>& solver_ = libraries_.solver;
  const TypedCublasApi<T>& blas_ = libraries_.blas;
  cusolverDnHandle_t handle_;
  cudaStream_t stream_;
  const ops::MatrixBatch batch_;
  const bool is_batched_;
  plan::MatrixWorkspace& workspace_;

  const int count_ = static_cast<int>(batch_.count);
  const int m_ = batch_.m;
  const int n_ = batch_.n;
  const int k_ = batch_.k;
  Native* const a_ = reinterpret_cast<Native*>(batch_.a.first);
  Native* const b_ = reinterpret_cast<Native*>(batch_.b.first);
  int* const status_ = reinterpret_cast<int*>(batch_.status.first);
  const cusolverEigMode_t job_ =
      batch_.b.bytes > 0 ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
};

}  // namespace tensorwire::cuda
