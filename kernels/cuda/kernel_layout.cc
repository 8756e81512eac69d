#include "kernels/cuda/kernel_layout.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>

#include <absl/strings/str_cat.h>

#include "core/layout.h"
#include "kernels/ir/limits.h"

namespace tensorwire::cuda {
namespace {

using plan::Stage;

constexpr int kVectorBytes = 16;
constexpr int kSectorBytes = 32;
// Roughly how many instructions a thread's inlined bodies may add up to. Compile time grows faster
// than their number.
constexpr std::int64_t kInlineBudget = ir::kMostInlinedCost;
// More than this a thread, over all operands, and registers spill.
constexpr int kFragmentBytes = 256;
// The most that a thread holds of partial results, which a block passes through shared memory.
constexpr int kPartialBytes = 64;
constexpr std::int64_t kCostlyBody = 20;  // An exponential, or more.
constexpr int kSharedMemoryBytes = 48 << 10;
// With less along either side, most of a tile would be idle.
constexpr std::int64_t kShortestTiledExtent = 16;

int ElementBytes(const Stage::Operand& operand) { return static_cast<int>(SizeOf(operand.dtype)); }

// At least 1.
int TotalElementBytes(const Operands& operands) {
  int bytes = 0;
  for (const Stage::Operand* operand : operands) bytes += ElementBytes(*operand);
  return std::max(bytes, 1);
}

bool IsInMemory(const Stage::Operand& operand) { return operand.view.buffer != plan::kIota; }

int WidestElement(const Operands& operands) {
  int widest = 0;
  for (const Stage::Operand* operand : operands) {
    if (IsInMemory(*operand)) widest = std::max(widest, ElementBytes(*operand));
  }
  return widest > 0 ? widest : 4;
}

// The longest vector that one access moves, that fits in registers and that compiles in time.
int VectorWidth(const Stage& stage, const Operands& operands) {
  int width = kVectorBytes / WidestElement(operands);
  const int element_bytes = TotalElementBytes(operands);
  const std::int64_t cost = plan::BodyCost(stage);
  while (width > 1 && (width * element_bytes > kFragmentBytes || width * cost > kInlineBudget)) {
    width /= 2;
  }
  return width;
}

// Takes steps away until a thread's vectors fit in registers and cost at most `budget`.
void LimitSteps(const Stage& stage, const Operands& operands, std::int64_t budget,
                KernelLayout& layout) {
  const int element_bytes = TotalElementBytes(operands);
  const std::int64_t elements =
      std::min<std::int64_t>(kFragmentBytes / element_bytes, budget / plan::BodyCost(stage));
  layout.steps =
      static_cast<int>(std::clamp<std::int64_t>(elements / layout.width, 1, layout.steps));
}

bool IsOneValue(const plan::View& view) {
  return std::ranges::all_of(view.strides, [](std::int64_t stride) { return stride == 0; });
}

// Whether each line along `dimension` is contiguous and starts on a vector's boundary.
bool HasAlignedLines(const plan::View& view, std::size_t dimension, int width) {
  for (std::size_t d = 0; d < view.strides.size(); ++d) {
    if (d == dimension ? view.strides[d] != 1 : view.strides[d] % width != 0) return false;
  }
  return view.offset % width == 0;
}

// The access for vectors along a dimension. If `ragged`, a vector may span two lines.
Access LineAccess(const plan::View& view, std::size_t dimension, int width, bool ragged) {
  if (IsOneValue(view)) return Access::kRepeated;
  if (ragged) return Access::kScattered;
  if (view.strides[dimension] == 0) return Access::kRepeated;
  return HasAlignedLines(view, dimension, width) ? Access::kRow : Access::kScattered;
}

Access RowAccess(const plan::View& view, const Shape& shape, int width) {
  return LineAccess(view, shape.size() - 1, width, shape.back() % width != 0);
}

bool IsTransposedAlong(const plan::View& view, std::size_t dimension) {
  return view.buffer != plan::kIota && view.strides[dimension] == 1 &&
         std::abs(view.strides.back()) > 1;
}

std::optional<std::size_t> FindTileDimension(const Stage& stage) {
  if (stage.shape.back() < kShortestTiledExtent || !stage.shifts.empty()) return std::nullopt;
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
           const Reach reach = plan::ReachOf(operand->view, stage.shape);
           return reach.highest > kLimit || reach.lowest < -kLimit;
         });
}

// What one element takes of the memory's bandwidth. A broadcast comes from the cache, and so do all
// but one of a stencil's views, which are equal but for starting a few rows apart.
int StreamedElementBytes(const Stage& stage) {
  constexpr std::int64_t kFewRows = 4;
  int bytes = 0;
  for (auto input = stage.inputs.begin(); input != stage.inputs.end(); ++input) {
    const plan::View& view = input->view;
    const auto is_neighbour = [&](const Stage::Operand& other) {
      return other.view.buffer == view.buffer && other.view.strides == view.strides &&
             std::abs(other.view.offset - view.offset) / kFewRows <= std::abs(view.strides[0]);
    };
    if (IsInMemory(*input) && std::ranges::count(view.strides, 0) == 0 &&
        std::none_of(stage.inputs.begin(), input, is_neighbour)) {
      bytes += ElementBytes(*input);
    }
  }
  return bytes;
}

