#include "kernels/plan/fourier.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "core/layout.h"
#include "core/status.h"
#include "kernels/plan/views.h"

namespace tensorwire::plan {
namespace {

bool HasRealSide(FourierKind kind) {
  return kind == FourierKind::kFromReal || kind == FourierKind::kToReal;
}

// What the other axes get, beside the one that a real transform halves.
FourierKind ComplexKindOf(FourierKind kind) {
  if (kind == FourierKind::kFromReal) return FourierKind::kForward;
  return kind == FourierKind::kToReal ? FourierKind::kInverse : kind;
}

DType TransformedDType(FourierKind kind, DType input) {
  const bool is_single = input == DType::kFloat32 || input == DType::kComplex64;
  if (kind == FourierKind::kToReal) return is_single ? DType::kFloat32 : DType::kFloat64;
  return is_single ? DType::kComplex64 : DType::kComplex128;
}

absl::StatusOr<Value> CutOrPadded(CallSite& site, Value x, const Shape& shape) {
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (x.shape[axis] <= shape[axis]) continue;
    Shape places;
    TW_ASSIGN_OR_RETURN(x, Select(site.graph(), x, SliceAlong(axis, 0, shape[axis]), places));
  }
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (x.shape[axis] == shape[axis]) continue;
    Value zeros = {site.Constant(site.DTypeOf(x), 0).term, x.shape};
    zeros.shape[axis] = shape[axis] - x.shape[axis];
    TW_ASSIGN_OR_RETURN(x, Concat(site.graph(), std::array{x, zeros}, axis));
  }
  return x;
}

// Part by part, since a complex product would turn an infinity into NaN.
Value TimesReal(CallSite& site, const Value& x, double factor) {
  if (KindOf(site.DTypeOf(x)) != DTypeKind::kComplex) {
    return site.Apply("multiply", {x, site.Constant(site.DTypeOf(x), factor)});
  }
  const Value re = TimesReal(site, site.Apply("real", {x}), factor);
  const Value im = TimesReal(site, site.Apply("imag", {x}), factor);
  return site.Apply("make_complex", {re, im});
}

// The axes of one call, [first, end), in a tensor of some shape.
struct AxisRun {
  // Up to `most` adjacent axes, from `last` down. Extents of 1 do not interrupt them.
  AxisRun(const Shape& shape, AxisSet axes, std::int64_t last, std::size_t most)
      : first(last), end(last + 1) {
    for (std::int64_t axis = last; axis >= 0 && taken.count() < most; --axis) {
      if (shape[axis] == 1) continue;
      if (!axes[axis]) break;
      taken.set(axis);
      first = axis;
    }
    outer = ElementCount(Shape(shape.begin(), shape.begin() + first));
    inner = ElementCount(Shape(shape.begin() + end, shape.end()));
    slab = ElementCount(shape) / outer;
  }

  // cuFFT has one batch dimension, so with both it takes a launch for each slab. That beats moving
  // the axes and moving them back if the slabs are few or large.
  bool SuitsCufft(FourierKind kind) const {
    if (HasRealSide(kind)) return inner == 1;
    return outer == 1 || inner == 1 || outer <= 4 || slab >= 1 << 19;
  }

  // At some odd lengths cuFFT takes two real transforms as the parts of one complex transform. A
  // NaN or a huge value in one would then spoil the other.
  bool IsPairedByCufft(FourierKind kind, std::int64_t length) const {
    return HasRealSide(kind) && outer > 1 && length % 2 != 0;
  }

  std::int64_t first;
  std::int64_t end;
  AxisSet taken;
  std::int64_t outer;
  std::int64_t inner;
  std::int64_t slab;
};

// In the spectrum of reals, the terms at frequency 0 of the halved axis are the conjugates of those
// at the opposite frequencies of the other axes. So are those at half of an even length. NumPy
// ignores whatever breaks that symmetry, and cuFFT's result is undefined unless it is taken out.
absl::StatusOr<Value> MadeHermitian(CallSite& site, const Value& x, const AxisRun& run,
                                    std::int64_t length) {
  const std::vector<Selection> edges = length % 2 == 0
                                           ? SliceAlong(run.end - 1, 0, length, length / 2)
                                           : SliceAlong(run.end - 1, 0, 1);
  Shape places;
  TW_ASSIGN_OR_RETURN(Value terms, Select(site.graph(), x, edges, places));
  if (run.taken.count() == 1) {
    terms = site.Cast(site.Apply("real", {terms}), site.DTypeOf(x));
  } else {
    terms = TimesReal(site, terms, 0.5);
    Value opposite = terms;
    for (std::int64_t axis = run.first; axis < run.end - 1; ++axis) {
      if (!run.taken[axis]) continue;
      const Value negated = site.Apply("negative", {site.Iota({x.shape[axis]})});
      TW_ASSIGN_OR_RETURN(opposite, Take(site.graph(), opposite, negated, axis));
    }
    terms = site.Apply("add", {terms, site.Apply("conj", {opposite})});
  }
  return Update(site.graph(), x, edges, terms, {});
}

