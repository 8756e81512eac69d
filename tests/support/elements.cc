#include "tests/support/elements.h"

#include <cmath>
#include <cstring>
#include <random>

#include <absl/strings/str_format.h>

#include "core/layout.h"
#include "kernels/element_types.h"
#include "kernels/ops/cast.h"

namespace tensorwire::testing {
namespace {

bool SameValue(double a, double b) {
  return (std::isnan(a) && std::isnan(b)) || (a == b && std::signbit(a) == std::signbit(b));
}

}  // namespace

std::complex<double> ReadElement(DType dtype, const std::byte* element) {
  ops::Complex<double> value{};
  ops::VisitDType(dtype == DType::kBool ? DType::kUInt8 : dtype, [&]<class T>() {
    T stored;
    std::memcpy(&stored, element, sizeof(T));
    value = ops::Cast<ops::Complex<double>>(stored);
  });
  return {value.re, value.im};
}

void WriteElement(DType dtype, std::complex<double> value, std::byte* element) {
  ops::VisitDType(dtype, [&]<class T>() {
    const T stored = ops::Cast<T>(ops::Complex<double>{value.real(), value.imag()});
    std::memcpy(element, &stored, sizeof(T));
  });
}

double ValueAt(const Tensor& tensor, std::int64_t index) {
  return ReadElement(tensor.dtype(), &tensor.bytes()[index * SizeOf(tensor.dtype())]).real();
}

Tensor RandomTensor(DType dtype, const Shape& shape, double low, double high, std::uint64_t seed) {
  Tensor tensor = Tensor::Allocate(dtype, shape).value();
  std::mt19937_64 random(seed);
  std::uniform_real_distribution<double> uniform(low, high);
  const std::span<std::byte> bytes = tensor.bytes();
  const std::size_t size = SizeOf(dtype);
  const DTypeKind kind = KindOf(dtype);
  for (std::size_t at = 0; at < bytes.size(); at += size) {
    const double real =
        kind == DTypeKind::kBool ? static_cast<double>(random() % 2) : uniform(random);
    WriteElement(dtype, {real, kind == DTypeKind::kComplex ? uniform(random) : 0}, &bytes[at]);
  }
  return tensor;
}

Tensor RandomBits(DType dtype, const Shape& shape, std::uint64_t seed) {
  Tensor tensor = Tensor::Allocate(dtype, shape).value();
  std::mt19937_64 random(seed);
  const std::uint64_t mask = dtype == DType::kBool ? 1 : 0xff;
  for (std::byte& byte : tensor.bytes()) byte = static_cast<std::byte>(random() & mask);
  return tensor;
}

std::optional<std::string> FindDifference(const TensorView& got, const TensorView& want) {
  const DType dtype = want.dtype();
  if (got.dtype() != dtype || got.shape() != want.shape()) {
    return absl::StrFormat("got %s %s, want %s %s", NameOf(got.dtype()), ToString(got.shape()),
                           NameOf(dtype), ToString(want.shape()));
  }
  const auto size = static_cast<std::int64_t>(SizeOf(dtype));
  if (want.size() == 0 || (IsRowMajor(got) && IsRowMajor(want) &&
                           std::memcmp(got.data(), want.data(), want.size() * size) == 0)) {
    return std::nullopt;
  }
  Odometer index(want.shape());
  do {
    const std::byte* got_element = got.data() + index.Offset(got.strides()) * size;
    const std::byte* want_element = want.data() + index.Offset(want.strides()) * size;
    if (std::memcmp(got_element, want_element, size) == 0) continue;
    const std::complex<double> a = ReadElement(dtype, got_element);
    const std::complex<double> b = ReadElement(dtype, want_element);
    if (KindOf(dtype) < DTypeKind::kFloat || !SameValue(a.real(), b.real()) ||
        !SameValue(a.imag(), b.imag())) {
      return absl::StrFormat("%s element %s is (%a, %a), want (%a, %a)", NameOf(dtype),
                             ToString(index.index()), a.real(), a.imag(), b.real(), b.imag());
    }
  } while (index.Advance());
  return std::nullopt;
}

}  // namespace tensorwire::testing
