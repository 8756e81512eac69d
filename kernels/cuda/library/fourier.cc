#include "kernels/cuda/library/fourier.h"

#include <algorithm>
#include <any>
#include <array>
#include <memory>

#include "core/memory.h"
#include "kernels/cuda/library/cufft.h"
#include "kernels/pieces.h"

namespace tensorwire::cuda {
namespace {

// A batch is cut into pieces of whole slabs, each one call of cuFFT. The cut depends only on the
// shape, so the bits do not depend on how many pieces a launch takes.
struct FourierPieces {
  plan::FourierBatch batch;
  std::int64_t slabs_each;
  std::shared_ptr<CufftPlan> usual;
  std::shared_ptr<CufftPlan> last;
};

std::int64_t SlabsInAPiece(const plan::FourierBatch& batch) {
  // An H100 takes 0.2 ms to read and write so many complex64, which hides the gap between launches.
  constexpr std::int64_t kElements = 1 << 25;
  if (batch.inner > 1) return 1;
  return std::clamp<std::int64_t>(kElements / ElementCount(batch.lengths), 1, batch.outer);
}

cufftType CufftTypeOf(DType in, DType out) {
  if (in == DType::kFloat32) return CUFFT_R2C;
  if (in == DType::kFloat64) return CUFFT_D2Z;
  if (out == DType::kFloat32) return CUFFT_C2R;
  if (out == DType::kFloat64) return CUFFT_Z2D;
  return in == DType::kComplex64 ? CUFFT_C2C : CUFFT_Z2Z;
}

class CufftRoutine final : public Routine {
 public:
  explicit CufftRoutine(Cufft& cufft) : cufft_(cufft) {}

  // Never 0, so that a plan always has a work area to be pointed at.
  absl::StatusOr<std::size_t> WorkspaceBytes(const plan::LibraryCall& call) const override {
    TW_ASSIGN_OR_RETURN(const FourierPieces pieces, PiecesOf(call));
    return std::max(
        {pieces.usual->work_area_bytes(), pieces.last->work_area_bytes(), kBufferAlignment});
  }

  absl::Status Launch(DeviceStream& stream, const plan::LibraryCall& call,
                      std::span<std::byte* const> buffers, Part part) const override {
    StageProgress& progress = *part.progress;
    if (!progress.state.has_value()) {
      TW_ASSIGN_OR_RETURN(progress.state, PiecesOf(call));
    }
    const auto& pieces = std::any_cast<const FourierPieces&>(progress.state);
    const std::int64_t slabs = pieces.batch.outer;
    const bool is_inverse = pieces.batch.kind == plan::FourierKind::kInverse;
    return LaunchPieces(part, DivideUp(slabs, pieces.slabs_each), [&](std::int64_t piece) {
      const std::int64_t first = piece * pieces.slabs_each;
      const auto start_of = [&](const plan::LibraryCall::Operand& operand) {
        const std::size_t slab_bytes = ElementCount(operand.shape) / slabs * SizeOf(operand.dtype);
        return operand.In(buffers) + first * slab_bytes;
      };
      CufftPlan& chosen = first + pieces.slabs_each <= slabs ? *pieces.usual : *pieces.last;
      return chosen.Launch(NativeStream(stream), start_of(call.inputs[0]),
                           start_of(call.outputs[0]), progress.workspace,
                           is_inverse ? CUFFT_INVERSE : CUFFT_FORWARD);
    });
  }

 private:
  absl::StatusOr<FourierPieces> PiecesOf(const plan::LibraryCall& call) const {
    const cufftType type = CufftTypeOf(call.inputs[0].dtype, call.outputs[0].dtype);
    const plan::FourierBatch batch = plan::FourierBatch::Of(call);
    plan::FourierBatch piece = batch;
    piece.outer = SlabsInAPiece(batch);
    TW_ASSIGN_OR_RETURN(const std::shared_ptr<CufftPlan> usual, cufft_.PlanFor(type, piece));
    FourierPieces pieces = {batch, piece.outer, usual, usual};
    piece.outer = batch.outer % pieces.slabs_each;
    if (piece.outer > 0) {
      TW_ASSIGN_OR_RETURN(pieces.last, cufft_.PlanFor(type, piece));
    }
    return pieces;
  }

  Cufft& cufft_;
};

absl::StatusOr<std::unique_ptr<Routine>> LoadFourier(const plan::LibraryCall& /*call*/,
                                                     RoutineContext& context) {
  TW_ASSIGN_OR_RETURN(Cufft* const cufft, context.Shared<Cufft>());
  return std::make_unique<CufftRoutine>(*cufft);
}

}  // namespace

std::span<const RoutineEntry> FourierRoutines() {
  static constexpr auto kRoutines = std::to_array<RoutineEntry>({{"fft", &LoadFourier}});
  return kRoutines;
}

}  // namespace tensorwire::cuda
