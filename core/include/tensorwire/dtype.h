#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <span>
#include <string_view>
#include <type_traits>

namespace tensorwire {

// The type of a tensor's elements. The values are those of the protocol's `Dtype`.
enum class DType : std::uint8_t {
  kBool = 1,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex32,
  kComplex64,
  kComplex128,
};

// Families of dtypes, from lowest to highest. A result may be cast within its kind or upwards.
enum class DTypeKind : std::uint8_t { kBool, kInteger, kFloat, kComplex };

std::span<const DType> AllDTypes();
std::size_t SizeOf(DType dtype);
DTypeKind KindOf(DType dtype);

// NumPy's and PyTorch's names: "float32", "bfloat16", "complex64" and so on.
std::string_view NameOf(DType dtype);
std::optional<DType> DTypeNamed(std::string_view name);
std::ostream& operator<<(std::ostream& out, DType dtype);

// Storage for the element types that C++20 lacks. Each converts to float exactly.
struct Float16 {
  std::uint16_t bits;
  explicit operator float() const;
};
struct BFloat16 {
  std::uint16_t bits;
  explicit operator float() const;
};
struct Complex32 {
  Float16 real;
  Float16 imag;
};

namespace internal {

template <class T>
constexpr std::optional<DType> FindDType() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, char> && sizeof(T) <= 8) {
    constexpr int kStep = sizeof(T) == 8 ? 3 : static_cast<int>(sizeof(T)) / 2;
    constexpr DType kFirst = std::is_signed_v<T> ? DType::kInt8 : DType::kUInt8;
    return static_cast<DType>(static_cast<int>(kFirst) + kStep);
  }
  if (std::is_same_v<T, Float16>) return DType::kFloat16;
  if (std::is_same_v<T, BFloat16>) return DType::kBFloat16;
  if (std::is_same_v<T, float>) return DType::kFloat32;
  if (std::is_same_v<T, double>) return DType::kFloat64;
  if (std::is_same_v<T, Complex32>) return DType::kComplex32;
  if (std::is_same_v<T, std::complex<float>>) return DType::kComplex64;
  if (std::is_same_v<T, std::complex<double>>) return DType::kComplex128;
  return std::nullopt;
}

}  // namespace internal

// A C++ type that has a dtype.
template <class T>
concept Element = internal::FindDType<std::remove_cv_t<T>>().has_value();

template <Element T>
inline constexpr DType kDTypeOf = *internal::FindDType<std::remove_cv_t<T>>();

}  // namespace tensorwire
