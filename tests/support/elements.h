// Making and comparing tensors of any dtype.

#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include <tensorwire/tensor.h>

namespace tensorwire::testing {

// One element, as a complex double. Exact but for 64-bit integers past 2^53.
std::complex<double> ReadElement(DType dtype, const std::byte* element);
void WriteElement(DType dtype, std::complex<double> value, std::byte* element);

// Element `index` of a row-major tensor; the real part if it is complex.
double ValueAt(const Tensor& tensor, std::int64_t index);

// Uniform in [low, high), then cast to the dtype. Both parts of a complex element are drawn.
Tensor RandomTensor(DType dtype, const Shape& shape, double low, double high, std::uint64_t seed);

// Random bits, so floats of every magnitude, NaNs and infinities.
Tensor RandomBits(DType dtype, const Shape& shape, std::uint64_t seed);

// Nothing if the two have the same dtype, shape and bits, any NaN counting as any other. Otherwise
// the first difference, in words.
std::optional<std::string> FindDifference(const TensorView& got, const TensorView& want);

}  // namespace tensorwire::testing
