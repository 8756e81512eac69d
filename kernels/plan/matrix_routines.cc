#include "kernels/plan/matrix_routines.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/status.h"
#include "kernels/plan/matrices.h"

namespace tensorwire::plan {
namespace {

using matrices::BatchOf;
using matrices::ColumnsOf;
using matrices::RowsOf;
using ops::MatrixBatch;

// LAPACK and cuSOLVER count elements in 32 bits. The iterative routines' workspaces have up to five
// times the square of the shorter side.
constexpr std::int64_t kMostMatrixElements = (std::int64_t{1} << 31) - 1;
constexpr std::int64_t kLongestSpectrum = 1 << 14;

// A call's attributes, which the triangle's follow.
struct MatrixSizes {
  std::int64_t count, m, n, k = 0;
};

MatrixSizes SizesOf(const Value& a, std::int64_t k = 0) {
  return {ElementCount(BatchOf(a)), RowsOf(a), ColumnsOf(a), k};
}

// What one real matrix costs. In a small one, the passes over its elements and the calls take
// longer than the arithmetic does.
struct MatrixWork {
  double arithmetic;
  double per_element;
};

double Product(std::int64_t a, std::int64_t b, std::int64_t c) {
  return static_cast<double>(a) * static_cast<double>(b) * static_cast<double>(c);
}

absl::Status CheckMatrixSize(const CallSite& site, std::int64_t rows, std::int64_t columns) {
  if (columns == 0 || rows <= kMostMatrixElements / columns) return absl::OkStatus();
  return InvalidArgument("%s needs a matrix of %d x %d elements; the limit is 2**31 - 1",
                         site.name(), rows, columns);
}

// Completes a call that has its operands and results, and makes it.
absl::StatusOr<Values> CallOnBatch(CallSite& site, MatrixRoutine routine, MatrixSizes sizes,
                                   MatrixWork work, RoutineCall call) {
  const auto [count, m, n, k] = sizes;
  TW_RETURN_IF_ERROR(CheckMatrixSize(site, m, n));
  TW_RETURN_IF_ERROR(CheckMatrixSize(site, m, k));
  if (routine >= MatrixRoutine::kEigh && n > kLongestSpectrum) {
    return InvalidArgument(
        "%s needs %d eigenvalues or singular values of a matrix; the limit is %d", site.name(), n,
        kLongestSpectrum);
  }
  const bool is_complex = KindOf(site.DTypeOf(call.operands[0].value)) == DTypeKind::kComplex;
  constexpr double kPerMatrix = 100;
  const double each = work.arithmetic + work.per_element * Product(m, std::max(n, k), 1);
  call.routine = kMatrixRoutineNames[static_cast<int>(routine)];
  call.attributes.insert(call.attributes.begin(), {count, m, n, k});
  call.work = static_cast<double>(count) * (kPerMatrix + (is_complex ? 4 : 1) * each);
  call.divisible = count > 1;
  call.most_pieces = std::max<std::int64_t>(count, 1);
  return site.Call(std::move(call));
}

RoutineCall::Operand Overwritten(const Value& value, Layout layout = Layout::kColumnMajor) {
  return {value, layout, /*is_overwritten=*/true};
}

RoutineCall::Result InPlaceOf(const CallSite& site, int operand, const Value& value,
                              Layout layout = Layout::kColumnMajor) {
  return {site.DTypeOf(value), value.shape, layout, operand};
}

RoutineCall::Result StatusOfEach(const Value& a) { return {DType::kInt32, BatchOf(a)}; }

MatrixSizes SizesOfSystems(const Value& a, const Value& rows) {
  const MatrixSizes sizes = SizesOf(a);
  if (ElementCount(a.shape) == 0) return sizes;
  return SizesOf(a, ElementCount(rows.shape) / (sizes.count * sizes.n));
}

Spectrum SpectrumOf(Values results) {
  results.resize(4, {kNone});
  return {results[0], results[1], results[2], results[3]};
}

// Which of a batch's arrays each operand and each result of a call is.
struct MatrixRoles {
  using List = std::array<MatrixBatch::Arrays MatrixBatch::*, 4>;
  List inputs, outputs;
};

MatrixRoles RolesOf(MatrixRoutine routine) {
  constexpr auto kA = &MatrixBatch::a;
  constexpr auto kB = &MatrixBatch::b;
  constexpr auto kVector = &MatrixBatch::vector;
  constexpr auto kStatus = &MatrixBatch::status;
  switch (routine) {
    case MatrixRoutine::kLu:
    case MatrixRoutine::kQr:
    case MatrixRoutine::kQrBasis:
      return {{kA, kVector}, {kA, kVector, kStatus}};
    case MatrixRoutine::kLuSolve:
    case MatrixRoutine::kTriangularSolve:
      return {{kA, kB, kVector}, {kB}};
    case MatrixRoutine::kCholesky:
      return {{kA}, {kA, kStatus}};
    case MatrixRoutine::kEigh:
    case MatrixRoutine::kEig:
    case MatrixRoutine::kSvd:
      return {{kA}, {kVector, kStatus, kB, &MatrixBatch::c}};
  }
  std::abort();
}

}  // namespace

absl::StatusOr<LuFactors> CallLu(CallSite& site, const Value& a) {
  const std::int64_t n = RowsOf(a);
  TW_ASSIGN_OR_RETURN(
      const Values results,
      CallOnBatch(
          site, MatrixRoutine::kLu, SizesOf(a), {Product(n, n, n) * 2 / 3, 30},
          {.operands = {Overwritten(a)},
           .results = {InPlaceOf(site, 0, a), {DType::kInt32, BatchOf(a, {n})}, StatusOfEach(a)}}));
  return LuFactors{results[0], results[1]};
}

absl::StatusOr<Value> CallLuSolve(CallSite& site, const LuFactors& lu, const Value& rows) {
  const MatrixSizes sizes = SizesOfSystems(lu.factors, rows);
  // A library that searches a column of NaN may name a row that does not exist.
  const auto row = [&](std::int64_t number) {
    return site.Constant(DType::kInt32, static_cast<double>(number));
  };
  const Value pivots = site.Apply("clip", {lu.pivots, row(1), row(sizes.n)});
  TW_ASSIGN_OR_RETURN(const Values results,
                      CallOnBatch(site, MatrixRoutine::kLuSolve, sizes,
                                  {2 * Product(sizes.n, sizes.n, sizes.k), 20},
                                  {.operands = {{lu.factors, Layout::kColumnMajor},
                                                Overwritten(rows, Layout::kRowMajor),
                                                {pivots}},
                                   .results = {InPlaceOf(site, 1, rows, Layout::kRowMajor)}}));
  return results[0];
}

// A dense matrix needs no copy. If it is row-major, the routine sees its transpose.
absl::StatusOr<Value> CallTriangularSolve(CallSite& site, const Value& a, Triangle triangle,
                                          const Value& rows) {
  const MatrixSizes sizes = SizesOfSystems(a, rows);
  const bool is_row_major = site.graph().AccessOf(a.term, a.shape.size()).view.strides.back() == 1;
  TW_ASSIGN_OR_RETURN(
      const Values results,
      CallOnBatch(
          site, MatrixRoutine::kTriangularSolve, sizes, {Product(sizes.n, sizes.n, sizes.k), 10},
          {.operands = {{a, is_row_major ? Layout::kRowMajor : Layout::kColumnMajor},
                        Overwritten(rows, Layout::kRowMajor)},
           .results = {InPlaceOf(site, 1, rows, Layout::kRowMajor)},
           .attributes = {triangle.is_lower != is_row_major, triangle.is_transposed != is_row_major,
                          triangle.has_unit_diagonal}}));
  return results[0];
}

// The routine sees the transpose of a row-major matrix, and its factor is the transpose too.
absl::StatusOr<CholeskyFactor> CallCholesky(CallSite& site, const Value& a) {
  const std::int64_t n = RowsOf(a);
  TW_ASSIGN_OR_RETURN(
      const Values results,
      CallOnBatch(site, MatrixRoutine::kCholesky, SizesOf(a), {Product(n, n, n) / 3, 20},
                  {.operands = {Overwritten(a, Layout::kRowMajor)},
                   .results = {InPlaceOf(site, 0, a, Layout::kRowMajor), StatusOfEach(a)}}));
  return CholeskyFactor{results[0], results[1]};
}

absl::StatusOr<Reflectors> CallQr(CallSite& site, const Value& a) {
  const MatrixSizes sizes = SizesOf(a, std::min(RowsOf(a), ColumnsOf(a)));
  TW_ASSIGN_OR_RETURN(
      const Values results,
      CallOnBatch(site, MatrixRoutine::kQr, sizes, {2 * Product(sizes.m, sizes.n, sizes.k), 100},
                  {.operands = {Overwritten(a)},
                   .results = {InPlaceOf(site, 0, a), {site.DTypeOf(a), BatchOf(a, {sizes.k})}}}));
  return Reflectors{results[0], results[1]};
}

absl::StatusOr<Value> CallQrBasis(CallSite& site, const Reflectors& reflectors) {
  const auto& [a, tau] = reflectors;
  const MatrixSizes sizes = SizesOf(a, tau.shape.back());
  const double arithmetic =
      4 * Product(sizes.m, sizes.n, sizes.k) - 2 * Product(sizes.m, sizes.k, sizes.k);
  TW_ASSIGN_OR_RETURN(
      const Values results,
      CallOnBatch(site, MatrixRoutine::kQrBasis, sizes, {arithmetic, 100},
                  {.operands = {Overwritten(a), {tau}}, .results = {InPlaceOf(site, 0, a)}}));
  return results[0];
}

// Much of these three is bound by memory, so their arithmetic is that of a matrix product that
// takes as long.

absl::StatusOr<Spectrum> CallEigh(CallSite& site, const Value& a, bool with_vectors) {
  const std::int64_t n = RowsOf(a);
  RoutineCall call{
      .operands = {Overwritten(a)},
      .results = {{matrices::RealDType(site.DTypeOf(a)), BatchOf(a, {n})}, StatusOfEach(a)}};
  if (with_vectors) call.results.push_back(InPlaceOf(site, 0, a));
  const MatrixWork work = {(with_vectors ? 7 : 3) * Product(n, n, n),
                           with_vectors ? 1000.0 : 500.0};
  TW_ASSIGN_OR_RETURN(Values results,
                      CallOnBatch(site, MatrixRoutine::kEigh, SizesOf(a), work, std::move(call)));
  return SpectrumOf(std::move(results));
}

absl::StatusOr<Spectrum> CallEig(CallSite& site, const Value& a, bool with_vectors) {
  const std::int64_t n = RowsOf(a);
  const DType dtype = site.DTypeOf(a);
  RoutineCall call{.operands = {Overwritten(a)},
                   .results = {{matrices::ComplexDType(dtype), BatchOf(a, {n})}, StatusOfEach(a)}};
  if (with_vectors) call.results.push_back({dtype, a.shape, Layout::kColumnMajor});
  const MatrixWork work = {(with_vectors ? 30 : 20) * Product(n, n, n), 3000};
  TW_ASSIGN_OR_RETURN(Values results,
                      CallOnBatch(site, MatrixRoutine::kEig, SizesOf(a), work, std::move(call)));
  return SpectrumOf(std::move(results));
}

absl::StatusOr<Spectrum> CallSvd(CallSite& site, const Value& a, SingularVectors vectors) {
  const DType dtype = site.DTypeOf(a);
  MatrixSizes sizes = SizesOf(a);
  auto& [count, m, n, k] = sizes;
  RoutineCall call{.operands = {Overwritten(a)},
                   .results = {{matrices::RealDType(dtype), BatchOf(a, {n})}, StatusOfEach(a)}};
  MatrixWork work = {2 * Product(m, n, n) + 7 * Product(n, n, n), 700};
  if (vectors != SingularVectors::kAbsent) {
    k = vectors == SingularVectors::kFull ? m : n;
    call.results.push_back({dtype, BatchOf(a, {m, k}), Layout::kColumnMajor});
    call.results.push_back({dtype, BatchOf(a, {n, n}), Layout::kColumnMajor});
    work = {work.arithmetic + 4 * Product(m, n, k) + 7 * Product(n, n, n), 1500};
  }
  TW_ASSIGN_OR_RETURN(Values results,
                      CallOnBatch(site, MatrixRoutine::kSvd, sizes, work, std::move(call)));
  return SpectrumOf(std::move(results));
}

MatrixRoutine MatrixRoutineOf(const LibraryCall& call) {
  return static_cast<MatrixRoutine>(std::ranges::find(kMatrixRoutineNames, call.routine) -
                                    std::begin(kMatrixRoutineNames));
}

MatrixBatch MatrixBatchOf(const LibraryCall& call, std::span<std::byte* const> buffers) {
  const auto attribute = [&](std::size_t i) {
    return i < call.attributes.size() ? static_cast<int>(call.attributes[i]) : 0;
  };
  MatrixBatch batch{.count = call.attributes[0],
                    .m = attribute(1),
                    .n = attribute(2),
                    .k = attribute(3),
                    .is_lower = attribute(4) != 0,
                    .is_transposed = attribute(5) != 0,
                    .has_unit_diagonal = attribute(6) != 0};
  const auto fill = [&](const MatrixRoles::List& roles, std::span<const LibraryCall::Operand> all) {
    for (std::size_t i = 0; i < all.size(); ++i) {
      const auto size = static_cast<std::int64_t>(SizeOf(all[i].dtype));
      batch.*roles[i] = {buffers.empty() ? nullptr : all[i].In<char>(buffers),
                         ElementCount(all[i].shape) / batch.count * size};
    }
  };
  const MatrixRoles roles = RolesOf(MatrixRoutineOf(call));
  fill(roles.inputs, call.inputs);
  fill(roles.outputs, call.outputs);
  return batch;
}

MatrixBatch PartOfBatch(MatrixBatch batch, std::int64_t first, std::int64_t most) {
  batch.count = std::min(most, batch.count - first);
  for (MatrixBatch::Arrays* arrays : {&batch.a, &batch.b, &batch.c, &batch.vector, &batch.status}) {
    if (arrays->first != nullptr) arrays->first = arrays->At<char>(first);
  }
  return batch;
}

}  // namespace tensorwire::plan
