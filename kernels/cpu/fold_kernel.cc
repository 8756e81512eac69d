// A stage that folds its values, with nothing but the op's ordinary elementwise loop.
//
// A block runs either across neighbouring folds, each lane keeping one of them, or along one fold,
// whose lanes are combined at the end. Long folds are cut into segments for several threads.

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "core/copy.h"
#include "core/memory.h"
#include "kernels/cpu/interpreter.h"
#include "kernels/cpu/kernel.h"

namespace tensorwire::cpu {
namespace {

// Up to a block of partial results, side by side.
class Lanes {
 public:
  Lanes(Loop combine, const plan::Scalar& identity)
      : combine_(combine),
        identity_(identity),
        size_(static_cast<std::int64_t>(SizeOf(identity.dtype))),
        memory_(3 * kPitch * size_) {
    FillWith(identity_.bytes.data(), memory_.data(), 3 * kPitch);
  }

  const std::byte* values() const { return now_; }

  void Reset(std::int64_t count) {
    count_ = count;
    FillWith(identity_.bytes.data(), now_, RoundUp<std::int64_t>(count, kGroupSize));
  }

  void Set(std::int64_t lane, const std::byte* value) {
    std::memcpy(now_ + lane * size_, value, size_);
  }

  // Combines the first `count` lanes with as many values.
  void Add(const std::byte* values, std::int64_t count) {
    const auto width = RoundUp<std::int64_t>(count_, kGroupSize);
    if (count < width) {
      std::memcpy(spare_, values, count * size_);
      FillWith(identity_.bytes.data(), spare_ + count * size_, width - count);
    }
    CombineWith(count < width ? spare_ : values, count_);
  }

  void AddToAll(const std::byte* value) {
    FillWith(value, spare_, count_);
    CombineWith(spare_, count_);
  }

  // Leaves the fold of all lanes in the first. Their number is a power of two.
  void Collapse() {
    for (std::int64_t half = count_ / 2; half > 0; half /= 2)
      CombineWith(now_ + half * size_, half);
  }

  // Leaves in each lane the fold of those up to it.
  void Scan() {
    for (std::int64_t back = 1; back < count_; back *= 2) CombineWith(now_ - back * size_, count_);
  }

 private:
  // Each array has identities before it, for Scan to shift in.
  static constexpr std::int64_t kMargin = kBlockSize / 2;
  static constexpr std::int64_t kPitch = kMargin + kBlockSize;

  std::byte* Array(int index) { return memory_.data() + (index * kPitch + kMargin) * size_; }

  void FillWith(const std::byte* value, std::byte* to, std::int64_t count) const {
    CopyRun(value, 0, to, 1, count, size_);
  }

  void CombineWith(const std::byte* values, std::int64_t count) {
    const std::array<const void*, 2> operands = {now_, values};
    combine_(operands.data(), next_, static_cast<int>(DivideUp<std::int64_t>(count, kGroupSize)));
    std::swap(now_, next_);
  }

  const Loop combine_;
  const plan::Scalar identity_;
  const std::int64_t size_;
  std::vector<std::byte> memory_;
  std::byte* now_ = Array(0);
  std::byte* next_ = Array(1);
  std::byte* const spare_ = Array(2);
  std::int64_t count_ = 0;
};

struct Span {
  std::int64_t size() const { return end - begin; }

  std::int64_t begin;
  std::int64_t end;
};

// Piece `index` of [0, total), cut every `size`.
Span Piece(std::int64_t index, std::int64_t size, std::int64_t total) {
  return {index * size, std::min(total, (index + 1) * size)};
}

// One thread's work on some neighbouring folds.
class Folder {
 public:
  Folder(const plan::Stage& stage, std::span<std::byte* const> buffers, const Interpreter& body,
         const Interpreter& finish, Loop combine, Span outputs)
      : stage_(stage),
        buffers_(buffers),
        outputs_(outputs),
        body_(body, stage),
        finish_(finish, stage),
        totals_(combine, stage.scalars[stage.fold->identity]),
        lanes_(combine, stage.scalars[stage.fold->identity]) {
    totals_.Reset(outputs.size());
  }

  Lanes& totals() { return totals_; }

  void FoldAcross(Span segment) {
    for (std::int64_t position = segment.begin; position < segment.end; ++position) {
      const Block block = Across(position);
      totals_.Add(body_.Evaluate(block), block.count());
      if (stage_.fold->running) finish_.Store(block, totals_.values());
    }
  }

  void FoldAlong(Span segment) {
    const auto width = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(segment.size()));
    for (std::int64_t output = outputs_.begin; output < outputs_.end; ++output) {
      lanes_.Reset(std::min(width, kBlockSize));
      for (std::int64_t begin = segment.begin; begin < segment.end; begin += kBlockSize) {
        const Block block = Along(output, {begin, segment.end});
        lanes_.Add(body_.Evaluate(block), block.count());
      }
      lanes_.Collapse();
      totals_.Set(output - outputs_.begin, lanes_.values());
    }
  }

