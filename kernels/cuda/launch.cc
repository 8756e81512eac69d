#include "kernels/cuda/launch.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include <absl/numeric/int128.h>

#include "core/memory.h"
#include "kernels/plan/worst_case.h"

namespace tensorwire::cuda {
namespace {

// An H100 runs 1,056 blocks of a fold at once.
constexpr std::int64_t kWaveBlocks = 1024;

// The most that is a power of two and at most `count`, or else 1.
std::int64_t PowerOfTwoUpTo(std::int64_t count) {
  return static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::max<std::int64_t>(count, 1)));
}

// How many threads of a block share a fold. Few waste the least on combining their results, but
// there must be enough to coalesce their accesses and to fill the GPU.
std::int64_t TeamSizeFor(const plan::Stage& stage, const KernelLayout& layout) {
  constexpr std::int64_t kEnoughThreads = 1 << 17;
  const plan::FoldExtents extents = plan::ExtentsOfFold(stage);
  // A whole warp reads neighbours, unless the cache serves them all anyway.
  const std::int64_t most_side_by_side = ElementCount(stage.shape) <= kFewElements ? 4 : 32;
  const std::int64_t folds = layout.across ? extents.outputs / layout.width : extents.outputs;
  const std::int64_t vectors = layout.across ? extents.length : extents.length / layout.width;
  const std::int64_t wanted = std::max({vectors / std::max(layout.steps, 4), kEnoughThreads / folds,
                                        std::int64_t{layout.across ? 1 : 2}});
  const std::int64_t side_by_side =
      layout.across ? std::min(PowerOfTwoUpTo(2 * folds - 1), most_side_by_side) : 1;
  return PowerOfTwoUpTo(std::min({wanted, vectors, layout.threads / side_by_side}));
}

Launch::Grid FoldGrid(int entry, const KernelLayout& layout, std::int64_t folds, std::int64_t team,
                      FoldParams fold) {
  fold.team_bits = std::countr_zero<std::uint64_t>(team);
  fold.tiles = DivideUp(folds, layout.threads / team);
  return {entry, static_cast<std::int64_t>(fold.tiles * fold.segments), fold};
}

// Entry 0 folds each segment. Entry 1 combines the segments, or for a running fold scans them.
absl::InlinedVector<Launch::Grid, 2> FoldGrids(const plan::Stage& stage, const KernelLayout& layout,
                                               const Tuning& tuning) {
  const plan::FoldExtents extents = plan::ExtentsOfFold(stage);
  const std::int64_t folds = layout.across ? extents.outputs / layout.width : extents.outputs;
  const std::int64_t team = TeamSizeFor(stage, layout);
  const std::int64_t round = team * layout.steps * (layout.across ? 1 : layout.width);
  // A huge fold gets more blocks, so that a part of it still fills the GPU.
  const auto blocks = std::max<std::int64_t>(
      tuning.fold_blocks, static_cast<std::int64_t>(plan::WorkOf(stage) / 0x1p26));
  const std::int64_t most =
      std::min({blocks / DivideUp(folds, layout.threads / team), extents.length / (2 * round),
                stage.fold->partials.count / extents.outputs});
  const std::int64_t segment =
      RoundUp(DivideUp(extents.length, std::max<std::int64_t>(most, 1)), round);
  const std::int64_t segments = DivideUp(extents.length, segment);
  const FoldParams fold{.outputs = static_cast<std::uint64_t>(extents.outputs),
                        .length = static_cast<std::uint64_t>(extents.length),
                        .segment = static_cast<std::uint64_t>(segment),
                        .segments = static_cast<std::uint64_t>(segments),
                        .to = static_cast<std::uint64_t>(segment)};

  absl::InlinedVector<Launch::Grid, 2> grids;
  if (segments > 1 || !stage.fold->running) grids.push_back(FoldGrid(0, layout, folds, team, fold));
  if (stage.fold->running) grids.push_back(FoldGrid(1, layout, folds, team, fold));
  for (Launch::Grid& grid : grids) grid.rounds = segment / round;
  if (segments > 1 && !stage.fold->running) {
    const std::int64_t combiners =
        PowerOfTwoUpTo(std::min<std::int64_t>(segments / 4, layout.threads));
    grids.push_back(FoldGrid(1, layout, extents.outputs, combiners, fold));
    grids.back().blocks /= segments;
  }
  return grids;
}

// A piece of a stage's progress is one round of one wave.
std::int64_t PiecesOf(const Launch::Grid& grid) {
  return DivideUp(grid.blocks, kWaveBlocks) * grid.rounds;
}

}  // namespace