// cuFFT reads reals in pairs.
bool StartsAtAPair(DType dtype, const Shape& /*shape*/, const View& view) {
  return KindOf(dtype) == DTypeKind::kComplex || view.offset % 2 == 0;
}

// `full` is the shape with every length in full, which for a real transform is that of the reals.
absl::StatusOr<Value> CallFft(CallSite& site, Value x, FourierKind kind, const Shape& full,
                              const AxisRun& run) {
  double work_each = 0;
  std::int64_t longest = 1;
  for (std::int64_t axis = run.first; axis < run.end; ++axis) {
    work_each += (HasLargePrimeFactor(full[axis]) ? 25 : 5) * std::log2(full[axis]);
    longest = std::max(longest, full[axis]);
  }
  // The CPU can stop between lines. A GPU stops only between slabs, but is done with one of this
  // size in a few milliseconds.
  constexpr std::int64_t kQuickSlab = 1 << 28;
  const std::int64_t pieces = run.outer * (run.slab <= kQuickSlab ? run.slab / longest : 1);

  const std::int64_t last = run.end - 1;
  Shape result = full;
  if (kind == FourierKind::kFromReal) result[last] = full[last] / 2 + 1;
  const bool is_overwritten = kind == FourierKind::kToReal && site.graph().options().suit_cufft;
  if (is_overwritten) {
    TW_ASSIGN_OR_RETURN(x, MadeHermitian(site, x, run, full[last]));
  }
  const double elements = static_cast<double>(ElementCount(full)) / (HasRealSide(kind) ? 2 : 1);
  TW_ASSIGN_OR_RETURN(
      const Values results,
      site.Call({.routine = "fft",
                 .operands = {{x, Layout::kRowMajor, is_overwritten, &StartsAtAPair}},
                 .results = {{TransformedDType(kind, site.DTypeOf(x)), result}},
                 .attributes = {static_cast<std::int64_t>(kind), run.first, run.end},
                 .work = work_each * elements,
                 .divisible = true,
                 .most_pieces = pieces}));
  return results[0];
}

absl::StatusOr<Value> TransformAxes(CallSite& site, Value x, FourierKind kind, const Shape& full,
                                    AxisSet axes, std::int64_t last);

// Complex transforms, along any axes.
absl::StatusOr<Value> TransformRest(CallSite& site, const Value& x, FourierKind kind,
                                    AxisSet axes) {
  for (std::int64_t last = std::ssize(x.shape) - 1; last >= 0; --last) {
    if (!axes[last] || x.shape[last] == 1) continue;
    return TransformAxes(site, x, ComplexKindOf(kind), x.shape, axes, last);
  }
  return x;
}

// Moves the axes to the end, transforms them there, and gives a view with them back in place.
absl::StatusOr<Value> TransformAtTheEnd(CallSite& site, Value x, FourierKind kind,
                                        const Shape& full, AxisSet axes, std::int64_t last) {
  const std::int64_t rank = std::ssize(full);
  ir::Axes order(std::in_place, rank);
  std::iota(order->begin(), order->end(), 0);
  std::ranges::stable_sort(*order, {}, [&](std::int64_t d) { return d == last ? 2 : +axes[d]; });
  ir::Axes back(std::in_place, rank);
  Shape moved_full;
  AxisSet moved_axes;
  for (std::int64_t d = 0; d < rank; ++d) {
    (*back)[(*order)[d]] = d;
    moved_full.push_back(full[(*order)[d]]);
    moved_axes[d] = axes[(*order)[d]];
  }
  TW_ASSIGN_OR_RETURN(x, Transpose(site.graph(), x, order));
  TW_ASSIGN_OR_RETURN(x, TransformAxes(site, x, kind, moved_full, moved_axes, rank - 1));
  return Transpose(site.graph(), x, back);
}

