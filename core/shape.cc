#include "tensorwire/shape.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "core/status.h"

namespace tensorwire {
namespace {

// Views are built before they are checked, so a product here must not be undefined.
std::int64_t WrappingProduct(std::int64_t a, std::int64_t b) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

}  // namespace

absl::StatusOr<std::size_t> CheckedByteSize(DType dtype, const Shape& shape) {
  if (shape.size() > kMaxRank) {
    return InvalidArgument("the shape has %d dimensions; the limit is %d", shape.size(), kMaxRank);
  }
  // Zero extents are left out of the check, so that an empty tensor's strides fit too.
  auto bytes = static_cast<std::int64_t>(SizeOf(dtype));
  bool empty = false;
  for (const std::int64_t extent : shape) {
    if (extent < 0) return InvalidArgument("shape %s has a negative extent", ToString(shape));
    if (extent == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      return InvalidArgument("%s shape %s overflows a 64-bit byte count", NameOf(dtype),
                             ToString(shape));
    }
  }
  return empty ? 0 : static_cast<std::size_t>(bytes);
}

std::int64_t ElementCount(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count = WrappingProduct(count, extent);
  return count;
}

Strides RowMajorStrides(const Shape& shape) {
  Strides strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t d = shape.size(); d-- > 0;) {
    strides[d] = stride;
    stride = WrappingProduct(stride, shape[d]);
  }
  return strides;
}

std::string ToString(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

}  // namespace tensorwire
