#include "kernels/ir/scalar.h"

#include <cmath>
#include <utility>
#include <variant>

#include "core/status.h"
#include "kernels/element_types.h"
#include "kernels/ops/cast.h"

namespace tensorwire::ir {
namespace {

template <class To>
bool Fits(ops::Integer auto value) {
  if constexpr (ops::Integer<To>) return std::in_range<To>(value);
  return std::isfinite(ops::Cast<double>(ops::Cast<To>(value)));
}

template <class To>
absl::StatusOr<Scalar> ConvertInteger(ops::Integer auto value, DType dtype) {
  if (Fits<To>(value)) return Scalar::Of(dtype, ops::Cast<To>(value));
  return InvalidArgument("the integer %d does not fit in %s", value, NameOf(dtype));
}

}  // namespace

Scalar ScalarFrom(const Number& number) {
  const auto* large = std::get_if<std::uint64_t>(&number);
  if (large != nullptr && std::in_range<std::int64_t>(*large))
    return Scalar::Of(DType::kInt64, *large);
  return std::visit([]<class T>(T value) { return Scalar::Of(kDTypeOf<T>, value); }, number);
}

absl::StatusOr<Scalar> ConvertNumber(const Scalar& number, DType dtype) {
  absl::StatusOr<Scalar> result;
  ops::VisitDType(dtype, [&]<class To>() {
    if (number.dtype == DType::kBool) {
      result = Scalar::Of(dtype, ops::Cast<To>(number.As<bool>()));
    } else if (number.dtype == DType::kFloat64) {
      result = Scalar::Of(dtype, ops::Cast<To>(number.As<double>()));
    } else if (number.dtype == DType::kComplex128) {
      result = Scalar::Of(dtype, ops::Cast<To>(number.As<ops::Complex<double>>()));
    } else if (number.dtype == DType::kUInt64) {
      result = ConvertInteger<To>(number.As<std::uint64_t>(), dtype);
    } else {
      result = ConvertInteger<To>(number.As<std::int64_t>(), dtype);
    }
  });
  return result;
}

}  // namespace tensorwire::ir