KernelLayout LinearLayoutOfWidth(const Stage& stage, const Operands& operands, int width,
                                 const Tuning& tuning) {
  KernelLayout layout{.threads = tuning.threads, .width = width};
  const int streamed_bytes = layout.width * StreamedElementBytes(stage);
  layout.steps = std::clamp(tuning.load_bytes / std::max(streamed_bytes, 1), 1, 4);
  LimitSteps(stage, operands, kInlineBudget, layout);

  const Strides row_major = RowMajorStrides(stage.shape);
  for (const Stage::Operand* operand : operands) {
    const plan::View& view = operand->view;
    const bool flat = view.strides == row_major && view.offset % layout.width == 0;
    layout.access.push_back(flat ? Access::kFlat : RowAccess(view, stage.shape, layout.width));
  }
  const auto misaligns = [&](const Stage::Shift& shift) {
    return shift.stride % layout.width != 0;
  };
  if (std::ranges::any_of(stage.shifts, misaligns)) layout.access.back() = Access::kScattered;
  return layout;
}

// Unaligned pairs are stored an element at a time, so a warp writes half of each sector twice.
// Without vectors it writes whole sectors, and 8-byte accesses are wide enough.
KernelLayout LinearLayout(const Stage& stage, const Operands& operands, const Tuning& tuning) {
  KernelLayout layout = LinearLayoutOfWidth(stage, operands, VectorWidth(stage, operands), tuning);
  for (std::size_t i = stage.inputs.size(); i < operands.size(); ++i) {
    if (layout.access[i] == Access::kScattered && ElementBytes(*operands[i]) == 8 &&
        operands[i]->view.strides.back() == 1) {
      return LinearLayoutOfWidth(stage, operands, 1, tuning);
    }
  }
  return layout;
}

KernelLayout FoldLayout(const Stage& stage, const Operands& operands, const Tuning& tuning) {
  const Stage::Fold& fold = *stage.fold;
  KernelLayout layout{.threads = tuning.fold_threads,
                      .kept_rank = fold.kept_rank,
                      .across = plan::FoldsAcrossMemory(stage)};
  const std::size_t dimension = layout.across ? fold.kept_rank - 1 : stage.shape.size() - 1;
  const bool stores_vectors = layout.across || fold.running;
  // The operands of which a thread holds whole vectors. One that is a single value, such as the
  // mean in a variance, takes one register.
  Operands vectors;
  for (const Stage::Operand* operand :
       std::span(operands).first(stores_vectors ? operands.size() : stage.inputs.size())) {
    if (!IsOneValue(operand->view)) vectors.push_back(operand);
  }
  layout.width = VectorWidth(stage, vectors);
  const auto state_bytes = static_cast<int>(fold.StateBytes());
  const auto most_states =
      static_cast<int>(std::bit_floor<unsigned>(std::max(kPartialBytes / state_bytes, 1)));
  if (stores_vectors) layout.width = std::min(layout.width, most_states);
  // A cheap body is still bound by memory, so it may go further to keep its loads in flight. A
  // thread that holds a state for each element lacks the registers for that.
  const bool is_cheap = !stores_vectors && 8 * plan::BodyCost(stage) <= tuning.fold_cost;
  const int most_cost = tuning.fold_cost * (is_cheap ? 2 : 1);
  // A costly body gains nothing from vectors but copies of itself to compile, unless it has
  // positions, whose neighbours may share work.
  if (std::ranges::all_of(stage.inputs, IsInMemory)) {
    while (layout.width > 1 && layout.width * plan::BodyCost(stage) > most_cost) layout.width /= 2;
  }
  const bool fills_vectors = stage.shape[dimension] % layout.width == 0;
  // A small and costly fold takes as long as one thread's share of it does.
  const bool is_short_of_threads =
      ElementCount(stage.shape) <= kFewElements && plan::BodyCost(stage) >= kCostlyBody;
  if (layout.across && (!fills_vectors || is_short_of_threads)) layout.width = 1;
  const bool ragged =
      !layout.across && !fills_vectors && std::ssize(stage.shape) > fold.kept_rank + 1;
  for (const Stage::Operand* operand : operands) {
    layout.access.push_back(LineAccess(operand->view, dimension, layout.width, ragged));
  }
  if (!stores_vectors)
    std::fill(layout.access.begin() + std::ssize(stage.inputs), layout.access.end(),
              Access::kScattered);
  const Stage::Operand* const largest = plan::LargestInput(stage);
  const int vector_bytes =
      largest != nullptr ? layout.width * ElementBytes(*largest) : kVectorBytes;
  layout.steps = std::clamp(tuning.fold_bytes / vector_bytes, 1, 8);
  // A scan's thread holds a state for each of its elements.
  if (fold.running && !layout.across)
    layout.steps = std::clamp(tuning.scan_bytes / (state_bytes * layout.width), 1,
                              std::min(layout.steps, most_states));
  LimitSteps(stage, vectors, most_cost, layout);
  return layout;
}