  void ScanAlong(Span segment) {
    for (std::int64_t output = outputs_.begin; output < outputs_.end; ++output) {
      plan::Scalar carry = stage_.scalars[stage_.fold->identity];
      const std::size_t size = SizeOf(carry.dtype);
      for (std::int64_t begin = segment.begin; begin < segment.end; begin += kBlockSize) {
        const Block block = Along(output, {begin, segment.end});
        lanes_.Reset(block.count());
        lanes_.Add(body_.Evaluate(block), block.count());
        lanes_.Scan();
        lanes_.AddToAll(carry.bytes.data());
        std::memcpy(carry.bytes.data(), lanes_.values() + (block.count() - 1) * size, size);
        finish_.Store(block, lanes_.values());
      }
    }
  }

  void StoreTotals() { finish_.Store(Across(0), totals_.values()); }

 private:
  std::size_t Kept() const { return stage_.fold->kept_rank; }

  Block Across(std::int64_t position) const {
    return {stage_.shape, buffers_, {0, Kept()}, outputs_.begin, outputs_.size(), position};
  }

  Block Along(std::int64_t output, Span rest) const {
    return {stage_.shape,
            buffers_,
            {Kept(), stage_.shape.size()},
            rest.begin,
            std::min(kBlockSize, rest.size()),
            output};
  }

  const plan::Stage& stage_;
  const std::span<std::byte* const> buffers_;
  const Span outputs_;
  Interpreter::Frame body_;
  Interpreter::Frame finish_;
  Lanes totals_;  // One for each output.
  Lanes lanes_;
};

// How a stage is cut into tasks: tiles of outputs, by segments of their folds.
struct Division {
  explicit Division(const plan::Stage& stage) : extents(plan::ExtentsOfFold(stage)) {
    constexpr std::int64_t kShortFold = 256;
    // Enough for any number of threads, and each short enough for a part to hold several.
    const auto enough_tasks =
        static_cast<std::int64_t>(std::max(256.0, plan::WorkOf(stage) / 0x1p26));
    const auto [outputs, length] = extents;
    across = outputs >= kGroupSize && (length < kShortFold || plan::FoldsAcrossMemory(stage));
    tile = std::min(outputs,
                    across ? kBlockSize : std::clamp<std::int64_t>(kShare / length, 1, kBlockSize));
    tiles = DivideUp(outputs, tile);
    const std::int64_t most = std::min(
        {tile * length / kShare, enough_tasks / tiles, stage.fold->partials.count / outputs});
    segment = most < 2 || stage.fold->running
                  ? length
                  : RoundUp(DivideUp(length, most), across ? 1 : kBlockSize);
    segments = DivideUp(length, segment);
  }

  plan::FoldExtents extents;
  bool across;
  std::int64_t tile;
  std::int64_t tiles;
  std::int64_t segment;
  std::int64_t segments;
};

class FoldKernel final : public CpuKernel {
 public:
  FoldKernel(const plan::Stage& stage, const Loops& loops)
      : body_(stage.body, stage.stores, loops),
        finish_(stage.fold->finish, std::array{static_cast<int>(stage.fold->finish.size()) - 1},
                loops),
        combine_(loops.apply(stage.fold->op->id, stage.body[stage.stores[0]].dtype)),
        size_(SizeOf(stage.body[stage.stores[0]].dtype)) {}

  void Run(const plan::Stage& stage, std::span<std::byte* const> buffers, Part part,
           ThreadPool& helpers) const override {
    const Division cut(stage);
    const auto partials = [&](std::int64_t segment, Span outputs) {
      return buffers[stage.fold->partials.buffer] +
             (segment * cut.extents.outputs + outputs.begin) * size_;
    };
    ForEachTask(cut.tiles * cut.segments, part, helpers, [&](std::int64_t task) {
      const Span outputs = Piece(task % cut.tiles, cut.tile, cut.extents.outputs);
      const Span segment = Piece(task / cut.tiles, cut.segment, cut.extents.length);
      Folder folder(stage, buffers, body_, finish_, combine_, outputs);
      const auto along = stage.fold->running ? &Folder::ScanAlong : &Folder::FoldAlong;
      (folder.*(cut.across ? &Folder::FoldAcross : along))(segment);
      if (cut.segments > 1) {
        std::memcpy(partials(task / cut.tiles, outputs), folder.totals().values(),
                    outputs.size() * size_);
      } else if (!stage.fold->running) {
        folder.StoreTotals();
      }
    });
    if (cut.segments == 1 || !part.IsLast()) return;
    helpers.ParallelFor(DivideUp(cut.extents.outputs, kBlockSize), [&](std::int64_t task) {
      const Span outputs = Piece(task, kBlockSize, cut.extents.outputs);
      Folder folder(stage, buffers, body_, finish_, combine_, outputs);
      for (std::int64_t segment = 0; segment < cut.segments; ++segment) {
        folder.totals().Add(partials(segment, outputs), outputs.size());
      }
      folder.StoreTotals();
    });
  }

 private:
  const Interpreter body_;
  const Interpreter finish_;
  const Loop combine_;
  const std::size_t size_;
};

}  // namespace

std::unique_ptr<Kernel> NewFoldKernel(const plan::Stage& stage, const Loops& loops) {
  return std::make_unique<FoldKernel>(stage, loops);
}

}  // namespace tensorwire::cpu
