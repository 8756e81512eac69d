// A product is a fold where that is as fast as a library, since a fold fuses with its neighbours
// and needs no worker thread. So is one that BLAS cannot do.

#include "kernels/plan/product.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <utility>

#include "core/layout.h"
#include "core/status.h"
#include "kernels/plan/gemm.h"
#include "kernels/plan/views.h"

namespace tensorwire::plan {
namespace {

// Up to this many multiplications in all, a fold ends before a call has reached its thread.
constexpr double kFewMultiplications = 16'384;

// The operands are (batch..., rows, depth) and (batch..., depth, columns). A vector is one row on
// the left, and one column on the right.
struct ProductShape {
  double Multiplications() const {
    return static_cast<double>(ElementCount(result)) * static_cast<double>(depth);
  }

  Shape batch;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  Shape result;  // Without the row or the column of a vector.
};

Shape BatchOfMatrices(const Shape& shape) {
  return {shape.begin(), shape.end() - std::min<std::size_t>(shape.size(), 2)};
}

absl::StatusOr<ProductShape> ShapeOfProduct(DType dtype, const Shape& a, const Shape& b) {
  if (a.empty() || b.empty()) {
    return InvalidArgument(
        "the operands of matmul have shapes %s and %s, and each needs a dimension; to scale, use *",
        ToString(a), ToString(b));
  }
  const std::int64_t depth = b[b.size() - std::min<std::size_t>(b.size(), 2)];
  if (a.back() != depth) {
    return InvalidArgument(
        "the operands of matmul have shapes %s and %s, whose inner extents %d and %d differ",
        ToString(a), ToString(b), a.back(), depth);
  }
  const std::optional<Shape> batch = BroadcastShapes(BatchOfMatrices(a), BatchOfMatrices(b));
  if (!batch) {
    return InvalidArgument(
        "the operands of matmul have shapes %s and %s, whose batches do not broadcast", ToString(a),
        ToString(b));
  }
  ProductShape shape{*batch, 1, 1, depth, *batch};
  if (a.size() > 1) shape.result.push_back(shape.rows = a[a.size() - 2]);
  if (b.size() > 1) shape.result.push_back(shape.columns = b.back());
  TW_RETURN_IF_ERROR(CheckedByteSize(dtype, shape.result).status());
  return shape;
}

// With an extent of 1 that has `later` dimensions after it.
absl::StatusOr<Value> WithUnitAxis(TermGraph& graph, const Value& value, int later) {
  Shape shape = value.shape;
  shape.insert(shape.end() - later, 1);
  return Reshape(graph, value, std::move(shape));
}

// Broadcast to the batch, which becomes one dimension.
absl::StatusOr<Value> WithFlatBatch(TermGraph& graph, const Value& value, Shape batch) {
  const Shape matrix(value.shape.end() - 2, value.shape.end());
  batch.insert(batch.end(), matrix.begin(), matrix.end());
  TW_RETURN_IF_ERROR(CheckedByteSize(graph[value.term].dtype, batch).status());
  return Reshape(graph, {value.term, batch}, {-1, matrix[0], matrix[1]});
}

// It gives the result's elements in order, but not their shape.
absl::StatusOr<Value> ProductByFold(CallSite& site, Value a, Value b, const ProductShape& shape) {
  TermGraph& graph = site.graph();
  if (a.shape.size() > 1 && b.shape.size() > 1) {
    if (shape.result.size() == kMaxRank) {  // The fold needs one more dimension.
      TW_ASSIGN_OR_RETURN(a, WithFlatBatch(graph, a, shape.batch));
      TW_ASSIGN_OR_RETURN(b, WithFlatBatch(graph, b, shape.batch));
    }
    TW_ASSIGN_OR_RETURN(b, WithUnitAxis(graph, b, 2));
  }
  const int later = b.shape.size() > 1 ? 1 : 0;
  if (later > 0) {
    TW_ASSIGN_OR_RETURN(a, WithUnitAxis(graph, a, 0));
  }
  const std::size_t rank = std::max(a.shape.size(), b.shape.size());
  return SumOfProducts(site, a, b, AxisSet().set(rank - 1 - later));
}

// cuBLAS may refuse matrices that start less than a line apart, or complex ones less than a leading
// dimension.
bool HasUsualBatch(DType dtype, const Shape& shape, const View& view) {
  const auto [rows, columns] = std::pair(view.strides.end()[-2], view.strides.back());
  const std::int64_t line = columns == 1 ? shape.back() : shape.end()[-2];
  const std::int64_t least = KindOf(dtype) == DTypeKind::kComplex ? std::max(rows, columns) : line;
  return std::all_of(view.strides.begin(), view.strides.end() - 2,
                     [&](std::int64_t stride) { return stride == 0 || stride >= least; });
}

absl::StatusOr<Value> ProductByGemm(CallSite& site, const Value& a, const Value& b,
                                    const ProductShape& shape, bool tf32) {
  const DType own = site.DTypeOf(a);
  const DType dtype = own == DType::kComplex32 ? DType::kComplex64 : own;
  const auto operand = [&](const Value& value) {
    return RoutineCall::Operand{
        .value = site.Cast(value, dtype), .layout = Layout::kMatrices, .accepts = &HasUsualBatch};
  };
  const bool rounds = tf32 && (dtype == DType::kFloat32 || dtype == DType::kComplex64);
  TW_ASSIGN_OR_RETURN(const Values results,
                      site.Call({.routine = "gemm",
                                 .operands = {operand(a), operand(b)},
                                 .results = {{dtype, shape.result}},
                                 .attributes = {rounds ? 1 : 0},
                                 .work = static_cast<double>(ElementCount(shape.batch)) *
                                         GemmWork(dtype, shape.rows, shape.columns, shape.depth),
                                 .divisible = true}));
  return site.Cast(results[0], own);
}

// It gives the result's elements in order, but not their shape.
absl::StatusOr<Value> Multiplied(CallSite& site, const Value& a, const Value& b,
                                 const ProductShape& shape, bool tf32) {
  TermGraph& graph = site.graph();
  const bool suits_blas =
      KindOf(site.DTypeOf(a)) >= DTypeKind::kFloat && shape.depth > 1 &&
      shape.Multiplications() > kFewMultiplications &&
      std::max({shape.rows, shape.columns, shape.depth}) <= std::numeric_limits<int>::max();
  if (!suits_blas) return ProductByFold(site, a, b, shape);
  if (shape.rows > 1 && shape.columns > 1) return ProductByGemm(site, a, b, shape, tf32);

  // Many vectors that meet one matrix are the rows of a second.
  const auto is_one_matrix = [&](const Value& value, std::int64_t extent) {
    return extent > 1 && ElementCount(BatchOfMatrices(value.shape)) == 1;
  };
  const bool is_on_left = is_one_matrix(a, shape.rows);
  if (ElementCount(shape.batch) == 1 || !(is_on_left || is_one_matrix(b, shape.columns))) {
    return ProductByFold(site, a, b, shape);
  }
  TW_ASSIGN_OR_RETURN(const Value vectors, Reshape(graph, is_on_left ? b : a, {-1, shape.depth}));
  TW_ASSIGN_OR_RETURN(Value matrix, is_on_left ? Reshape(graph, a, {shape.rows, shape.depth})
                                               : Reshape(graph, b, {shape.depth, shape.columns}));
  if (is_on_left) {
    TW_ASSIGN_OR_RETURN(matrix, Transpose(graph, matrix, std::nullopt));
  }
  return MatMul(site, vectors, matrix, tf32);
}

absl::StatusOr<Values> LowerMatMul(CallSite& site) {
  const Value a = site.Operand(0);
  TW_ASSIGN_OR_RETURN(Value product, MatMul(site, a, site.Operand(1), site.attributes()[0] != 0));
  return Values{std::move(product)};
}

}  // namespace

absl::StatusOr<Value> MatMul(CallSite& site, const Value& a, const Value& b, bool tf32) {
  const DType dtype = site.DTypeOf(a);
  TW_ASSIGN_OR_RETURN(const ProductShape shape, ShapeOfProduct(dtype, a.shape, b.shape));
  if (shape.Multiplications() == 0) return Value{site.Constant(dtype, 0).term, shape.result};
  TW_ASSIGN_OR_RETURN(const Value product, Multiplied(site, a, b, shape, tf32));
  TW_RETURN_IF_ERROR(site.status());
  return Reshape(site.graph(), product, shape.result);
}

DType ProductDType(DType dtype) {
  if (dtype == DType::kFloat16 || dtype == DType::kBFloat16) return DType::kFloat32;
  return dtype == DType::kComplex32 ? DType::kComplex64 : dtype;
}

// The sum is a plain one. The compensation in the language's `sum` of float64 would cost several
// times as much as the products, and could not undo their rounding.
Value SumOfProducts(CallSite& site, const Value& x, const Value& y, AxisSet axes,
                    const Value* mask) {
  const DType own = site.DTypeOf(x);
  const DType dtype = ProductDType(own);
  const DTypeKind kind = KindOf(dtype);
  Value terms = site.Apply(kind == DTypeKind::kBool ? "logical_and" : "multiply",
                           {site.Cast(x, dtype), site.Cast(y, dtype)});
  if (mask != nullptr) terms = site.Apply("where", {*mask, terms, site.Constant(dtype, 0)});
  if (!site.status().ok()) return site.Cast(terms, own);  // Their number may overflow.
  for (std::size_t d = 0; d < terms.shape.size(); ++d) {
    if (terms.shape[d] == 1) axes.reset(d);
  }
  if (axes.none()) return site.Cast(terms, own);
  if (kind == DTypeKind::kBool) return site.Fold("max", terms, axes);
  const DType wide = kind == DTypeKind::kInteger ? DType::kInt64
                     : kind == DTypeKind::kFloat ? DType::kFloat64
                                                 : DType::kComplex128;
  return site.Cast(site.Fold("sum", site.Cast(terms, wide), axes), own);
}

std::span<const Intrinsic> ProductIntrinsics() {
  static constexpr auto kIntrinsics = std::to_array<Intrinsic>({{"matmul", &LowerMatMul}});
  return kIntrinsics;
}

}  // namespace tensorwire::plan