// Each term of a half spectrum stands for its mirror image too, unless it is its own.
Value DoubledIfMirrored(CallSite& site, const Value& x, std::int64_t axis, std::int64_t length) {
  Shape line(x.shape.size(), 1);
  line[axis] = x.shape[axis];
  const Value twice = site.Apply("multiply", {site.Iota(line), site.Constant(2)});
  const Value is_mirrored =
      site.Cast(site.Apply("remainder", {twice, site.Constant(length)}), DType::kBool);
  return site.Apply("where", {is_mirrored, site.Apply("add", {x, x}), x});
}

// A real transform along the last axis alone, by way of a complex one.
absl::StatusOr<Value> TransformAsComplex(CallSite& site, Value x, FourierKind kind,
                                         const Shape& full, std::int64_t last) {
  const AxisRun run(full, AxisSet().set(last), last, 1);
  if (kind == FourierKind::kToReal) {
    TW_ASSIGN_OR_RETURN(x, MadeHermitian(site, x, run, full[last]));
    TW_ASSIGN_OR_RETURN(x, CutOrPadded(site, DoubledIfMirrored(site, x, last, full[last]), full));
    TW_ASSIGN_OR_RETURN(x, CallFft(site, x, FourierKind::kInverse, full, run));
    return site.Apply("real", {x});
  }
  x = site.Cast(x, TransformedDType(kind, site.DTypeOf(x)));
  TW_ASSIGN_OR_RETURN(x, CallFft(site, x, FourierKind::kForward, full, run));
  Shape half = full;
  half[last] = full[last] / 2 + 1;
  return CutOrPadded(site, x, half);
}

// `last` is one of the axes, and the one that a real transform halves. Its length is not 1.
absl::StatusOr<Value> TransformAxes(CallSite& site, Value x, FourierKind kind, const Shape& full,
                                    AxisSet axes, std::int64_t last) {
  // Along one axis, the CPU gets reals without overwriting their spectrum, which spares a copy.
  const bool suit_cufft = site.graph().options().suit_cufft;
  const bool is_alone = kind == FourierKind::kToReal && !suit_cufft;
  const AxisRun run(full, axes, last, is_alone ? 1 : FourierBatch::kMostAxes);
  if (suit_cufft && !run.SuitsCufft(kind))
    return TransformAtTheEnd(site, x, kind, full, axes, last);
  const bool is_paired = suit_cufft && run.IsPairedByCufft(kind, full[last]);
  const AxisSet rest = axes & ~(is_paired ? AxisSet().set(last) : run.taken);
  const auto transform = [&] {
    return is_paired ? TransformAsComplex(site, x, kind, full, last)
                     : CallFft(site, x, kind, full, run);
  };
  if (kind == FourierKind::kToReal) {
    TW_ASSIGN_OR_RETURN(x, TransformRest(site, x, kind, rest));
    return transform();
  }
  TW_ASSIGN_OR_RETURN(x, transform());
  return TransformRest(site, x, kind, rest);
}

// NumPy takes the axes one at a time, which shows if one is given twice.
absl::StatusOr<Value> TransformInTurn(CallSite& site, const Value& operand, FourierKind kind,
                                      const Shape& axes, const Shape& lengths) {
  Value x = operand;
  const std::size_t last = axes.size() - 1;
  for (std::size_t turn = 0; turn <= last; ++turn) {
    const std::size_t i = kind == FourierKind::kToReal ? turn : last - turn;
    const FourierKind own = i == last ? kind : ComplexKindOf(kind);
    TW_ASSIGN_OR_RETURN(x, Fourier(site, x, own, {axes[i]}, {lengths[i]}));
  }
  return x;
}

// What an intrinsic's attributes and lengths ask for.
struct Transform {
  Value Scaled(CallSite& site, const Value& x) const {
    if (scale == ir::FourierScale::kOne) return x;
    return TimesReal(site, x, 1 / (scale == ir::FourierScale::kN ? n : std::sqrt(n)));
  }

  FourierKind kind;
  ir::FourierScale scale;
  Shape axes;
  Shape lengths = {};
  double n = 1;
  bool repeats_an_axis = false;
};

