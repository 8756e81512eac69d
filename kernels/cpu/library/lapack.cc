#include "kernels/cpu/library/lapack.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <string>
#include <type_traits>
#include <utility>

#include "core/status.h"
#include "kernels/ops/small_matrices.h"

namespace tensorwire::cpu {
namespace {

using ops::MatrixBatch;
using plan::MatrixRoutine;

// A Fortran routine. It takes every argument by address, and after them all the length of each
// string.
class FortranRoutine {
 public:
  explicit FortranRoutine(void (*address)() = nullptr) : address_(address) {}

  template <class... Args>
  void operator()(const Args&... args) const {
    constexpr int kLetters = (std::is_same_v<Args, char> + ...);
    [&]<int... kEach>(std::integer_sequence<int, kEach...>) {
      Call(AddressOf(args)..., (static_cast<void>(kEach), std::size_t{1})...);
    }(std::make_integer_sequence<int, kLetters>{});
  }

 private:
  template <class Arg>
  static const void* AddressOf(const Arg& arg) {
    if constexpr (std::is_pointer_v<Arg>) {
      return arg;
    } else {
      return &arg;
    }
  }

  template <class... Args>
  void Call(Args... args) const {
    reinterpret_cast<void (*)(Args...)>(address_)(args...);
  }

  void (*address_)();
};

// How many elements each of a routine's workspaces has.
struct WorkSizes {
  int elements = 0;
  std::int64_t reals = 0;
  int integers = 0;
  // OpenBLAS 0.3.21's complex gemv may read one element past its vector, which for a row of a
  // matrix is up to a column past the matrix. That could be past the end of mapped memory. So
  // operands that it would overrun are copied here, with room after them.
  std::int64_t copies = 0;
};

template <class T>
class Lapack {
 public:
  static absl::StatusOr<Lapack> Find(const OpenBlas& library) {
    constexpr char kPrefix = (kIsComplex ? "cz" : "sd")[sizeof(Real) == sizeof(double)];
    Lapack lapack;
    for (const auto& [routine, name] : {std::pair{&lapack.getrf_, "getrf"},
                                        {&lapack.getrf2_, "getrf2"},
                                        {&lapack.getrs_, "getrs"},
                                        {&lapack.trsm_, "trsm"},
                                        {&lapack.trsv_, "trsv"},
                                        {&lapack.potrf_, "potrf"},
                                        {&lapack.geqrf_, "geqrf"},
                                        {&lapack.orgqr_, kIsComplex ? "ungqr" : "orgqr"},
                                        {&lapack.syevd_, kIsComplex ? "heevd" : "syevd"},
                                        {&lapack.geev_, "geev"},
                                        {&lapack.gesdd_, "gesdd"}}) {
      TW_ASSIGN_OR_RETURN(auto* const address,
                          library.Find<void()>(kPrefix + std::string(name) + "_"));
      *routine = FortranRoutine(address);
    }
    return lapack;
  }

  MatrixSolver SolverFor(MatrixRoutine routine, const MatrixBatch& batch) const {
    const WorkSizes sizes = WorkSizesOf(routine, batch);
    plan::MatrixWorkspace counted;
    Carve(sizes, counted);
    return {counted.bytes(), [this, routine, sizes](const MatrixBatch& all, std::int64_t problem,
                                                    std::byte* memory) {
              plan::MatrixWorkspace workspace(memory);
              const MatrixBatch one = plan::PartOfBatch(all, problem, 1);
              const int status = Run(routine, one, Carve(sizes, workspace));
              if (one.status.bytes > 0) *one.status.At<int>(0) = status;
            }};
  }

 private:
  using Real = ops::RealOf<T>;
  static constexpr bool kIsComplex = ops::kIsComplex<T>;
  // The width of LAPACK's blocks, and the elements that it keeps for one block's reflectors.
  static constexpr int kBlock = 32;
  static constexpr int kBlockReflector = 65 * 64;

  struct Work {
    bool is_query() const { return sizes.elements < 0; }

    WorkSizes sizes;
    T* elements;
    Real* reals;
    int* integers;
    T* copies = nullptr;
  };

  static Work Carve(const WorkSizes& sizes, plan::MatrixWorkspace& workspace) {
    return {sizes, workspace.Take<T>(sizes.elements), workspace.Take<Real>(sizes.reals),
            workspace.Take<int>(sizes.integers), workspace.Take<T>(sizes.copies)};
  }

