#include "kernels/plan/adjoints.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "core/layout.h"
#include "core/status.h"
#include "kernels/plan/fit.h"
#include "kernels/plan/matrices.h"
#include "kernels/plan/product.h"
#include "kernels/plan/views.h"

namespace tensorwire::plan {
namespace {

absl::StatusOr<Values> LowerFit(CallSite& site) {
  const std::size_t last = site.operand_count() - 1;
  Values parts;
  for (std::size_t i = 0; i < last; ++i) parts.push_back(site.Operand(i));
  TW_ASSIGN_OR_RETURN(const Value total, Fit(site, parts, site.ShapeOf(last)));
  return Values{total};
}

// The sum over a whole batch is one product, whose inner axis runs through all of the batch.
absl::StatusOr<Values> LowerFitProduct(CallSite& site) {
  using matrices::BatchOf, matrices::ColumnsOf, matrices::RowsOf;
  Value a = site.Operand(0);
  Value b = site.Operand(1);
  const Value like = {kNone, site.ShapeOf(2)};
  const Shape batch = BroadcastShapes(BatchOf(a), BatchOf(b)).value_or(Shape{});
  if (ElementCount(batch) > 1 && ElementCount(BatchOf(like)) == 1) {
    const auto stacked = [&](const Value& each) -> absl::StatusOr<Value> {
      Shape all = batch;
      all.insert(all.end(), {RowsOf(each), ColumnsOf(each)});
      TW_RETURN_IF_ERROR(CheckedByteSize(site.DTypeOf(each), all).status());
      const std::int64_t rows = ElementCount(batch) * RowsOf(each);
      return Reshape(site.graph(), {each.term, all}, {rows, ColumnsOf(each)});
    };
    TW_ASSIGN_OR_RETURN(a, stacked(matrices::Transposed(site, a)));
    TW_ASSIGN_OR_RETURN(b, stacked(b));
    a = matrices::Transposed(site, a);
  }
  TW_ASSIGN_OR_RETURN(const Value product, MatMul(site, a, b, site.attributes()[0] != 0));
  TW_ASSIGN_OR_RETURN(const Value total, Fit(site, {product}, like.shape));
  return Values{total};
}

absl::StatusOr<Values> ReshapeOperand(CallSite& site, const Shape& shape) {
  TW_ASSIGN_OR_RETURN(const Value reshaped, Reshape(site.graph(), site.Operand(0), shape));
  return Values{reshaped};
}

absl::StatusOr<Values> LowerReshapeLike(CallSite& site) {
  return ReshapeOperand(site, site.ShapeOf(1));
}

absl::StatusOr<Values> LowerExpandIfVector(CallSite& site) {
  Shape shape = site.ShapeOf(0);
  if (site.ShapeOf(1).size() == 1) shape.insert(shape.end() + 1 + site.attributes()[0], 1);
  return ReshapeOperand(site, shape);
}

absl::StatusOr<Values> LowerMatrixTranspose(CallSite& site) {
  return Values{matrices::Transposed(site, site.Operand(0))};
}

// Slices of tensors along the axis that is the intrinsic's attribute.
class AxisSlicer {
 public:
  AxisSlicer(CallSite& site, std::int64_t axis) : site_(site), axis_(axis) {}

  std::int64_t ExtentOf(const Shape& shape) const { return shape[axis_]; }

  Value Read(const Value& x, std::int64_t start, std::int64_t stop, std::int64_t step = 1) const {
    Shape places;
    return site_.Keep(Select(site_.graph(), x, SliceAlong(axis_, start, stop, step), places), x);
  }

  Value Write(const Value& x, std::int64_t start, std::int64_t step, const Value& values) const {
    const std::vector<Selection> slice = SliceAlong(axis_, start, ExtentOf(x.shape), step);
    return site_.Keep(Update(site_.graph(), x, slice, values, {}), x);
  }

