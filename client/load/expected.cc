#include "client/load/expected.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "client/cli/formats/element_text.h"
#include "core/memory.h"
#include "core/status.h"
#include "kernels/element_types.h"
#include "kernels/ops/cast.h"

namespace tensorwire::load {
namespace {

constexpr std::size_t kMostKeptWhole = 16_KiB;
constexpr std::size_t kWindowBytes = 256;
constexpr std::size_t kLongestStretch = 256_KiB;  // Each stretch has one window.

// `dtype` is not complex.
double RealAt(DType dtype, const std::byte* element) {
  double real = 0;
  ops::VisitDType(dtype, [&]<class T>() {
    std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T> value;
    std::memcpy(&value, element, sizeof value);
    real = ops::Cast<double>(value);
  });
  return real;
}

}  // namespace

Expected::Expected(const Tensor& result, Random random, double tolerance)
    : dtype_(result.dtype()),
      tolerance_(tolerance),
      window_bytes_(result.bytes().size()),
      offsets_{0} {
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

  std::vector<double> sizes;
  const DType part = cli::PartOf(dtype_);
  for (std::size_t at = 0; tolerance > 0 && at < bytes_.size(); at += SizeOf(part)) {
    const double size = std::abs(RealAt(part, &bytes_[at]));
    if (std::isfinite(size)) sizes.push_back(size);
  }
  std::ranges::sort(sizes);
  if (!sizes.empty()) median_size_ = sizes[sizes.size() / 2];
}

bool Expected::IsClose(double got, double wanted) const {
  if (std::isnan(wanted)) return std::isnan(got);
  return tolerance_ > 0 && std::isfinite(wanted) &&
         std::abs(got - wanted) <= tolerance_ * (std::abs(wanted) + median_size_);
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
      if (IsClose(RealAt(part, got + at), RealAt(part, wanted + at))) continue;
      const std::size_t start = at - (at % SizeOf(dtype_));
      return absl::DataLossError(absl::StrFormat(
          "element %d is %s and should be %s", (offsets_[i] + start) / SizeOf(dtype_),
          cli::FormatElement(dtype_, got + start), cli::FormatElement(dtype_, wanted + start)));
    }
  }
  return absl::OkStatus();
}

}  // namespace tensorwire::load
