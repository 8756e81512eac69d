#pragma once

#include <array>
#include <cstddef>
#include <cstring>

#include <absl/status/statusor.h>
#include <tensorwire/dtype.h>
#include <tensorwire/tensor.h>

namespace tensorwire::ir {

// One element of any dtype.
struct Scalar {
  template <class T>
  static Scalar Of(DType dtype, T value) {
    Scalar scalar{dtype};
    std::memcpy(scalar.bytes.data(), &value, sizeof(T));
    return scalar;
  }

  template <class T>
  T As() const {
    T value;
    std::memcpy(&value, bytes.data(), sizeof(T));
    return value;
  }

  DType dtype = DType::kBool;
  std::array<std::byte, 16> bytes = {};
};

// A bool, an int64, a float64, or a uint64 if int64 cannot hold it.
Scalar ScalarFrom(const Number& number);

// Gives a bool, int64, uint64, float64 or complex128 the dtype that it is used with.
// INVALID_ARGUMENT for an integer that would wrap or become infinite.
absl::StatusOr<Scalar> ConvertNumber(const Scalar& number, DType dtype);

}  // namespace tensorwire::ir