// `operand` is the one that is transformed. The lengths follow it.
absl::StatusOr<Transform> ReadTransform(const CallSite& site, std::size_t operand) {
  const ir::Attributes& attributes = site.attributes();
  const Shape& shape = site.ShapeOf(operand);
  Transform transform = {static_cast<FourierKind>(attributes[0]),
                         static_cast<ir::FourierScale>(attributes[1]),
                         Shape(attributes.begin() + 2, attributes.end())};
  Shape& axes = transform.axes;
  if (axes.empty()) {
    TW_ASSIGN_OR_RETURN(axes, ResolveAxes({}, shape.size()));
  }
  if (axes.empty() && HasRealSide(transform.kind)) {
    return InvalidArgument("a real Fourier transform needs a tensor with at least one dimension");
  }
  AxisSet distinct;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    TW_ASSIGN_OR_RETURN(const Shape resolved, ResolveAxes(ir::Axes{{axes[i]}}, shape.size()));
    distinct.set(axes[i] = resolved[0]);
    std::int64_t length = shape[axes[i]];
    if (site.operand_count() > operand + 1) {
      const std::int64_t given = site.Integer(operand + 1 + i);
      if (given != -1 || site.name() == "fft") length = given;
    } else if (transform.kind == FourierKind::kToReal && i + 1 == axes.size()) {
      length = 2 * (std::min(length, INT64_MAX / 2) - 1);
    }
    transform.lengths.push_back(length);
    transform.n *= static_cast<double>(length);
  }
  transform.repeats_an_axis = distinct.count() != axes.size();
  return transform;
}

absl::StatusOr<Values> LowerFourier(CallSite& site) {
  Value x = site.Operand(0);
  TW_ASSIGN_OR_RETURN(const Transform transform, ReadTransform(site, 0));
  const auto apply = transform.repeats_an_axis ? &TransformInTurn : &Fourier;
  TW_ASSIGN_OR_RETURN(x, apply(site, x, transform.kind, transform.axes, transform.lengths));
  return Values{transform.Scaled(site, x)};
}

// The matrix of a complex transform is symmetric. Cutting and padding are each other's transposes.
absl::StatusOr<Values> LowerTransposedFourier(CallSite& site) {
  Value x = site.Operand(0);
  TW_ASSIGN_OR_RETURN(const Transform transform, ReadTransform(site, 1));
  if (transform.repeats_an_axis) {
    return InvalidArgument("grad has no derivative for a Fourier transform that repeats an axis");
  }
  const FourierKind kind = transform.kind;
  const FourierKind back =
      kind == FourierKind::kToReal ? FourierKind::kFromReal : ComplexKindOf(kind);
  TW_ASSIGN_OR_RETURN(x, Fourier(site, x, back, transform.axes, transform.lengths));
  if (kind == FourierKind::kFromReal) x = site.Apply("real", {x});
  if (kind == FourierKind::kToReal) {
    x = DoubledIfMirrored(site, site.Apply("conj", {x}), transform.axes.back(),
                          transform.lengths.back());
  }
  TW_ASSIGN_OR_RETURN(x, CutOrPadded(site, transform.Scaled(site, x), site.ShapeOf(1)));
  return Values{x};
}

}  // namespace

absl::StatusOr<Value> Fourier(CallSite& site, const Value& x, FourierKind kind, const Shape& axes,
                              const Shape& lengths) {
  Shape full = x.shape;
  AxisSet set;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (lengths[i] < 1 || lengths[i] > kLongestFourierLength) {
      return InvalidArgument(
          "the Fourier transform along axis %d has length %d; it must be from 1 to 2**31", axes[i],
          lengths[i]);
    }
    full[axes[i]] = lengths[i];
    set.set(axes[i]);
  }
  Shape input = full;
  Shape output = full;
  if (HasRealSide(kind)) {
    (kind == FourierKind::kToReal ? input : output)[axes.back()] = lengths.back() / 2 + 1;
  }
  const DType dtype = TransformedDType(kind, site.DTypeOf(x));
  TW_RETURN_IF_ERROR(CheckedByteSize(dtype, output).status());
  if (ElementCount(output) == 0) return site.graph().Load(dtype, output, {});
  if (ElementCount(x.shape) == 0) return Value{site.Constant(dtype, 0).term, output};

  TW_ASSIGN_OR_RETURN(Value fitted, CutOrPadded(site, x, input));
  if (HasRealSide(kind) && lengths.back() > 1) {
    return TransformAxes(site, fitted, kind, full, set, axes.back());
  }
  // The spectrum of one real is that real.
  if (kind == FourierKind::kFromReal) fitted = site.Cast(fitted, dtype);
  TW_ASSIGN_OR_RETURN(const Value result, TransformRest(site, fitted, kind, set));
  return kind == FourierKind::kToReal ? site.Apply("real", {result}) : result;
}

std::span<const Intrinsic> FourierIntrinsics() {
  static constexpr auto kIntrinsics =
      std::to_array<Intrinsic>({{"fft", &LowerFourier},
                                {"fftn", &LowerFourier},
                                {"fft_transposed", &LowerTransposedFourier}});
  return kIntrinsics;
}

}  // namespace tensorwire::plan
