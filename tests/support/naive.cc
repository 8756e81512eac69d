#include "tests/support/naive.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include <absl/strings/str_format.h>

#include "kernels/element_types.h"
#include "kernels/ir/promotion.h"
#include "kernels/ops/all.h"
#include "tests/support/elements.h"

namespace tensorwire::testing {
namespace {

using Element = std::array<std::byte, 16>;

bool OneIn(int odds, Random& random) { return random() % odds == 0; }

// Values in these tests are small enough to pass through a double unchanged. Only narrowing one
// integer to another needs a path of its own, since it wraps.
Element Convert(const std::byte* value, DType from, DType to) {
  Element result{};
  if (KindOf(from) == DTypeKind::kInteger && KindOf(to) == DTypeKind::kInteger) {
    const auto wide = static_cast<std::int64_t>(ReadElement(from, value).real());
    std::memcpy(result.data(), &wide, sizeof(wide));
  } else {
    WriteElement(to, ReadElement(from, value), result.data());
  }
  return result;
}

DType DTypeToComputeIn(const ir::Op& op, const std::vector<TensorView>& operands) {
  std::vector<ir::ValueType> types;
  types.reserve(operands.size());
  for (const TensorView& operand : operands) types.push_back({operand.dtype(), false});
  return ir::ComputeDType(op, types).value();
}

template <class Functor>
Element ApplyFunctor(DType dtype, const std::vector<Element>& operands) {
  Element result{};
  ops::VisitDType(dtype, [&]<class T>() {
    if constexpr (ops::ComputesIn<Functor, T>) {
      const auto value = ops::ApplyTo<Functor, T>([&]<class U>(int i) {
        U operand;
        std::memcpy(&operand, operands[i].data(), sizeof(U));
        return operand;
      });
      std::memcpy(result.data(), &value, sizeof(value));
    }
  });
  return result;
}

Element Apply(const ir::Op& op, DType dtype, const std::vector<Element>& operands) {
  return [&]<class... Functors>(ops::OpList<Functors...>) {
    return std::array{&ApplyFunctor<Functors>...}[op.id](dtype, operands);
  }(ops::OpList<ops::Abs, ops::Exp2, ops::Erfinv, ops::I0e, ops::Logaddexp2>{});
}

// The element of `view` at row-major `position` of `shape`.
const std::byte* Locate(const TensorView& view, const Shape& shape, std::int64_t position) {
  std::int64_t offset = 0;
  for (std::size_t back = 1; back <= view.shape().size(); ++back) {
    const std::size_t own = view.shape().size() - back;
    const std::int64_t extent = shape[shape.size() - back];
    if (view.shape()[own] != 1) offset += position % extent * view.strides()[own];
    position /= extent;
  }
  return view.data() + offset * static_cast<std::int64_t>(SizeOf(view.dtype()));
}

}  // namespace

Shape RandomShape(Random& random) {
  constexpr std::array<std::int64_t, 14> kExtents = {1,  2,  3,  4,  7,   8,   16,
                                                     33, 48, 64, 72, 129, 256, 1100};
  while (true) {
    Shape shape(OneIn(16, random) ? 0 : 1 + random() % 4);
    for (std::int64_t& extent : shape) {
      extent = OneIn(60, random) ? 0 : kExtents[random() % kExtents.size()];
    }
    if (ElementCount(shape) <= 40'000) return shape;
  }
}

Shape RandomlyBroadcastFrom(Shape shape, Random& random) {
  for (std::int64_t& extent : shape) {
    if (OneIn(3, random)) extent = 1;
  }
  while (!shape.empty() && shape.front() == 1 && OneIn(2, random)) shape.erase(shape.begin());
  return shape;
}

Strided RandomView(DType dtype, const Shape& shape, Random& random) {
  std::vector<std::size_t> inner_first(shape.size());
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  if (OneIn(2, random)) std::ranges::shuffle(inner_first, random);
  const bool dense = OneIn(2, random);

  Strides strides(shape.size());
  std::int64_t offset = 0;
  std::int64_t length = 1;
  for (const std::size_t d : inner_first) {
    const std::int64_t extent = std::max<std::int64_t>(shape[d], 1);
    const std::int64_t step = length * (!dense && OneIn(4, random) ? 2 : 1);
    const bool reversed = !dense && OneIn(4, random);
    strides[d] = reversed ? -step : step;
    if (reversed) offset += (extent - 1) * step;
    length =
        step * extent + (!dense && OneIn(3, random) ? 1 + std::int64_t{7} * OneIn(2, random) : 0);
  }
  const double reach = OneIn(2, random) && KindOf(dtype) >= DTypeKind::kFloat ? 1 : 140;
  Tensor storage = RandomTensor(dtype, {length}, -reach, reach, random());
  const MutableTensorView view(dtype, &storage.bytes()[offset * SizeOf(dtype)], shape, strides);
  return {std::move(storage), view};
}

DType RandomDType(const ir::Op& op, Random& random) {
  while (true) {
    const DType dtype = AllDTypes()[random() % AllDTypes().size()];
    const bool exact = KindOf(dtype) < DTypeKind::kFloat;
    if ((exact && OneIn(3, random)) || (!exact && op.result(dtype))) return dtype;
  }
}

Tensor EvaluateNaively(const ir::Op& op, const std::vector<TensorView>& operands,
                       const Shape& shape, std::optional<DType> dtype) {
  const DType computed = DTypeToComputeIn(op, operands);
  const DType natural = op.result(computed).value();
  Tensor result = Tensor::Allocate(dtype.value_or(natural), shape).value();
  const std::size_t size = SizeOf(result.dtype());
  std::vector<Element> values(operands.size());
  for (std::int64_t i = 0; i < result.size(); ++i) {
    for (std::size_t k = 0; k < operands.size(); ++k) {
      values[k] = Convert(Locate(operands[k], shape, i), operands[k].dtype(), computed);
    }
    const Element value = Convert(Apply(op, computed, values).data(), natural, result.dtype());
    std::memcpy(&result.bytes()[i * size], value.data(), size);
  }
  return result;
}

std::string Describe(const TensorView& view) {
  return absl::StrFormat("%s %s by %s", NameOf(view.dtype()), ToString(view.shape()),
                         ToString(view.strides()));
}

}  // namespace tensorwire::testing
