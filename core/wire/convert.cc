#include "core/wire/convert.h"

#include <string>

#include "core/status.h"

namespace tensorwire::wire {

static_assert(static_cast<int>(DType::kBool) == v1::DTYPE_BOOL &&
              static_cast<int>(DType::kComplex128) == v1::Dtype_MAX);

v1::Dtype ToProto(DType dtype) { return static_cast<v1::Dtype>(dtype); }

absl::StatusOr<DType> FromProto(v1::Dtype dtype) {
  if (dtype == v1::DTYPE_UNSPECIFIED) return InvalidArgument("the dtype is not set");
  if (!v1::Dtype_IsValid(dtype)) {
    return InvalidArgument("unknown dtype %d; the dtypes are 1 to %d", static_cast<int>(dtype),
                           static_cast<int>(v1::Dtype_MAX));
  }
  return static_cast<DType>(dtype);
}

void ToProto(const Number& number, v1::Number& proto) {
  if (const auto* real = std::get_if<double>(&number)) {
    proto.set_real(*real);
  } else if (const auto* integer = std::get_if<std::int64_t>(&number)) {
    proto.set_integer(*integer);
  } else if (const auto* large = std::get_if<std::uint64_t>(&number)) {
    proto.set_unsigned_integer(*large);
  } else {
    proto.set_boolean(std::get<bool>(number));
  }
}

absl::StatusOr<Number> FromProto(const v1::Number& number) {
  switch (number.value_case()) {
    case v1::Number::kReal:
      return Number(number.real());
    case v1::Number::kInteger:
      return Number(number.integer());
    case v1::Number::kUnsignedInteger:
      return Number(number.unsigned_integer());
    case v1::Number::kBoolean:
      return Number(number.boolean());
    default:
      return InvalidArgument("the number has no value");
  }
}

// The two libraries number their codes alike.
grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace tensorwire::wire
