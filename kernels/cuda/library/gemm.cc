#include "kernels/cuda/library/gemm.h"

#include <array>
#include <memory>

#include "core/status.h"
#include "kernels/cuda/library/cublas.h"
#include "kernels/pieces.h"
#include "kernels/plan/gemm.h"

namespace tensorwire::cuda {
namespace {

// A number as cuBLAS takes it: in the precision that it computes in. For a real product it reads
// only the first part. Its own types are aligned more strictly than std::complex.
struct GemmFactor {
  cuComplex narrow;
  cuDoubleComplex wide;
};
static_assert(alignof(GemmFactor) == 16);

class GemmRoutine final : public Routine {
 public:
  GemmRoutine(Cublas& blas, cudaDataType type) : blas_(blas), type_(type) {}

  absl::StatusOr<std::size_t> WorkspaceBytes(const plan::LibraryCall& /*call*/) const override {
    return 0;
  }

  absl::Status Launch(DeviceStream& stream, const plan::LibraryCall& call,
                      std::span<std::byte* const> buffers, Part part) const override {
    const bool tf32 = call.attributes[0] != 0;
    const plan::GemmTiling tiling(call, LimitsOfTile(tf32));
    return blas_.With(NativeStream(stream), [&](cublasHandle_t handle) {
      return LaunchPieces(part, tiling.size(), [&](std::int64_t index) {
        return Multiply(handle, tiling.Tile(index, buffers), tf32);
      });
    });
  }

 private:
  bool IsDouble() const { return type_ == CUDA_R_64F || type_ == CUDA_C_64F; }

  // By its data sheet, an H100 takes about 10 ms over a tile. Sides of 4,096 fill its last wave of
  // blocks almost as well as the whole product would. The depth of a 16-bit product is never cut,
  // since its partial sums would be rounded to 16 bits.
  plan::GemmTiling::Limits LimitsOfTile(bool tf32) const {
    if (type_ == CUDA_R_16F || type_ == CUDA_R_16BF) {
      return {.work = 0x1p43, .least_side = 512, .cuts_depth = false};
    }
    return {.work = tf32 ? 0x1p42 : 0x1p39, .least_side = 4096};
  }

  absl::Status Multiply(cublasHandle_t handle, const plan::Gemm& tile, bool tf32) const {
    static constexpr GemmFactor kZero = {{0, 0}, {0, 0}};
    static constexpr GemmFactor kOne = {{1, 0}, {1, 0}};
    const auto address = [&](const GemmFactor& factor) {
      return IsDouble() ? static_cast<const void*>(&factor.wide) : &factor.narrow;
    };
    const void* const alpha = address(kOne);
    const void* const beta = address(tile.is_first ? kZero : kOne);
    const cublasComputeType_t compute = IsDouble() ? CUBLAS_COMPUTE_64F
                                        : tf32     ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                   : CUBLAS_COMPUTE_32F;
    const auto& [a, b, c] = std::tie(tile.a, tile.b, tile.c);
    const cublasOperation_t op_a = a.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    const cublasOperation_t op_b = b.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    if (tile.count == 1) {
      return blas_.ToStatus(
          blas_.api().cublasGemmEx(handle, op_a, op_b, tile.m, tile.n, tile.k, alpha, a.data, type_,
                                   a.leading, b.data, type_, b.leading, beta, c.data, type_,
                                   c.leading, compute, CUBLAS_GEMM_DEFAULT),
          "cublasGemmEx");
    }
    return blas_.ToStatus(
        blas_.api().cublasGemmStridedBatchedEx(
            handle, op_a, op_b, tile.m, tile.n, tile.k, alpha, a.data, type_, a.leading,
            a.batch_stride, b.data, type_, b.leading, b.batch_stride, beta, c.data, type_,
            c.leading, c.batch_stride, tile.count, compute, CUBLAS_GEMM_DEFAULT),
        "cublasGemmStridedBatchedEx");
  }

  Cublas& blas_;
  const cudaDataType type_;
};

absl::StatusOr<cudaDataType> GemmTypeOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return CUDA_R_16F;
    case DType::kBFloat16:
      return CUDA_R_16BF;
    case DType::kFloat32:
      return CUDA_R_32F;
    case DType::kFloat64:
      return CUDA_R_64F;
    case DType::kComplex64:
      return CUDA_C_32F;
    case DType::kComplex128:
      return CUDA_C_64F;
    default:
      return absl::InternalError(absl::StrFormat("gemm does not take %s", NameOf(dtype)));
  }
}

absl::StatusOr<std::unique_ptr<Routine>> LoadGemm(const plan::LibraryCall& call,
                                                  RoutineContext& context) {
  TW_ASSIGN_OR_RETURN(const cudaDataType type, GemmTypeOf(call.outputs[0].dtype));
  TW_ASSIGN_OR_RETURN(Cublas* const blas, context.Shared<Cublas>());
  return std::make_unique<GemmRoutine>(*blas, type);
}

}  // namespace

std::span<const RoutineEntry> GemmRoutines() {
  static constexpr auto kRoutines = std::to_array<RoutineEntry>({{"gemm", &LoadGemm}});
  return kRoutines;
}

}  // namespace tensorwire::cuda
