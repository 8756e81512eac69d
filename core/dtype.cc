#include "tensorwire/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace tensorwire {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are sent as they lie in memory");

struct Facts {
  DType dtype;
  std::string_view name;
  std::size_t size;
  DTypeKind kind;
};

constexpr auto kFacts = std::to_array<Facts>({
    {DType::kBool, "bool", 1, DTypeKind::kBool},
    {DType::kInt8, "int8", 1, DTypeKind::kInteger},
    {DType::kInt16, "int16", 2, DTypeKind::kInteger},
    {DType::kInt32, "int32", 4, DTypeKind::kInteger},
    {DType::kInt64, "int64", 8, DTypeKind::kInteger},
    {DType::kUInt8, "uint8", 1, DTypeKind::kInteger},
    {DType::kUInt16, "uint16", 2, DTypeKind::kInteger},
    {DType::kUInt32, "uint32", 4, DTypeKind::kInteger},
    {DType::kUInt64, "uint64", 8, DTypeKind::kInteger},
    {DType::kFloat16, "float16", 2, DTypeKind::kFloat},
    {DType::kBFloat16, "bfloat16", 2, DTypeKind::kFloat},
    {DType::kFloat32, "float32", 4, DTypeKind::kFloat},
    {DType::kFloat64, "float64", 8, DTypeKind::kFloat},
    {DType::kComplex32, "complex32", 4, DTypeKind::kComplex},
    {DType::kComplex64, "complex64", 8, DTypeKind::kComplex},
    {DType::kComplex128, "complex128", 16, DTypeKind::kComplex},
});

constexpr auto kAll = [] {
  std::array<DType, kFacts.size()> all;
  std::ranges::transform(kFacts, all.begin(), &Facts::dtype);
  return all;
}();

const Facts& FactsOf(DType dtype) { return kFacts.at(static_cast<std::size_t>(dtype) - 1); }

}  // namespace

std::span<const DType> AllDTypes() { return kAll; }
std::size_t SizeOf(DType dtype) { return FactsOf(dtype).size; }
DTypeKind KindOf(DType dtype) { return FactsOf(dtype).kind; }
std::string_view NameOf(DType dtype) { return FactsOf(dtype).name; }

std::optional<DType> DTypeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kFacts, name, &Facts::name);
  if (found == kFacts.end()) return std::nullopt;
  return found->dtype;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << NameOf(dtype); }

Float16::operator float() const {
  const int exponent = (bits >> 10) & 0x1f;
  const int fraction = bits & 0x3ff;
  float magnitude = 0;
  if (exponent == 0x1f) {
    magnitude = fraction == 0 ? std::numeric_limits<float>::infinity()
                              : std::numeric_limits<float>::quiet_NaN();
  } else if (exponent == 0) {
    magnitude = std::ldexp(static_cast<float>(fraction), -24);
  } else {
    magnitude = std::ldexp(static_cast<float>(fraction + 0x400), exponent - 25);
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

BFloat16::operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

}  // namespace tensorwire
