#include "kernels/cuda/loop.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <optional>

#include <absl/numeric/int128.h>
#include <absl/strings/str_cat.h>

#include "core/layout.h"
#include "core/memory.h"

namespace tensorwire::cuda {
namespace {

using plan::Stage;
using Operands = absl::InlinedVector<const Stage::Operand*, 4>;

constexpr int kVectorBytes = 16;
constexpr int kSectorBytes = 32;
// Roughly how many instructions a thread's inlined bodies may add up to. Compile time grows faster
// than their number.
constexpr std::int64_t kInlineBudget = 4000;
// More than this a thread, over all operands, and registers spill.
constexpr int kFragmentBytes = 256;
constexpr int kSharedMemoryBytes = 48 << 10;
// With less along either side, most of a tile would be idle.
constexpr std::int64_t kShortestTiledExtent = 16;

Operands OperandsOf(const Stage& stage) {
  Operands operands;
  for (const Stage::Operand& input : stage.inputs) operands.push_back(&input);
  for (const Stage::Operand& output : stage.outputs) operands.push_back(&output);
  return operands;
}

int ElementBytes(const Stage::Operand& operand) { return static_cast<int>(SizeOf(operand.dtype)); }

int TotalElementBytes(std::span<const Stage::Operand> operands) {
  int bytes = 0;
  for (const Stage::Operand& operand : operands) bytes += ElementBytes(operand);
  return bytes;
}

int WidestElement(const Operands& operands) {
  int widest = 1;
  for (const Stage::Operand* operand : operands) widest = std::max(widest, ElementBytes(*operand));
  return widest;
}

// Whether each line along `dimension` is contiguous and starts on a vector's boundary.
bool HasAlignedLines(const plan::View& view, std::size_t dimension, int width) {
  for (std::size_t d = 0; d < view.strides.size(); ++d) {
    if (d == dimension ? view.strides[d] != 1 : view.strides[d] % width != 0) return false;
  }
  return view.offset % width == 0;
}

// The access for vectors along the last dimension.
Access RowAccess(const plan::View& view, const Shape& shape, int width) {
  if (std::ranges::all_of(view.strides, [](std::int64_t stride) { return stride == 0; })) {
    return Access::kRepeated;
  }
  if (shape.back() % width != 0) return Access::kScattered;  // A vector may span two rows.
  if (view.strides.back() == 0) return Access::kRepeated;
  return HasAlignedLines(view, shape.size() - 1, width) ? Access::kRow : Access::kScattered;
}

bool IsTransposedAlong(const plan::View& view, std::size_t dimension) {
  return view.strides[dimension] == 1 && std::abs(view.strides.back()) > 1;
}

std::optional<std::size_t> FindTileDimension(const Stage& stage) {
  if (stage.shape.back() < kShortestTiledExtent) return std::nullopt;
  for (const Stage::Operand& input : stage.inputs) {
    for (std::size_t d = 0; d + 1 < stage.shape.size(); ++d) {
      if (IsTransposedAlong(input.view, d) && stage.shape[d] >= kShortestTiledExtent) return d;
    }
  }
  return std::nullopt;
}

bool NeedsWideIndex(const Stage& stage, const Operands& operands) {
  // Threads past the end compute addresses too, a block or a tile beyond it at most.
  constexpr std::int64_t kLimit = (std::int64_t{1} << 31) - (1 << 20);
  return ElementCount(stage.shape) > kLimit ||
         std::ranges::any_of(operands, [&](const Stage::Operand* operand) {
           const Reach reach =
               CheckedReach(operand->dtype, stage.shape, operand->view.strides).value();
           return reach.highest > kLimit || reach.lowest < -kLimit;
         });
}

Loop LinearLoop(const Stage& stage, const Operands& operands, const Tuning& tuning) {
  Loop loop{.threads = tuning.threads, .width = kVectorBytes / WidestElement(operands)};
  const int element_bytes = TotalElementBytes(stage.inputs) + TotalElementBytes(stage.outputs);
  while (loop.width > 1 && loop.width * element_bytes > kFragmentBytes) loop.width /= 2;

  const Strides row_major = RowMajorStrides(stage.shape);
  for (const Stage::Operand* operand : operands) {
    const plan::View& view = operand->view;
    const bool flat = view.strides == row_major && view.offset % loop.width == 0;
    loop.access.push_back(flat ? Access::kFlat : RowAccess(view, stage.shape, loop.width));
  }

  // Broadcast inputs come from the cache, so they do not count as bytes in flight.
  int streamed_bytes = 0;
  for (const Stage::Operand& input : stage.inputs) {
    const bool broadcast = std::ranges::find(input.view.strides, 0) != input.view.strides.end();
    if (!broadcast) streamed_bytes += loop.width * ElementBytes(input);
  }
  loop.steps = std::clamp(tuning.load_bytes / std::max(streamed_bytes, 1), 1, 4);
  while (loop.steps > 1 && (loop.steps * loop.width * element_bytes > kFragmentBytes ||
                            plan::BodyCost(stage) * loop.steps * loop.width > kInlineBudget)) {
    --loop.steps;
  }
  return loop;
}

// Nothing if the tiles do not fit in registers, shared memory and the compile time.
std::optional<Loop> TiledLoop(const Stage& stage, const Operands& operands, std::size_t dimension,
                              const Tuning& tuning) {
  const int widest = WidestElement(operands);
  int width = kVectorBytes / widest;
  int shared_element_bytes = 0;
  for (const Stage::Operand& input : stage.inputs) {
    if (!IsTransposedAlong(input.view, dimension)) continue;
    shared_element_bytes += ElementBytes(input);
    if (!HasAlignedLines(input.view, dimension, width)) width = 1;
  }
  if (stage.shape[dimension] % width != 0 || stage.shape.back() % width != 0) width = 1;

  const int element_bytes = TotalElementBytes(stage.inputs) + TotalElementBytes(stage.outputs);
  const int output_bytes = ElementBytes(*operands.back());
  const int sector = kSectorBytes / output_bytes;
  const bool skewed =
      width == 1 && stage.shape.back() % sector != 0 &&
      plan::BodyCost(stage) <= std::int64_t{tuning.skew_cost} * std::min(output_bytes, 4);
  // A thread's elements take a register each unless they are loaded as vectors.
  const int longest = width == 1 ? 64 : 128;
  for (int side = std::clamp(tuning.tile_bytes / widest, 32, longest); side >= 32; side /= 2) {
    const int threads = std::min(tuning.tile_threads, side * side * widest / tuning.load_bytes);
    if (side * (side + 4) * shared_element_bytes > kSharedMemoryBytes) continue;
    if (side * side / threads * element_bytes > kFragmentBytes) continue;
    // A body this long is limited by arithmetic, and a thread would have many copies of it.
    if (side * side / threads * plan::BodyCost(stage) > kInlineBudget) continue;
    Loop loop{.threads = threads,
              .width = width,
              .steps = side * side / (threads * width),
              .tile_side = side,
              .tile_skew = skewed ? std::min(sector, side / 4) : 0,
              .tile_dimension = static_cast<int>(dimension)};
    for (const Stage::Operand* operand : operands) {
      const bool transposed =
          loop.access.size() < stage.inputs.size() && IsTransposedAlong(operand->view, dimension);
      loop.access.push_back(transposed ? Access::kTransposed
                                       : RowAccess(operand->view, stage.shape, width));
    }
    return loop;
  }
  return std::nullopt;
}

}  // namespace

Loop ChooseLoop(const Stage& stage, const Tuning& tuning) {
  const Operands operands = OperandsOf(stage);
  std::optional<Loop> tiled;
  if (const std::optional<std::size_t> dimension = FindTileDimension(stage)) {
    tiled = TiledLoop(stage, operands, *dimension, tuning);
  }
  Loop loop = tiled ? *std::move(tiled) : LinearLoop(stage, operands, tuning);
  loop.rank = static_cast<int>(stage.shape.size());
  loop.wide_index = NeedsWideIndex(stage, operands);
  loop.inline_ops = plan::BodyCost(stage) * loop.steps * loop.width <= kInlineBudget;
  return loop;
}

std::string LoopKey(const Loop& loop) {
  std::string key =
      absl::StrCat("/", loop.rank, ",", loop.threads, ",", loop.width, ",", loop.steps, ",",
                   loop.tile_side, ",", loop.tile_skew, loop.wide_index ? "w" : "n");
  for (const Access access : loop.access) absl::StrAppend(&key, static_cast<int>(access));
  return key;
}

Launch PrepareLaunch(const Stage& stage, const Loop& loop, std::span<std::byte* const> buffers) {
  const std::int64_t count = ElementCount(stage.shape);
  Shape order(stage.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (loop.tile_side != 0) std::swap(order[loop.tile_dimension], order[order.size() - 2]);
  Shape extents;
  for (const std::int64_t d : order) extents.push_back(stage.shape[d]);

  Launch launch;
  const auto add = [&](auto word) { launch.params.push_back(std::bit_cast<std::uint64_t>(word)); };
  add(count);
  add(extents.size() > 1 ? extents[extents.size() - 2] : 1);
  add(extents.back());

  if (loop.tile_side != 0) {
    std::int64_t& rows = extents[extents.size() - 2];
    rows = DivideUp<std::int64_t>(rows, loop.tile_side);
    extents.back() =
        DivideUp<std::int64_t>(extents.back() + loop.tile_skew, loop.tile_side - loop.tile_skew);
    launch.blocks = ElementCount(extents);
  } else {
    launch.blocks = DivideUp(count, std::int64_t{loop.threads} * loop.steps * loop.width);
  }
  for (const std::int64_t extent : extents) {
    const Divisor divisor = MakeDivisor(extent, loop.wide_index ? 64 : 32);
    add(divisor.value);
    add(divisor.multiplier);
    add(divisor.shift);
  }
  for (const Stage::Operand* operand : OperandsOf(stage)) {
    const plan::View& view = operand->view;
    add(buffers[view.buffer] + view.offset * ElementBytes(*operand));
    for (const std::int64_t d : order) add(view.strides[d]);
  }
  for (const plan::Scalar& scalar : stage.scalars) {
    for (const std::uint64_t word : scalar.As<std::array<std::uint64_t, 2>>()) add(word);
  }
  launch.params.resize(launch.params.size() + 2);  // The spare scalar.
  return launch;
}

// With 2^shift the least power of two not below d, and N = bits, m = floor(2^(N + shift) / d) + 1
// gives floor(n m / 2^(N + shift)) = floor(n / d) for every n below 2^N, since n m / 2^(N + shift)
// exceeds n / d by less than 1 / d. m lies in (2^N, 2^(N+1)), so its top bit is applied by adding
// n.
Divisor MakeDivisor(std::uint64_t value, int bits) {
  const auto shift = static_cast<std::uint64_t>(std::bit_width(value - 1));
  const absl::uint128 excess = (std::uint64_t{1} << shift) - value;
  return {value, absl::Uint128Low64((excess << bits) / value) + 1, shift};
}

}  // namespace tensorwire::cuda