 private:
  CallSite& site_;
  const std::int64_t axis_;
};

absl::StatusOr<AxisSlicer> SlicerOf(CallSite& site) {
  TW_ASSIGN_OR_RETURN(const Shape axis,
                      ResolveAxes(ir::Axes{{site.attributes()[0]}}, site.ShapeOf(0).size()));
  return AxisSlicer(site, axis[0]);
}

absl::StatusOr<Values> LowerSplitLike(CallSite& site) {
  TW_ASSIGN_OR_RETURN(const AxisSlicer along, SlicerOf(site));
  const Value whole = site.Operand(0);
  Values parts;
  std::int64_t start = 0;
  for (std::size_t i = 1; i < site.operand_count(); ++i) {
    const std::int64_t stop = start + along.ExtentOf(site.ShapeOf(i));
    parts.push_back(along.Read(whole, std::exchange(start, stop), stop));
  }
  return parts;
}

// Each pair of steps is one step of a recurrence that is half as long, and gives the odd elements.
// So the work is linear, in a logarithmic number of stages.
Value Recur(CallSite& site, const AxisSlicer& along, const Value& a, const Value& b) {
  const std::int64_t n = along.ExtentOf(b.shape);
  if (n < 2 || ElementCount(b.shape) == 0) return b;
  const auto step = [&](std::int64_t first, const Value& before) {
    // The product of several factors may overflow, though all that they carry is 0.
    const Value product = site.Apply("multiply", {along.Read(a, first, n, 2), before});
    const Value carried = site.Apply("where", {site.Cast(before, DType::kBool), product, before});
    return site.Apply("add", {along.Read(b, first, n, 2), carried});
  };
  const auto stored = [&](const Value& x) { return Value{site.graph().Store(x.term), x.shape}; };
  const Value factors =
      site.Apply("multiply", {along.Read(a, 1, n, 2), along.Read(a, 0, n - 1, 2)});
  const Value terms = step(1, along.Read(b, 0, n - 1, 2));
  const Value odd = Recur(site, along, stored(factors), stored(terms));
  const Value even = step(2, along.Read(odd, 0, (n - 1) / 2));
  return along.Write(along.Write(b, 1, 2, odd), 2, 2, even);
}

absl::StatusOr<Values> LowerLinearRecurrence(CallSite& site) {
  TW_ASSIGN_OR_RETURN(const AxisSlicer along, SlicerOf(site));
  const Value a = site.Operand(0);
  return Values{Recur(site, along, a, site.Operand(1))};
}

absl::StatusOr<Values> LowerRowsLike(CallSite& site) {
  Shape shape = site.ShapeOf(0);
  shape.insert(shape.begin(), std::max<std::int64_t>(site.Integer(1), 1));
  return Values{{site.Constant(site.ResultDType(0), 0).term, shape}};
}

absl::StatusOr<Values> LowerTrueIf0d(CallSite& site) {
  for (std::size_t i = 1; i < site.operand_count(); ++i) {
    if (!site.ShapeOf(i).empty()) return Values{site.Operand(0)};
  }
  return Values{{site.Constant(DType::kBool, 1).term, site.ShapeOf(0)}};
}

absl::StatusOr<Values> LowerGradSeed(CallSite& site) {
  if (site.ShapeOf(0).empty()) return Values{site.Constant(site.ResultDType(0), 1)};
  return InvalidArgument(
      "grad needs a y with no dimensions, not of shape %s; for the derivative of an elementwise "
      "function at each element, use grad(sum(y), x)",
      ToString(site.ShapeOf(0)));
}

absl::StatusOr<Values> LowerFirstOperand(CallSite& site) { return Values{site.Operand(0)}; }

absl::StatusOr<Values> LowerShield(CallSite& site) {
  std::optional<Shape> both = BroadcastShapes(site.ShapeOf(0), site.ShapeOf(1));
  if (!both) return absl::InternalError("a cotangent does not broadcast with its factor");
  return Values{{site.Operand(0).term, *std::move(both)}};
}

}  // namespace

std::span<const Intrinsic> AdjointIntrinsics() {
  static constexpr auto kIntrinsics = std::to_array<Intrinsic>({
      {"fit", &LowerFit},
      {"fit_product", &LowerFitProduct},
      {"reshape_like", &LowerReshapeLike},
      {"split_like", &LowerSplitLike},
      {"expand_if_vector", &LowerExpandIfVector},
      {"matrix_transpose", &LowerMatrixTranspose},
      {"linear_recurrence", &LowerLinearRecurrence},
      {"rows_like", &LowerRowsLike},
      {"true_if_0d", &LowerTrueIf0d},
      {"grad_seed", &LowerGradSeed},
      {"stop_gradient", &LowerFirstOperand},
      {"shield", &LowerShield},
      {"power_log", &LowerFirstOperand},
  });
  return kIntrinsics;
}

}  // namespace tensorwire::plan
