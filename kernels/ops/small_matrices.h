// The direct methods of linear algebra as plain loops, for matrices so small that a call to a
// library would cost more than their arithmetic. Results have LAPACK's form. On a GPU, each call of
// a `Run` is one thread's work.

#ifndef TENSORWIRE_KERNELS_OPS_SMALL_MATRICES_H_
#define TENSORWIRE_KERNELS_OPS_SMALL_MATRICES_H_

#include "kernels/ops/arithmetic.h"
#include "kernels/ops/division.h"
#include "kernels/ops/math.h"
#include "kernels/ops/matrix_batch.h"

namespace tensorwire::ops::inline TW_ISA::small {

// --- One spelling for real and complex numbers.

template <class T>
TW_INLINE Complex<T> operator+(Complex<T> x, Complex<T> y) {
  return Add::Compute(x, y);
}
template <class T>
TW_INLINE Complex<T> operator-(Complex<T> x, Complex<T> y) {
  return Subtract::Compute(x, y);
}
template <class T>
TW_INLINE Complex<T> operator*(Complex<T> x, Complex<T> y) {
  return Multiply::Compute(x, y);
}
template <class T>
TW_INLINE Complex<T> operator/(Complex<T> x, Complex<T> y) {
  return Divide::Compute(x, y);
}
template <class T>
TW_INLINE Complex<T> operator/(Complex<T> x, T y) {
  return {x.re / y, x.im / y};
}

template <class T>
TW_INLINE Complex<RealOf<T>> PartsOf(T x) {
  if constexpr (kIsComplex<T>) {
    return x;
  } else {
    return {x, 0};
  }
}

template <class T>
TW_INLINE T FromReal(RealOf<T> x) {
  if constexpr (kIsComplex<T>) {
    return {x, 0};
  } else {
    return x;
  }
}

template <class T>
TW_INLINE T Conjugate(T x) {
  if constexpr (kIsComplex<T>) x.im = -x.im;
  return x;
}

// The greater magnitude of the two parts.
template <class T>
TW_INLINE RealOf<T> Extent(T x) {
  return Max(Fabs(PartsOf(x).re), Fabs(PartsOf(x).im));
}

// What LAPACK chooses pivots by.
template <class T>
TW_INLINE RealOf<T> SumOfMagnitudes(T x) {
  return Fabs(PartsOf(x).re) + Fabs(PartsOf(x).im);
}

template <class T>
TW_INLINE void Exchange(T& x, T& y) {
  const T old = x;
  x = y;
  y = old;
}

// --- Pieces of the routines.

// Solves a x = b for a triangular `a`, with x in place of b. Element (i, j) of `a` is at
// i * down + j * across.
template <class T>
TW_INLINE void Substitute(const T* a, int n, int down, int across, bool is_lower,
                          bool has_unit_diagonal, T* x) {
  for (int step = 0; step < n; ++step) {
    const int i = is_lower ? step : n - 1 - step;
    const int first = is_lower ? 0 : i + 1;
    T rest = x[i];
    for (int j = first; j < first + step; ++j) rest = rest - a[i * down + j * across] * x[j];
    x[i] = has_unit_diagonal ? rest : rest / a[i * down + i * across];
  }
}

// Finds the reflector I - tau v v^H whose adjoint takes x to a real multiple of (1, 0, ...), and
// gives tau. That multiple replaces x[0], and v replaces the rest; v[0] is 1.
template <class T>
TW_INLINE T MakeReflector(T* x, int length) {
  using Real = RealOf<T>;
  Real scale = Fabs(PartsOf(x[0]).im);
  for (int i = 1; i < length; ++i) scale = Max(scale, Extent(x[i]));
  if (scale == 0) return T{};
  scale = Max(scale, Extent(x[0]));  // Keeps the squares in range.
  Real squares = 0;
  for (int i = 0; i < length; ++i) {
    x[i] = x[i] / scale;
    squares += PartsOf(x[i] * Conjugate(x[i])).re;
  }
  const T alpha = x[0];
  const Real beta = -CopySign(SquareRoot(squares), PartsOf(alpha).re);
  const T factor = FromReal<T>(1) / (alpha - FromReal<T>(beta));
  for (int i = 1; i < length; ++i) x[i] = x[i] * factor;
  x[0] = FromReal<T>(beta * scale);
  return (FromReal<T>(beta) - alpha) / beta;
}

// Multiplies x by I - tau v v^H. It takes v[0] to be 1.
template <class T>
TW_INLINE void Reflect(const T* v, T tau, int length, T* x) {
  if (Extent(tau) == 0) return;
  T along = x[0];
  for (int i = 1; i < length; ++i) along = along + Conjugate(v[i]) * x[i];
  along = tau * along;
  x[0] = x[0] - along;
  for (int i = 1; i < length; ++i) x[i] = x[i] - v[i] * along;
}

// --- The routines. The two solvers work on one column of `b` at a time.

struct Lu {
  template <class T>
  static TW_INLINE void Run(const MatrixBatch& batch, I64 problem) {
    const int n = batch.n;
    T* const a = batch.a.At<T>(problem);
    int status = 0;
    for (int j = 0; j < n; ++j) {
      T* const column = a + I64{j} * n;
      int best = j;
      for (int i = j + 1; i < n; ++i) {
        best = SumOfMagnitudes(column[i]) > SumOfMagnitudes(column[best]) ? i : best;
      }
      batch.vector.At<int>(problem)[j] = best + 1;
      for (int c = 0; c < n; ++c) Exchange(a[j + c * n], a[best + c * n]);
      const T pivot = column[j];
      if (SumOfMagnitudes(pivot) == 0) {
        if (status == 0) status = j + 1;
        continue;
      }
      for (int i = j + 1; i < n; ++i) {
        const T multiplier = column[i] / pivot;
        column[i] = multiplier;
        for (int c = j + 1; c < n; ++c) a[i + c * n] = a[i + c * n] - multiplier * a[j + c * n];
      }
    }
    *batch.status.At<int>(problem) = status;
  }
};

struct LuSolve {
  template <class T>
  static TW_INLINE void Run(const MatrixBatch& batch, I64 problem, I64 column) {
    const int n = batch.n;
    const T* const a = batch.a.At<T>(problem);
    T* const x = batch.b.At<T>(problem) + column * n;
    for (int i = 0; i < n; ++i) Exchange(x[i], x[batch.vector.At<int>(problem)[i] - 1]);
    Substitute(a, n, 1, n, /*is_lower=*/true, /*has_unit_diagonal=*/true, x);
    Substitute(a, n, 1, n, /*is_lower=*/false, /*has_unit_diagonal=*/false, x);
  }
};

struct TriangularSolve {
  template <class T>
  static TW_INLINE void Run(const MatrixBatch& batch, I64 problem, I64 column) {
    const int n = batch.n;
    Substitute(batch.a.At<T>(problem), n, batch.is_transposed ? n : 1, batch.is_transposed ? 1 : n,
               batch.is_lower != batch.is_transposed, batch.has_unit_diagonal,
               batch.b.At<T>(problem) + column * n);
  }
};

struct Cholesky {
  template <class T>
  static TW_INLINE void Run(const MatrixBatch& batch, I64 problem) {
    const int n = batch.n;
    T* const a = batch.a.At<T>(problem);
    int status = 0;
    for (int j = 0; j < n && status == 0; ++j) {
      T* const column = a + I64{j} * n;
      RealOf<T> pivot = PartsOf(column[j]).re;
      for (int i = 0; i < j; ++i) {
        T rest = column[i];
        for (int r = 0; r < i; ++r) rest = rest - Conjugate(a[r + i * n]) * column[r];
        column[i] = rest / PartsOf(a[i + i * n]).re;
        pivot -= PartsOf(column[i] * Conjugate(column[i])).re;
      }
      if (pivot <= 0) status = j + 1;
      column[j] = FromReal<T>(SquareRoot(pivot));
      for (int i = j + 1; i < n; ++i) column[i] = T{};
    }
    *batch.status.At<int>(problem) = status;
  }
};

struct Qr {
  template <class T>
  static TW_INLINE void Run(const MatrixBatch& batch, I64 problem) {
    const I64 m = batch.m;
    for (int j = 0; j < batch.k; ++j) {
      T* const v = batch.a.At<T>(problem) + j * (m + 1);
      const T tau = MakeReflector(v, batch.m - j);
      batch.vector.At<T>(problem)[j] = tau;
      for (int c = 1; c < batch.n - j; ++c) Reflect(v, Conjugate(tau), batch.m - j, v + c * m);
    }
  }
};

struct QrBasis {
  template <class T>
  static TW_INLINE void Run(const MatrixBatch& batch, I64 problem) {
    const I64 m = batch.m;
    for (int j = batch.n - 1; j >= 0; --j) {
      T* const column = batch.a.At<T>(problem) + j * m;
      T* const v = column + j;
      const T tau = j < batch.k ? batch.vector.At<T>(problem)[j] : T{};
      for (int c = 1; c < batch.n - j; ++c) Reflect(v, tau, batch.m - j, v + c * m);
      for (int i = 0; i < m; ++i) column[i] = i > j && j < batch.k ? T{} - tau * column[i] : T{};
      column[j] = FromReal<T>(1) - tau;
    }
  }
};

// Whether a routine's Run takes a column.
template <class Routine>
inline constexpr bool kIsByColumn = kIsSame<Routine, LuSolve> || kIsSame<Routine, TriangularSolve>;

}  // namespace tensorwire::ops::inline TW_ISA::small

#endif  // TENSORWIRE_KERNELS_OPS_SMALL_MATRICES_H_
