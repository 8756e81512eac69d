// Chooses how the GPU does a batch of matrices, and cuts the batch into pieces. Both depend on the
// shapes alone, so however a call is sliced, its results have the same bits.

#include "kernels/cuda/library/linalg.h"

#include <algorithm>
#include <cstdlib>

#include "core/memory.h"
#include "kernels/cuda/library/matrix_calls.h"
#include "kernels/pieces.h"

namespace tensorwire::cuda {
namespace {

enum class MatrixMethod : std::uint8_t {
  kThreadEach,  // A kernel of ours.
  kBatched,     // One call to a library for many matrices.
  kCallEach,
};

// A thread does a matrix alone only if that fits in a line or two of the cache. But the libraries
// have no batched QR that gives Q, and a call for each matrix is far slower still.
MatrixMethod ChooseMatrixMethod(plan::MatrixRoutine routine, const ops::MatrixBatch& batch) {
  using enum MatrixMethod;
  const auto batched_up_to = [&](int side) {
    return batch.count > 1 && std::max(batch.m, batch.k) <= side ? kBatched : kCallEach;
  };
  switch (routine) {
    case plan::MatrixRoutine::kLu:
      return batch.n <= 4 ? kThreadEach : batched_up_to(512);
    case plan::MatrixRoutine::kLuSolve:
    case plan::MatrixRoutine::kTriangularSolve:
      return batch.n <= 8 ? kThreadEach : batched_up_to(512);
    case plan::MatrixRoutine::kCholesky:
      return batch.n <= 4 ? kThreadEach : batched_up_to(1024);
    case plan::MatrixRoutine::kQr:
    case plan::MatrixRoutine::kQrBasis: {
      // A thread takes about as long for 1,024 steps as a call does.
      const std::int64_t steps = std::int64_t{batch.m} * batch.n * batch.k;
      return steps <= 1024 * std::min<std::int64_t>(batch.count, 32) ? kThreadEach : kCallEach;
    }
    case plan::MatrixRoutine::kEigh:
      return batch.n <= plan::kLongestJacobiSide ? kBatched : batched_up_to(512);
    case plan::MatrixRoutine::kEig:
      return kCallEach;
    case plan::MatrixRoutine::kSvd:
      return batched_up_to(plan::kLongestJacobiSide);
  }
  std::abort();
}

struct MatrixDivision {
  explicit MatrixDivision(const plan::LibraryCall& call) : routine(plan::MatrixRoutineOf(call)) {
    const ops::MatrixBatch batch = plan::MatrixBatchOf(call);
    method = ChooseMatrixMethod(routine, batch);
    // Some milliseconds' worth. A library's batch is limited too, by its grids and 32-bit sizes,
    // and by the kilobytes of workspace that an iterative routine takes for even the smallest
    // matrix.
    const double fit = static_cast<double>(batch.count) / call.work;
    if (method == MatrixMethod::kThreadEach) piece_size = static_cast<std::int64_t>(0x1p32 * fit);
    if (method == MatrixMethod::kBatched) {
      const double most = routine < plan::MatrixRoutine::kEigh  ? 1 << 15
                          : batch.n <= plan::kLongestJacobiSide ? 1 << 14
                                                                : 1 << 9;
      piece_size = static_cast<std::int64_t>(std::min(0x1p35 * fit, most));
    }
    piece_size = std::max<std::int64_t>(piece_size, 1);
    pieces = DivideUp<std::int64_t>(batch.count, piece_size);
  }

  ops::MatrixBatch Piece(const ops::MatrixBatch& batch, std::int64_t piece) const {
    return plan::PartOfBatch(batch, piece * piece_size, piece_size);
  }

  plan::MatrixRoutine routine;
  MatrixMethod method;
  std::int64_t piece_size = 1;
  std::int64_t pieces;
};

template <class T>
class BatchOfMatrices final : public Routine {
 public:
  explicit BatchOfMatrices(const MatrixLibraries<T>& libraries) : libraries_(libraries) {}

  // Only the last piece differs from the first.
  absl::StatusOr<std::size_t> WorkspaceBytes(const plan::LibraryCall& call) const override {
    const MatrixDivision division(call);
    if (division.method == MatrixMethod::kThreadEach) return 0;
    std::size_t bytes = 0;
    for (const std::int64_t piece : {std::int64_t{0}, division.pieces - 1}) {
      plan::MatrixWorkspace counted;
      TW_RETURN_IF_ERROR(
          Run(division, division.Piece(plan::MatrixBatchOf(call), piece), nullptr, counted));
      bytes = std::max(bytes, counted.bytes());
    }
    return bytes;
  }

  // The engine learns one speed for a routine, but that of a GPU varies a thousandfold with the
  // matrices' size. So this waits for each piece, and the clock can end a slice too.
  absl::Status Launch(DeviceStream& stream, const plan::LibraryCall& call,
                      std::span<std::byte* const> buffers, Part part) const override {
    const MatrixDivision division(call);
    const ops::MatrixBatch batch = plan::MatrixBatchOf(call, buffers);
    return LaunchPieces(part, division.pieces, [&](std::int64_t piece) -> absl::Status {
      plan::MatrixWorkspace workspace(part.progress->workspace);
      TW_RETURN_IF_ERROR(
          Run(division, division.Piece(batch, piece), NativeStream(stream), workspace));
      if (piece + 1 < division.pieces) TW_CUDA(cudaStreamSynchronize(NativeStream(stream)));
      return absl::OkStatus();
    });
  }

 private:
  absl::Status Run(const MatrixDivision& division, const ops::MatrixBatch& piece,
                   cudaStream_t stream, plan::MatrixWorkspace& workspace) const {
    if (division.method == MatrixMethod::kThreadEach) {
      return libraries_.kernels.Launch(static_cast<MatrixKernel>(division.routine), piece, stream);
    }
    // The libraries would take an earlier failure of this thread's for their own.
    static_cast<void>(cudaGetLastError());
    return libraries_.cusolver.With(stream, [&](cusolverDnHandle_t handle) {
      const bool is_batched = division.method == MatrixMethod::kBatched;
      return MatrixCalls<T>(libraries_, handle, stream, piece, is_batched, workspace)
          .Run(division.routine);
    });
  }

  const MatrixLibraries<T>& libraries_;
};

absl::StatusOr<std::unique_ptr<Routine>> LoadMatrixRoutine(const plan::LibraryCall& call,
                                                           RoutineContext& context) {
  return plan::VisitMatrixType(call, [&]<class T>() -> absl::StatusOr<std::unique_ptr<Routine>> {
    TW_ASSIGN_OR_RETURN(const auto* const libraries, context.Shared<MatrixLibraries<T>>());
    return std::make_unique<BatchOfMatrices<T>>(*libraries);
  });
}

}  // namespace

std::span<const RoutineEntry> MatrixRoutines() {
  static const auto routines = plan::EntriesOfMatrixRoutines<RoutineEntry>(&LoadMatrixRoutine);
  return routines;
}

}  // namespace tensorwire::cuda