Launch PrepareLaunch(const plan::Stage& stage, const KernelLayout& layout, const Tuning& tuning,
                     std::span<std::byte* const> buffers) {
  const std::int64_t count = ElementCount(stage.shape);
  Shape order(stage.shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (layout.tile_side != 0) std::swap(order[layout.tile_dimension], order[order.size() - 2]);
  Shape extents;
  for (const std::int64_t d : order) extents.push_back(stage.shape[d]);

  Launch launch;
  const auto add = [&](auto word) { launch.params.push_back(std::bit_cast<std::uint64_t>(word)); };
  add(std::uint64_t{0});
  add(count);
  add(extents.size() > 1 ? extents[extents.size() - 2] : 1);
  add(extents.back());

  if (stage.fold) {
    launch.grids = FoldGrids(stage, layout, tuning);
    for (Launch::Grid& grid : launch.grids) {
      if (grid.fold.segments > 1) grid.fold.partials = buffers[stage.fold->partials.buffer];
    }
  } else if (layout.tile_side != 0) {
    std::int64_t& rows = extents[extents.size() - 2];
    rows = DivideUp<std::int64_t>(rows, layout.tile_side);
    extents.back() = DivideUp<std::int64_t>(extents.back() + std::max(layout.tile_skew - 1, 0),
                                            layout.tile_side);
    launch.grids.push_back({.blocks = ElementCount(extents)});
  } else {
    launch.grids.push_back(
        {.blocks = DivideUp(count, std::int64_t{layout.threads} * layout.steps * layout.width)});
  }
  for (const std::int64_t extent : extents) {
    const Divisor divisor = MakeDivisor(extent, layout.wide_index ? 64 : 32);
    add(divisor.value);
    add(divisor.multiplier);
    add(divisor.shift);
  }
  for (const plan::Stage::Operand* operand : OperandsOf(stage)) {
    const plan::View& view = operand->view;
    if (view.buffer == plan::kIota) {
      add(view.offset);
    } else {
      add(buffers[view.buffer] + view.offset * static_cast<std::int64_t>(SizeOf(operand->dtype)));
    }
    for (const std::int64_t d : order) add(view.strides[d]);
  }
  for (const ir::Scalar& scalar : stage.scalars) {
    for (const std::uint64_t word : scalar.As<std::array<std::uint64_t, 2>>()) add(word);
  }
  for (const plan::Stage::Table& table : stage.tables) {
    add(buffers[table.buffer]);
    add(table.count);
  }
  for (const plan::Stage::Shift& shift : stage.shifts) {
    add(buffers[shift.buffer]);
    add(shift.extent);
    add(shift.stride);
    add(std::uint64_t{0});
  }
  launch.params.resize(launch.params.size() + 2);  // The spare scalar.
  return launch;
}

absl::InlinedVector<Launch::Grid, 2> GridsOfPart(const Launch& launch, const Part& part) {
  constexpr std::int64_t kMostWaves = std::int64_t{1} << 20;  // A launch has under 2^31 blocks.
  StageProgress whole;
  StageProgress& progress = part.progress != nullptr ? *part.progress : whole;
  progress.pieces = 0;
  for (const Launch::Grid& grid : launch.grids) progress.pieces += PiecesOf(grid);
  const std::int64_t last = std::max(part.LastPiece(progress), progress.launched + 1);

  absl::InlinedVector<Launch::Grid, 2> grids;
  std::int64_t start = 0;  // Of this grid's pieces.
  for (const Launch::Grid& grid : launch.grids) {
    const std::int64_t end = start + PiecesOf(grid);
    while (progress.launched < std::min(last, end)) {
      const std::int64_t wave = (progress.launched - start) / grid.rounds;
      const std::int64_t round = (progress.launched - start) % grid.rounds;
      const std::int64_t wanted = std::min(last, end) - progress.launched;
      // Rather than begin a wave that it cannot end, a part stops short.
      if (round == 0 && wanted < grid.rounds && !grids.empty()) return grids;

      Launch::Grid& cut = grids.emplace_back(grid);
      std::int64_t waves = 1;
      if (round == 0 && (wanted >= grid.rounds || progress.workspace == nullptr)) {
        waves = std::clamp<std::int64_t>(wanted / grid.rounds, 1, kMostWaves);
        progress.launched += waves * grid.rounds;
      } else {
        const std::int64_t rounds = std::min(wanted, grid.rounds - round);
        const std::uint64_t positions = grid.fold.segment / grid.rounds;
        cut.fold.from = round * positions;
        cut.fold.to = (round + rounds) * positions;
        cut.fold.saved = progress.workspace;
        progress.launched += rounds;
      }
      progress.has_only_partials = grid.entry == 0 && grid.fold.segments > 1;
      cut.first_block = wave * kWaveBlocks;
      cut.blocks = std::min(waves * kWaveBlocks, grid.blocks - cut.first_block);
    }
    start = end;
  }
  return grids;
}

std::size_t WorkspaceBytes(const plan::Stage& stage, const KernelLayout& layout,
                           const Tuning& tuning) {
  constexpr double kShortWork = 0x1p33;  // 0.3 ms on an H100.
  if (!stage.fold) return 0;
  const double work = plan::WorstWorkOf(stage);
  if (work <= kShortWork) return 0;
  const Launch::Grid grid = FoldGrids(stage, layout, tuning).front();
  const std::int64_t blocks = std::min(grid.blocks, kWaveBlocks);
  if (work * static_cast<double>(blocks) / static_cast<double>(grid.blocks) <= kShortWork) return 0;
  return blocks * layout.threads * (layout.across ? layout.width : 1) * stage.fold->StateBytes();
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
