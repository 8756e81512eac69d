#include "core/copy.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/layout.h"

namespace tensorwire {
namespace {

template <std::int64_t kSize>
void CopyStrided(const std::byte* from, std::int64_t from_stride, std::byte* to,
                 std::int64_t to_stride, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride * kSize, from + i * from_stride * kSize, kSize);
  }
}

#ifdef __SSE2__
constexpr std::size_t kLine = 64;

// Copies whole groups of four lines, and gives their bytes. `to` starts a line. With one store for
// each line, more lines are in flight than with narrower stores.
[[gnu::target("avx512f")]] std::size_t StreamWithAvx512(const std::byte* from, std::byte* to,
                                                        std::size_t bytes) {
  constexpr std::size_t kAhead = 4096;  // The processor's own prefetching stops at a page's end.
  const std::size_t whole = bytes - bytes % (4 * kLine);
#pragma GCC unroll 4
  for (std::size_t done = 0; done < whole; done += kLine) {
    __builtin_prefetch(from + std::min(done + kAhead, whole), /*write=*/0, /*locality=*/2);
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to + done), _mm512_loadu_si512(from + done));
  }
  return whole;
}
#endif

}  // namespace

void CopyRun(const std::byte* from, std::int64_t from_stride, std::byte* to, std::int64_t to_stride,
             std::int64_t count, std::size_t element_size) {
  if (from_stride == 1 && to_stride == 1) {
    std::memcpy(to, from, static_cast<std::size_t>(count) * element_size);
    return;
  }
  if (from_stride == 0 && to_stride == 1 && count > 16) {
    const std::size_t bytes = static_cast<std::size_t>(count) * element_size;
    std::memcpy(to, from, element_size);
    for (std::size_t done = element_size; done < bytes; done *= 2) {
      std::memcpy(to + done, to, std::min(done, bytes - done));
    }
    return;
  }
  switch (element_size) {
    case 1:
      return CopyStrided<1>(from, from_stride, to, to_stride, count);
    case 2:
      return CopyStrided<2>(from, from_stride, to, to_stride, count);
    case 4:
      return CopyStrided<4>(from, from_stride, to, to_stride, count);
    case 8:
      return CopyStrided<8>(from, from_stride, to, to_stride, count);
    default:
      return CopyStrided<16>(from, from_stride, to, to_stride, count);
  }
}

void CopyPastCache(const std::byte* from, std::byte* to, std::size_t bytes) {
  std::size_t done = 0;
#ifdef __SSE2__
  done = std::min(-reinterpret_cast<std::uintptr_t>(to) % kLine, bytes);
  std::memcpy(to, from, done);
  if (__builtin_cpu_supports("avx512f"))
    done += StreamWithAvx512(from + done, to + done, bytes - done);
  for (; done + kLine <= bytes; done += kLine) {
    const auto* const in = reinterpret_cast<const __m128i*>(from + done);
    auto* const out = reinterpret_cast<__m128i*>(to + done);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) _mm_stream_si128(out + i, _mm_loadu_si128(in + i));
  }
  _mm_sfence();
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

void CopyElements(const TensorView& from, const MutableTensorView& to) {
  if (to.size() == 0) return;
  Shape shape = to.shape();
  Strides from_strides = BroadcastStrides(from.shape(), from.strides(), shape);
  Strides to_strides = to.strides();
  Coalesce(shape, std::array{&from_strides, &to_strides});

  const std::int64_t length = shape.back();
  const std::int64_t from_step = from_strides.back();
  const std::int64_t to_step = to_strides.back();
  shape.pop_back();
  // Where a row strides through memory, as in a transposition, neighbouring rows share its cache
  // lines. Copying a short strip of every row before the next strip uses each line while it is
  // held.
  const bool scattered = std::max(std::abs(from_step), std::abs(to_step)) > 16 && !shape.empty();
  const std::int64_t strip = scattered ? 16 : length;

  const auto size = static_cast<std::int64_t>(SizeOf(to.dtype()));
  Odometer row(std::move(shape));
  for (std::int64_t start = 0; start < length; start += strip) {
    do {
      CopyRun(from.data() + (row.Offset(from_strides) + start * from_step) * size, from_step,
              to.data() + (row.Offset(to_strides) + start * to_step) * size, to_step,
              std::min(strip, length - start), static_cast<std::size_t>(size));
    } while (row.Advance());
  }
}

}  // namespace tensorwire