  // The sizes that cannot be asked for are those of LAPACK's documentation.
  WorkSizes WorkSizesOf(MatrixRoutine routine, const MatrixBatch& batch) const {
    const std::int64_t m = batch.m;
    const std::int64_t n = batch.n;
    const bool has_complex_vectors = kIsComplex && batch.b.bytes > 0;
    switch (routine) {
      case MatrixRoutine::kLu:
      case MatrixRoutine::kLuSolve:
      case MatrixRoutine::kCholesky:
        return {};
      case MatrixRoutine::kTriangularSolve:
        return {.copies = n + 1};
      case MatrixRoutine::kQr:
      case MatrixRoutine::kQrBasis:
        return {batch.n * std::min(batch.k, kBlock)};
      case MatrixRoutine::kEigh:
        // The size that it asks for is too small for it to transform the vectors in blocks.
        return {AskForElements(routine, batch) + batch.n * kBlock + kBlockReflector,
                has_complex_vectors ? 1 + 5 * n + 2 * n * n : n, 3 + 5 * batch.n};
      case MatrixRoutine::kEig:
        return {AskForElements(routine, batch), 2 * n};
      case MatrixRoutine::kSvd: {
        // A matrix that is twice as tall as it is wide is first made square.
        const std::int64_t for_vectors = n * (5 + std::max(5 * n, 2 * (std::min(m, 2 * n) + n)));
        return {AskForElements(routine, batch), has_complex_vectors ? for_vectors : 7 * n,
                8 * batch.n, kIsComplex ? n * n + m * (n + 1) : 0};
      }
    }
    std::abort();
  }

  // The answer is a T, which may have been rounded down.
  int AskForElements(MatrixRoutine routine, const MatrixBatch& batch) const {
    T elements{};
    Real reals = 0;
    int integers = 0;
    Run(routine, batch, {{-1, -1, -1}, &elements, &reals, &integers});
    const double asked = ops::small::PartsOf(elements).re;
    return static_cast<int>(asked * (1 + double{std::numeric_limits<Real>::epsilon()}));
  }

  // Works on the batch's first problem, and gives LAPACK's `info`.
  int Run(MatrixRoutine routine, const MatrixBatch& batch, const Work& work) const {
    const int m = batch.m;
    const int n = batch.n;
    const int k = batch.k;
    void* const a = batch.a.first;
    void* const b = batch.b.first;
    void* const vector = batch.vector.first;
    int info = 0;
    switch (routine) {
      case MatrixRoutine::kLu:
        (HasTinyElement(batch) ? getrf2_ : getrf_)(n, n, a, n, vector, &info);
        return info;
      case MatrixRoutine::kLuSolve:
        if (HasSubnormalPivot(batch)) return ByColumns<ops::small::LuSolve>(batch);
        getrs_('N', n, k, a, n, vector, b, n, &info);
        return info;
      case MatrixRoutine::kTriangularSolve:
        if (HasSubnormalPivot(batch)) return ByColumns<ops::small::TriangularSolve>(batch);
        SolveTriangular(batch, work);
        return 0;
      case MatrixRoutine::kCholesky:
        potrf_('U', n, a, n, &info);
        if (info > 0) {
          std::fill(batch.a.At<T>(0) + std::int64_t{info - 1} * n, batch.a.At<T>(1),
                    ops::small::FromReal<T>(ops::QuietNan<ops::RealOf<T>>()));
        }
        for (std::int64_t j = 0; j < n; ++j) {
          std::fill_n(batch.a.At<T>(0) + j * (n + 1) + 1, n - j - 1, T{});
        }
        return info;
      case MatrixRoutine::kQr:
        geqrf_(m, n, a, m, vector, work.elements, work.sizes.elements, &info);
        return info;
      case MatrixRoutine::kQrBasis:
        orgqr_(m, n, k, a, m, vector, work.elements, work.sizes.elements, &info);
        return info;
      case MatrixRoutine::kEigh:
        return Eigh(batch, work);
      case MatrixRoutine::kEig:
        return Eig(batch, work);
      case MatrixRoutine::kSvd:
        return Svd(batch, work);
    }
    std::abort();
  }

  // OpenBLAS's own routines multiply by the reciprocal of a pivot, which overflows if that is
  // subnormal. Where one may be, slower routines divide by it.
  static bool HasTinyElement(const MatrixBatch& batch) {
    const Real tiny = std::sqrt(std::numeric_limits<Real>::min());
    return std::any_of(batch.a.At<T>(0), batch.a.At<T>(0) + std::int64_t{batch.n} * batch.n,
                       [&](T x) { return IsBetweenZeroAnd(tiny, x); });
  }

  static bool HasSubnormalPivot(const MatrixBatch& batch) {
    for (std::int64_t i = 0; i < batch.n; ++i) {
      const T pivot = batch.a.At<T>(0)[i * (batch.n + 1)];
      if (IsBetweenZeroAnd(std::numeric_limits<Real>::min(), pivot)) return true;
    }
    return false;
  }

