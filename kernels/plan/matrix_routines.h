// The routines of linear algebra: how a lowering calls each, and how a backend reads the call.
//
// Operands are batches of matrices that are float32, float64, complex64 or complex128. A status is
// an int32 for each matrix, and 0 means success. Each comment ends with what a backend must do to
// an ops::MatrixBatch, in LAPACK's terms.

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "core/memory.h"
#include "kernels/ops/matrix_batch.h"
#include "kernels/plan/intrinsic.h"
#include "kernels/plan/step.h"

namespace tensorwire::plan {

enum class MatrixRoutine : std::uint8_t {
  kLu,
  kLuSolve,
  kTriangularSolve,
  kCholesky,
  kQr,
  kQrBasis,
  kEigh,
  kEig,
  kSvd,
};

// As calls name them, in the same order.
inline constexpr std::string_view kMatrixRoutineNames[] = {
    "lu", "lu_solve", "triangular_solve", "cholesky", "qr", "qr_basis", "eigh", "eig", "svd"};

// Elimination with row exchanges. The status says where the first pivot of 0 is.
// getrf of `a`, with the pivots in `vector`.
struct LuFactors {
  Value factors, pivots;
};
absl::StatusOr<LuFactors> CallLu(CallSite& site, const Value& a);

// In these two, `rows` has right-hand sides along its last axis, and so has the result. Those of
// one matrix come together, in the order of the batch.
// getrs of `a`, `vector` and `b`.
absl::StatusOr<Value> CallLuSolve(CallSite& site, const LuFactors& lu, const Value& rows);

// Solves with one triangle of `a`, or with that triangle's transpose.
// trsm of `a` and `b`, from the left.
struct Triangle {
  bool is_lower, is_transposed, has_unit_diagonal;
};
absl::StatusOr<Value> CallTriangularSolve(CallSite& site, const Value& a, Triangle triangle,
                                          const Value& rows);

// Reads and gives a lower triangle.
// potrf of the upper triangle of `a`, and zeros below it. A pivot that is NaN either spreads or
// counts as a failure. In that case, the factor is NaN from the row that the status names.
struct CholeskyFactor {
  Value factor, status;
};
absl::StatusOr<CholeskyFactor> CallCholesky(CallSite& site, const Value& a);

// R, with Householder reflectors below its diagonal.
// geqrf of `a`, with tau in `vector`.
struct Reflectors {
  Value factors, tau;
};
absl::StatusOr<Reflectors> CallQr(CallSite& site, const Value& a);

// As many columns of Q as `reflectors.factors` has, which is at least one for each tau.
// orgqr or ungqr of `a` and `vector`.
absl::StatusOr<Value> CallQrBasis(CallSite& site, const Reflectors& reflectors);

// The other three iterate, so their matrices must be finite and of moderate size. Vectors that are
// not asked for have no term, and no arrays in the batch.
struct Spectrum {
  Value values, status;
  Value vectors = {kNone};
  Value right_vectors = {kNone};  // V^H, of a singular value decomposition.
};

// For whole Hermitian matrices, since a Jacobi routine may read both triangles.
// syevd or heevd of `a`, with the values in `vector`. It gives vectors if there is a `b`, which is
// the same memory as `a`.
absl::StatusOr<Spectrum> CallEigh(CallSite& site, const Value& a, bool with_vectors);

// The values are complex. For a real matrix, the two columns of a conjugate pair hold the real and
// the imaginary part of the first one's vector.
// geev of `a`, with the values in `vector` and the right vectors in `b`.
absl::StatusOr<Spectrum> CallEig(CallSite& site, const Value& a, bool with_vectors);

// For matrices that are not wide.
// gesdd or gesvd of `a`, with the values in `vector`, k columns of U in `b`, and V^H in `c`.
enum class SingularVectors : std::uint8_t { kAbsent, kReduced, kFull };
absl::StatusOr<Spectrum> CallSvd(CallSite& site, const Value& a, SingularVectors vectors);

// --- For backends.

// A backend's table of the routines, which all have one loader.
template <class Entry>
std::vector<Entry> EntriesOfMatrixRoutines(decltype(Entry::load) load) {
  std::vector<Entry> entries;
  for (const std::string_view name : kMatrixRoutineNames) entries.push_back({name, load});
  return entries;
}

MatrixRoutine MatrixRoutineOf(const LibraryCall& call);

// With no `buffers`, it has the sizes alone.
ops::MatrixBatch MatrixBatchOf(const LibraryCall& call, std::span<std::byte* const> buffers = {});

// Up to `most` of the problems, starting with `first`.
ops::MatrixBatch PartOfBatch(ops::MatrixBatch batch, std::int64_t first, std::int64_t most);

// A GPU's batched Jacobi routines keep a whole matrix in one block's shared memory.
inline constexpr int kLongestJacobiSide = 32;

// Hands out the pieces of a workspace. With no memory it gives null, and only adds up their sizes.
class MatrixWorkspace {
 public:
  explicit MatrixWorkspace(std::byte* memory = nullptr) : memory_(memory) {}

  template <class T>
  T* Take(std::size_t count) {
    const std::size_t start = bytes_;
    bytes_ += RoundUp(count * sizeof(T), kBufferAlignment);
    return memory_ != nullptr ? reinterpret_cast<T*>(memory_ + start) : nullptr;
  }

  std::size_t bytes() const { return bytes_; }

 private:
  std::byte* memory_;
  std::size_t bytes_ = 0;
};

// Gives `visit.template operator()<T>()` for the element type T of the call's matrices.
template <class Visitor>
auto VisitMatrixType(const LibraryCall& call, Visitor visit) {
  const DType dtype = call.inputs[0].dtype;
  if (dtype == DType::kFloat32) return visit.template operator()<float>();
  if (dtype == DType::kFloat64) return visit.template operator()<double>();
  if (dtype == DType::kComplex64) return visit.template operator()<ops::Complex<float>>();
  return visit.template operator()<ops::Complex<double>>();
}

}  // namespace tensorwire::plan
