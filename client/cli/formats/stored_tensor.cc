#include "client/cli/formats/stored_tensor.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "client/cli/formats/element_text.h"
#include "core/status.h"

namespace tensorwire::cli {
namespace {

template <std::size_t kWordSize>
void ReverseEachWord(const std::byte* from, std::span<std::byte> to) {
  for (std::size_t at = 0; at < to.size(); at += kWordSize) {
    std::reverse_copy(from + at, from + at + kWordSize, &to[at]);
  }
}

absl::StatusOr<Tensor> SwapBytes(const TensorView& view) {
  TW_ASSIGN_OR_RETURN(Tensor swapped, Tensor::Allocate(view.dtype(), view.shape()));
  const std::size_t word_size = SizeOf(PartOf(view.dtype()));
  if (word_size == 1) ReverseEachWord<1>(view.data(), swapped.bytes());
  if (word_size == 2) ReverseEachWord<2>(view.data(), swapped.bytes());
  if (word_size == 4) ReverseEachWord<4>(view.data(), swapped.bytes());
  if (word_size == 8) ReverseEachWord<8>(view.data(), swapped.bytes());
  return swapped;
}

// E4M3 has a bias of 7 and no infinity, and only its largest magnitude is NaN. Placed in a float16,
// whose bias is 15, its bits mean 2^-8 of its value, also where it is subnormal.
float FromE4M3(unsigned bits) {
  const unsigned magnitude = bits & 0x7f;
  if (magnitude == 0x7f) return std::numeric_limits<float>::quiet_NaN();
  const Float16 scaled{static_cast<std::uint16_t>(((bits & 0x80) << 8) | (magnitude << 7))};
  return std::ldexp(static_cast<float>(scaled), 8);
}

// E5M2 is the high byte of a float16.
float FromE5M2(unsigned bits) {
  return static_cast<float>(Float16{static_cast<std::uint16_t>(bits << 8)});
}

// float16 would hold every value too, but not the square of the largest.
absl::StatusOr<Tensor> WidenFloat8(const TensorView& view, float (*value_of)(unsigned)) {
  std::array<float, 256> values{};
  for (unsigned bits = 0; bits < values.size(); ++bits) values[bits] = value_of(bits);
  TW_ASSIGN_OR_RETURN(Tensor wide, Tensor::Allocate(DType::kFloat32, view.shape()));
  std::transform(view.data(), view.data() + view.size(), wide.values<float>().begin(),
                 [&values](std::byte bits) { return values[std::to_integer<unsigned>(bits)]; });
  return wide;
}

std::string ListKeys(std::span<const std::string> keys) {
  constexpr std::size_t kMostKeys = 20;
  std::vector<std::string> shown;
  for (const std::string& key : keys.first(std::min(keys.size(), kMostKeys))) {
    shown.push_back(Quote(key));
  }
  if (keys.size() > kMostKeys) {
    shown.push_back(absl::StrCat("and ", keys.size() - kMostKeys, " more"));
  }
  return absl::StrJoin(shown, ", ");
}

}  // namespace

absl::StatusOr<Tensor> Decode(const StoredTensor& stored) {
  switch (stored.encoding) {
    case Encoding::kBigEndian:
      return SwapBytes(stored.view);
    case Encoding::kFloat8E4M3:
      return WidenFloat8(stored.view, FromE4M3);
    case Encoding::kFloat8E5M2:
      return WidenFloat8(stored.view, FromE5M2);
    case Encoding::kNative:
      break;
  }
  return Tensor::CopyOf(TensorView(stored.view.dtype(), stored.view.data(), stored.view.shape()));
}

absl::StatusOr<std::size_t> FindKey(std::span<const std::string> keys,
                                    const std::optional<std::string>& key) {
  if (keys.empty()) return InvalidArgument("the file holds no tensors");
  if (!key) {
    if (keys.size() == 1) return 0;
    return InvalidArgument("the file holds %d tensors; add :KEY to its name, with one of %s",
                           keys.size(), ListKeys(keys));
  }
  const auto found = std::ranges::find(keys, *key);
  if (found != keys.end()) return found - keys.begin();
  return InvalidArgument("there is no tensor %s; the keys are %s", Quote(*key), ListKeys(keys));
}

}  // namespace tensorwire::cli