  static bool IsBetweenZeroAnd(Real bound, T x) {
    const Real magnitude = ops::small::SumOfMagnitudes(x);
    return magnitude < bound && magnitude > 0;
  }

  template <class Solver>
  static int ByColumns(const MatrixBatch& batch) {
    for (int column = 0; column < batch.k; ++column) Solver::template Run<T>(batch, 0, column);
    return 0;
  }

  // trsm first copies the matrix, which for one column takes longer than solving.
  void SolveTriangular(const MatrixBatch& batch, const Work& work) const {
    const char triangle = batch.is_lower ? 'L' : 'U';
    const char transposed = batch.is_transposed ? 'T' : 'N';
    const char diagonal = batch.has_unit_diagonal ? 'U' : 'N';
    const int n = batch.n;
    if (batch.k == 1) {
      std::copy_n(batch.b.At<T>(0), n, work.copies);
      trsv_(triangle, transposed, diagonal, n, batch.a.first, n, work.copies, 1);
      std::copy_n(work.copies, n, batch.b.At<T>(0));
    } else {
      trsm_('L', triangle, transposed, diagonal, n, batch.k, ops::small::FromReal<T>(1),
            batch.a.first, n, batch.b.first, n);
    }
  }

  int Eigh(const MatrixBatch& batch, const Work& work) const {
    const char job = batch.b.bytes > 0 ? 'V' : 'N';
    const int n = batch.n;
    int info = 0;
    if constexpr (kIsComplex) {
      syevd_(job, 'L', n, batch.a.first, n, batch.vector.first, work.elements, work.sizes.elements,
             work.reals, static_cast<int>(work.sizes.reals), work.integers, work.sizes.integers,
             &info);
    } else {
      syevd_(job, 'L', n, batch.a.first, n, batch.vector.first, work.elements, work.sizes.elements,
             work.integers, work.sizes.integers, &info);
    }
    return info;
  }

  int Eig(const MatrixBatch& batch, const Work& work) const {
    const char job = batch.b.bytes > 0 ? 'V' : 'N';
    const int n = batch.n;
    T* const no_left_vectors = nullptr;
    int info = 0;
    if constexpr (kIsComplex) {
      geev_('N', job, n, batch.a.first, n, batch.vector.first, no_left_vectors, 1, batch.b.first, n,
            work.elements, work.sizes.elements, work.reals, &info);
    } else {
      Real* const imaginary = work.is_query() ? work.reals : work.reals + n;
      geev_('N', job, n, batch.a.first, n, work.reals, imaginary, no_left_vectors, 1, batch.b.first,
            n, work.elements, work.sizes.elements, &info);
      for (int i = 0; i < n && !work.is_query(); ++i) {
        batch.vector.At<ops::Complex<T>>(0)[i] = {work.reals[i], imaginary[i]};
      }
    }
    return info;
  }

  int Svd(const MatrixBatch& batch, const Work& work) const {
    const int m = batch.m;
    const int n = batch.n;
    const char job = batch.k == 0 ? 'N' : batch.k == n ? 'S' : 'A';
    int info = 0;
    const auto call = [&](const void* a, const void* vh, auto... reals) {
      gesdd_(job, m, n, a, m, batch.vector.first, batch.b.first, m, vh, n, work.elements,
             work.sizes.elements, reals..., work.integers, &info);
    };
    if (!kIsComplex) {
      call(batch.a.first, batch.c.first);
    } else if (work.is_query()) {
      call(nullptr, nullptr, work.reals);
    } else {
      T* const vh = work.copies;
      T* const a = vh + std::int64_t{n} * n;
      std::memcpy(a, batch.a.first, batch.a.bytes);
      call(a, vh, work.reals);
      if (job != 'N') std::memcpy(batch.c.first, vh, batch.c.bytes);
    }
    return info;
  }

  FortranRoutine getrf_, getrf2_, getrs_, trsm_, trsv_, potrf_, geqrf_, orgqr_, syevd_, geev_,
      gesdd_;
};

}  // namespace

absl::StatusOr<MatrixSolverMaker> FindInLapack(const OpenBlas& library,
                                               const plan::LibraryCall& call) {
  return plan::VisitMatrixType(call, [&]<class T>() -> absl::StatusOr<MatrixSolverMaker> {
    TW_ASSIGN_OR_RETURN(const Lapack<T> lapack, Lapack<T>::Find(library));
    return [lapack, routine = plan::MatrixRoutineOf(call)](const MatrixBatch& batch) {
      return lapack.SolverFor(routine, batch);
    };
  });
}

}  // namespace tensorwire::cpu
