#include "kernels/plan/scalar.h"

#include <cmath>
#include <utility>
#include <variant>

#include "core/status.h"
#include "kernels/element_types.h"
#include "kernels/ops/cast.h"

namespace tensorwire::plan {
namespace {

template <class To>
bool Fits(std::int64_t value) {
  if constexpr (ops::Integer<To>) return std::in_range<To>(value);
  return std::isfinite(ops::Cast<double>(ops::Cast<To>(value)));
}

}  // namespace

Scalar ScalarFrom(const Number& number) {
  return std::visit([]<class T>(T value) { return Scalar::Of(kDTypeOf<T>, value); }, number);
}

absl::StatusOr<Scalar> ConvertNumber(const Scalar& number, DType dtype) {
  absl::StatusOr<Scalar> result;
  ops::VisitDType(dtype, [&]<class To>() {
    if (number.dtype == DType::kBool) {
      result = Scalar::Of(dtype, ops::Cast<To>(number.As<bool>()));
    } else if (number.dtype == DType::kFloat64) {
      result = Scalar::Of(dtype, ops::Cast<To>(number.As<double>()));
    } else if (const auto value = number.As<std::int64_t>(); Fits<To>(value)) {
      result = Scalar::Of(dtype, ops::Cast<To>(value));
    } else {
      result = InvalidArgument("the integer %d does not fit in %s", value, NameOf(dtype));
    }
  });
  return result;
}

}  // namespace tensorwire::plan
