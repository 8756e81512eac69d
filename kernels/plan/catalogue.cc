#include "kernels/plan/catalogue.h"

#include <array>

#include "kernels/element_types.h"
#include "kernels/ops/all.h"

namespace tensorwire::plan {
namespace {

template <class Functor>
std::optional<DType> ResultDType(DType dtype) {
  std::optional<DType> result;
  ops::VisitDType(dtype, [&]<class T>() {
    if constexpr (ops::ComputesIn<Functor, T>) result = ops::kDTypeFor<ops::ResultOf<Functor, T>>;
  });
  return result;
}

// Numbers are only ever bool, int64 or float64, so the other dtypes are not compiled.
template <class Functor>
Scalar ApplyToNumbers(std::span<const Scalar> operands) {
  Scalar result;
  ops::VisitDType(operands[0].dtype, [&]<class T>() {
    constexpr bool kIsNumber =
        ops::kIsSame<T, bool> || ops::kIsSame<T, ops::I64> || ops::kIsSame<T, double>;
    if constexpr (kIsNumber && ops::ComputesIn<Functor, T>) {
      result = Scalar::Of(ops::kDTypeFor<ops::ResultOf<Functor, T>>,
                          ops::ApplyTo<Functor>([&](int i) { return operands[i].As<T>(); }));
    }
  });
  return result;
}

constexpr auto kCatalogue = []<class... Functors>(ops::OpList<Functors...>) {
  int id = 0;
  return std::array{
      Op{id++, Functors::kTraits, &ResultDType<Functors>, &ApplyToNumbers<Functors>}...};
}(ops::AllOps{});

}  // namespace

std::span<const Op> Catalogue() { return kCatalogue; }

const Op* FindOp(std::string_view name) {
  for (const Op& op : kCatalogue) {
    if (name == op.traits.name || (!name.empty() && name == op.traits.alias)) return &op;
  }
  return nullptr;
}

std::optional<DType> ComputeDType(const Op& op, DType dtype) {
  if (op.result(dtype)) return dtype;
  if (KindOf(dtype) < DTypeKind::kFloat) return DType::kFloat32;
  return std::nullopt;
}

double MaxUlp(const Op& op, DType dtype) {
  const ops::ErrorBounds& bounds = op.traits.max_ulp;
  switch (ComputeDType(op, dtype).value()) {
    case DType::kFloat16:
      return bounds.float16;
    case DType::kBFloat16:
      return bounds.bfloat16;
    case DType::kFloat32:
      return bounds.float32;
    case DType::kFloat64:
      return bounds.float64;
    default:
      return KindOf(dtype) == DTypeKind::kComplex ? 1 : 0;
  }
}

}  // namespace tensorwire::plan
