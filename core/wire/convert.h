// Between the protocol's types and ours.

#pragma once

#include <absl/status/statusor.h>
#include <grpcpp/support/status.h>
#include <tensorwire/v1/tensor.pb.h>

#include "tensorwire/shape.h"
#include "tensorwire/tensor.h"

namespace tensorwire::wire {

v1::Dtype ToProto(DType dtype);
absl::StatusOr<DType> FromProto(v1::Dtype dtype);

void ToProto(const Number& number, v1::Number& proto);
absl::StatusOr<Number> FromProto(const v1::Number& number);

// For a v1::Tensor or a v1::TensorType. The shape is not checked.
template <class Proto>
void ToProto(const TensorType& type, Proto& proto) {
  proto.set_dtype(ToProto(type.dtype));
  proto.mutable_shape()->Add(type.shape.begin(), type.shape.end());
}
template <class Proto>
absl::StatusOr<TensorType> TypeFromProto(const Proto& proto) {
  const absl::StatusOr<DType> dtype = FromProto(proto.dtype());
  if (!dtype.ok()) return dtype.status();
  return TensorType{*dtype, Shape(proto.shape().begin(), proto.shape().end())};
}

grpc::Status ToGrpc(const absl::Status& status);
absl::Status FromGrpc(const grpc::Status& status);

}  // namespace tensorwire::wire