// Whether a square tile would cut through vectors, or through the sectors of the last output.
bool NeedsRaggedTiles(const Stage& stage, std::size_t dimension, int width) {
  const auto is_misaligned = [&](const Stage::Operand& input) {
    return IsTransposedAlong(input.view, dimension) &&
           !HasAlignedLines(input.view, dimension, width);
  };
  const Stage::Operand& output = stage.outputs.back();
  const bool cuts_sectors =
      output.view.strides.back() == 1 &&
      !HasAlignedLines(output.view, stage.shape.size() - 1, kSectorBytes / ElementBytes(output));
  return cuts_sectors || stage.shape[dimension] % width != 0 || stage.shape.back() % width != 0 ||
         std::ranges::any_of(stage.inputs, is_misaligned);
}

// The access for vectors that start wherever those of `leader` are aligned.
Access RaggedAccess(const plan::View& view, const plan::View& leader, int width) {
  if (view.strides.back() == 0) return Access::kRepeated;
  const auto alike = [&](std::int64_t a, std::int64_t b) { return (a - b) % width == 0; };
  const bool aligned = view.strides.back() == 1 && alike(view.offset, leader.offset) &&
                       std::ranges::equal(view.strides, leader.strides, alike);
  return aligned ? Access::kRow : Access::kScattered;
}

// Nothing if the tiles do not fit in registers, shared memory and the compile time.
std::optional<KernelLayout> TiledLayout(const Stage& stage, const Operands& operands,
                                        std::size_t dimension, const Tuning& tuning) {
  const int widest = WidestElement(operands);
  const int width = kVectorBytes / widest;
  const bool ragged = NeedsRaggedTiles(stage, dimension, width);
  const Stage::Operand& leader = stage.outputs.back();
  const int sector = kSectorBytes / ElementBytes(leader);
  int shared_element_bytes = 0;
  for (const Stage::Operand& input : stage.inputs) {
    if (IsTransposedAlong(input.view, dimension)) shared_element_bytes += ElementBytes(input);
  }

  const int element_bytes = TotalElementBytes(operands);
  // A larger tile spends less on its ragged margins.
  const int line_bytes = tuning.tile_bytes * (ragged ? 2 : 1);
  for (int side = std::clamp(line_bytes / widest, 32, 128); side >= 32; side /= 2) {
    const int threads = std::min(tuning.tile_threads, side * side * widest / tuning.load_bytes);
    const int skew = ragged ? std::max(std::min(sector, side / 4), width) : 0;
    const int shared_elements = (side + skew) * (side + (ragged ? 2 * width : 0) + 4);
    if (shared_elements * shared_element_bytes > kSharedMemoryBytes) continue;
    if (side * side / threads * element_bytes > kFragmentBytes) continue;
    // A body this long is limited by arithmetic, and a thread would have many copies of it.
    if (side * side / threads * plan::BodyCost(stage) > kInlineBudget) continue;
    KernelLayout layout{.threads = threads,
                        .width = width,
                        .steps = side * side / (threads * width),
                        .tile_side = side,
                        .tile_skew = skew,
                        .tile_dimension = static_cast<int>(dimension)};
    for (const Stage::Operand* operand : operands) {
      const plan::View& view = operand->view;
      if (layout.access.size() < stage.inputs.size() && IsTransposedAlong(view, dimension)) {
        layout.access.push_back(Access::kTransposed);
      } else {
        layout.access.push_back(ragged ? RaggedAccess(view, leader.view, width)
                                       : RowAccess(view, stage.shape, width));
      }
    }
    return layout;
  }
  return std::nullopt;
}

}  // namespace

KernelLayout ChooseLayout(const Stage& stage, const Tuning& tuning) {
  const Operands operands = OperandsOf(stage);
  std::optional<KernelLayout> special;
  if (stage.fold) {
    special = FoldLayout(stage, operands, tuning);
  } else if (const std::optional<std::size_t> dimension = FindTileDimension(stage)) {
    special = TiledLayout(stage, operands, *dimension, tuning);
  }
  KernelLayout layout = special ? *std::move(special) : LinearLayout(stage, operands, tuning);
  layout.rank = static_cast<int>(stage.shape.size());
  layout.wide_index = NeedsWideIndex(stage, operands);
  layout.inline_ops = plan::BodyCost(stage) * layout.steps * layout.width <= kInlineBudget;
  return layout;
}

std::string LayoutKey(const KernelLayout& layout) {
  std::string key =
      absl::StrCat("/", layout.rank, ",", layout.threads, ",", layout.width, ",", layout.steps, ",",
                   layout.tile_side, ",", layout.tile_skew, ",", layout.tile_dimension, ",",
                   layout.kept_rank, layout.across ? "x" : "l", layout.wide_index ? "w" : "n");
  for (const Access access : layout.access) absl::StrAppend(&key, static_cast<int>(access));
  return key;
}

Operands OperandsOf(const Stage& stage) {
  Operands operands;
  for (const Stage::Operand& input : stage.inputs) operands.push_back(&input);
  for (const Stage::Operand& output : stage.outputs) operands.push_back(&output);
  return operands;
}

}  // namespace tensorwire::cuda
