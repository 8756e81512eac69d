// Tensors made from numbers. Each is a formula of an element's position, so it fuses like any op.

#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include <absl/strings/str_format.h>

#include "kernels/lang/functions.h"

namespace tensorwire::lang {
namespace {

// `operands` are the offset and the extents.
ir::ValueId AddIota(ir::Builder& builder, ir::ValueList operands) {
  return builder.Add(ir::node::Iota{}, std::move(operands), ir::ValueType{DType::kInt64});
}

// start + position * step, in the dtype of the two numbers.
ir::ValueId Progression(ir::Builder& b, ir::ValueId start, ir::ValueId step, ir::ValueId position) {
  return b.Apply("add", {b.Apply("multiply", {b.Cast(position, b.DTypeOf(step)), step}), start});
}

ir::ValueId ExpandFull(const Arguments& arguments, ir::Builder& b) {
  const ir::ValueId value = arguments.Value("fill_value");
  const ir::ValueId typed =
      b.CastToTensor(value, arguments.GivenDType().value_or(b.DTypeOf(value)));
  return b.Add(ir::node::Broadcast{}, arguments.WithExtents(typed, "shape"));
}

ir::ValueId ExpandArange(const Arguments& arguments, ir::Builder& b) {
  const bool from_zero = !arguments.Has("stop") || !arguments.Has("start");
  if (!arguments.Has("stop") && !arguments.Has("start")) return b.Fail("arange needs a stop");
  ir::ValueList range = {from_zero ? b.Integer(0) : arguments.RealNumber("start"),
                         arguments.RealNumber(arguments.Has("stop") ? "stop" : "start"),
                         arguments.Has("step") ? arguments.RealNumber("step") : b.Integer(1)};
  DType dtype = DType::kInt64;
  for (const ir::ValueId number : range) {
    if (b.DTypeOf(number) == DType::kFloat64) dtype = DType::kFloat64;
  }
  for (ir::ValueId& number : range) number = b.Cast(number, dtype);
  const ir::ValueId length =
      b.Add(ir::node::RangeLength{}, range, ir::ValueType{DType::kInt64, true});
  const ir::ValueId values = Progression(b, range[0], range[2], AddIota(b, {b.Integer(0), length}));
  return b.Cast(values, arguments.GivenDType().value_or(dtype));
}

ir::ValueId ExpandLinspace(const Arguments& arguments, ir::Builder& b) {
  const ir::ValueId start = b.Cast(arguments.RealNumber("start"), DType::kFloat64);
  const ir::ValueId stop = b.Cast(arguments.RealNumber("stop"), DType::kFloat64);
  const ir::ValueId count = arguments.Has("num") ? arguments.IntegerNumber("num") : b.Integer(50);
  const bool endpoint = arguments.Flag("endpoint", true);
  const ir::ValueId gaps =
      b.Apply("maximum", {b.Apply("subtract", {count, b.Integer(endpoint ? 1 : 0)}), b.Integer(1)});
  const ir::ValueId step = b.Apply("divide", {b.Apply("subtract", {stop, start}), gaps});
  const ir::ValueId position = AddIota(b, {b.Integer(0), count});
  ir::ValueId values = Progression(b, start, step, position);
  if (endpoint) values = b.Apply("where", {b.Apply("equal", {position, gaps}), stop, values});
  const DType dtype = arguments.GivenDType().value_or(DType::kFloat64);
  if (KindOf(dtype) == DTypeKind::kInteger) values = b.Apply("floor", {values});
  return b.Cast(values, dtype);
}

DType RandomDType(const Arguments& arguments, ir::Builder& b) {
  const DType dtype = arguments.GivenDType().value_or(DType::kFloat64);
  if (KindOf(dtype) != DTypeKind::kFloat) {
    b.Fail(absl::StrFormat("%s gives floats, not %s", arguments.function(), NameOf(dtype)));
  }
  return dtype;
}

int SignificantBits(DType dtype) {
  if (dtype == DType::kFloat16) return 11;
  if (dtype == DType::kBFloat16) return 8;
  return dtype == DType::kFloat64 ? 53 : 24;
}

// Whole numbers below 2^bits, in float32 if that holds them and otherwise in float64.
ir::ValueId RandomWholes(const Arguments& arguments, ir::Builder& b, int bits) {
  const bool wide = bits > SignificantBits(DType::kFloat32);
  const ir::ValueId offset =
      arguments.Has("offset") ? arguments.IntegerNumber("offset") : b.Integer(0);
  const ir::ValueId position = AddIota(b, arguments.WithExtents(offset, "shape"));
  const ir::ValueId seed =
      b.CastToTensor(arguments.IntegerNumber("seed", DType::kUInt64), DType::kUInt64);
  const ir::ValueId word =
      b.Apply(wide ? "random_bits64" : "random_bits32", {seed, b.Cast(position, DType::kUInt64)});
  const ir::ValueId top =
      b.Apply("bitwise_right_shift", {word, b.Integer((wide ? 64 : 32) - bits)});
  return b.Cast(top, wide ? DType::kFloat64 : DType::kFloat32);
}

// As many bits as the dtype holds exactly, so that none rounds up to 1.
ir::ValueId ExpandUniform(const Arguments& arguments, ir::Builder& b) {
  const DType dtype = RandomDType(arguments, b);
  const int bits = SignificantBits(dtype);
  const ir::ValueId wholes = RandomWholes(arguments, b, bits);
  return b.Cast(b.Apply("multiply", {wholes, b.Real(std::ldexp(1.0, -bits))}), dtype);
}

// The inverse of the distribution function at the middles of 2^bits equal cells of (-1, 1). Those
// are exact and symmetric, and none is an end.
ir::ValueId ExpandNormal(const Arguments& arguments, ir::Builder& b) {
  const DType dtype = RandomDType(arguments, b);
  const int bits = SignificantBits(dtype == DType::kFloat64 ? dtype : DType::kFloat32);
  const double cell = std::ldexp(2.0, -bits);
  const ir::ValueId edges = b.Apply("multiply", {RandomWholes(arguments, b, bits), b.Real(cell)});
  const ir::ValueId middles = b.Apply("add", {edges, b.Real(cell / 2 - 1)});
  const ir::ValueId values =
      b.Apply("multiply", {b.Apply("erfinv", {middles}), b.Real(std::numbers::sqrt2)});
  return b.Cast(values, dtype);
}

}  // namespace

std::span<const Function> CreationFunctions() {
  static constexpr auto kFunctions = std::to_array<Function>({
      {"full", "shape, fill_value, dtype?", &ExpandFull, "One value everywhere"},
      {"arange", "start?, stop?, step?, dtype?", &ExpandArange,
       "start + i * step up to stop, in int64 or float64 with two roundings"},
      {"linspace", "start, stop, num?, *, endpoint?, dtype?", &ExpandLinspace,
       "Evenly spaced numbers, in float64 with two roundings; the ends are exact"},
      {"uniform", "shape, seed, dtype?, offset?", &ExpandUniform,
       "Random numbers in [0, 1), made exactly of Philox bits"},
      {"normal", "shape, seed, dtype?, offset?", &ExpandNormal,
       "Standard normal numbers, within 3 ULP (5 in float64) of the exact quantile"},
  });
  return kFunctions;
}

}  // namespace tensorwire::lang
