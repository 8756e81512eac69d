#include "client/load/expected.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "client/cli/element_text.h"
#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::load {
namespace {

constexpr std::size_t kMostKeptWhole = 16_KiB;
constexpr std::size_t kWindowBytes = 256;
constexpr std::size_t kLongestStretch = 256_KiB;  // Each stretch has one window.

template <class T>
bool HoldsNan(const std::byte* element) {
  T value;
  std::memcpy(&value, element, sizeof value);
  return std::isnan(static_cast<float>(value));
}

bool IsNan(DType dtype, const std::byte* element) {
  switch (dtype) {
    case DType::kFloat16:
      return HoldsNan<Float16>(element);
    case DType::kBFloat16:
      return HoldsNan<BFloat16>(element);
    case DType::kFloat32:
      return HoldsNan<float>(element);
    case DType::kFloat64:
      return HoldsNan<double>(element);
    default:
      return false;
  }
}

}  // namespace

Expected::Expected(const Tensor& result, Random random)
    : dtype_(result.dtype()), window_bytes_(result.bytes().size()), offsets_{0} {
  const std::span<const std::byte> all = result.bytes();
  if (all.size() > kMostKeptWhole) {
    window_bytes_ = kWindowBytes;
    const std::size_t places = all.size() / kWindowBytes;
    const std::size_t stretch =
        std::min(all.size() / kMostKeptWhole, kLongestStretch / kWindowBytes);
    for (std::size_t first = 0; first < places; first += stretch) {
      offsets_.push_back((first + random.Below(std::min(stretch, places - first))) * kWindowBytes);
    }
    offsets_.push_back(all.size() - kWindowBytes);
  }
  for (const std::size_t offset : offsets_) {
    const std::span<const std::byte> window = all.subspan(offset, window_bytes_);
    bytes_.insert(bytes_.end(), window.begin(), window.end());
  }
}

// The complement of a NaN is never a NaN.
void Expected::Spoil(std::byte* destination) const {
  for (std::size_t i = 0; i < offsets_.size(); ++i) {
    std::ranges::transform(Window(i), destination + offsets_[i], [](std::byte b) { return ~b; });
  }
}

absl::Status Expected::Check(const std::byte* destination) const {
  for (std::size_t i = 0; i < offsets_.size(); ++i) {
    const std::byte* const wanted = Window(i).data();
    const std::byte* const got = destination + offsets_[i];
    if (std::memcmp(wanted, got, window_bytes_) == 0) continue;

    const DType part = cli::PartOf(dtype_);
    for (std::size_t at = 0; at < window_bytes_; at += SizeOf(part)) {
      if (std::memcmp(wanted + at, got + at, SizeOf(part)) == 0) continue;
      if (IsNan(part, wanted + at) && IsNan(part, got + at)) continue;
      const std::size_t start = at - (at % SizeOf(dtype_));
      return absl::DataLossError(absl::StrFormat(
          "element %d is %s and should be %s", (offsets_[i] + start) / SizeOf(dtype_),
          cli::FormatElement(dtype_, got + start), cli::FormatElement(dtype_, wanted + start)));
    }
  }
  return absl::OkStatus();
}

}  // namespace tensorwire::load
