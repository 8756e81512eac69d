#include "tensorwire/tensor.h"

#include <iostream>

#include "core/copy.h"
#include "core/host.h"
#include "core/layout.h"
#include "core/memory.h"
#include "core/status.h"

namespace tensorwire {

absl::StatusOr<Tensor> Tensor::Allocate(DType dtype, Shape shape) {
  TW_ASSIGN_OR_RETURN(const std::size_t bytes, CheckedByteSize(dtype, shape));
  Tensor tensor(dtype);
  tensor.data_.reset(AllocateAligned(bytes));
  if (tensor.data_ == nullptr) {
    return ResourceExhausted("this machine has no memory for a %s tensor of shape %s (%s)",
                             NameOf(dtype), ToString(shape), FormatBytes(bytes));
  }
  tensor.shape_ = std::move(shape);
  return tensor;
}

absl::StatusOr<Tensor> Tensor::CopyOf(const TensorView& view) {
  TW_RETURN_IF_ERROR(CheckView(view));
  TW_ASSIGN_OR_RETURN(Tensor tensor, Allocate(view.dtype(), view.shape()));
  CopyElements(view, tensor.mutable_view());
  return tensor;
}

std::size_t Tensor::CountOf(DType asked) const {
  if (asked != dtype_) {
    std::cerr << "tensorwire: " << WrongDType(asked).message() << "\n";
    std::abort();
  }
  return static_cast<std::size_t>(size());
}

absl::Status Tensor::WrongDType(DType asked) const {
  return InvalidArgument("asked for the %s values of a %s tensor", NameOf(asked), NameOf(dtype_));
}

}  // namespace tensorwire
