#include "kernels/cpu/interpreter.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "core/copy.h"
#include "core/layout.h"
#include "core/memory.h"

namespace tensorwire::cpu {
namespace {

using plan::Instruction;
using plan::Stage;

// Some consecutive elements of a stage, and where they lie in each operand.
class Block {
 public:
  Block(const Shape& shape, std::span<std::byte* const> buffers, std::int64_t begin,
        std::int64_t count)
      : buffers_(buffers),
        count_(count),
        row_length_(shape.back()),
        column_(begin % row_length_),
        row_(Shape(shape.begin(), shape.end() - 1), begin / row_length_) {}

  int groups() const { return static_cast<int>(DivideUp<std::int64_t>(count_, kGroupSize)); }

  // Where a loop can work on the operand itself. Null if it must go through scratch memory.
  std::byte* InPlace(const Stage::Operand& operand) const {
    const bool one_run = operand.view.strides.back() == 1 && column_ + count_ <= row_length_;
    return one_run && count_ % kGroupSize == 0 ? Address(operand, row_, column_) : nullptr;
  }

  // Also fills the rest of the last group, so that loops never read stale values.
  void Gather(const Stage::Operand& operand, std::byte* to) const {
    const std::size_t size = SizeOf(operand.dtype);
    ForEachRun(operand, [&](std::byte* run, std::int64_t done, std::int64_t length) {
      CopyRun(run, operand.view.strides.back(), to + done * size, 1, length, size);
    });
    std::memset(to + count_ * size, 0, (RoundUp<std::int64_t>(count_, kGroupSize) - count_) * size);
  }

  void Scatter(const std::byte* from, const Stage::Operand& operand) const {
    const std::size_t size = SizeOf(operand.dtype);
    ForEachRun(operand, [&](std::byte* run, std::int64_t done, std::int64_t length) {
      CopyRun(from + done * size, 1, run, operand.view.strides.back(), length, size);
    });
  }

  void Fill(const plan::Scalar& scalar, std::byte* to) const {
    CopyRun(scalar.bytes.data(), 0, to, 1, RoundUp<std::int64_t>(count_, kGroupSize),
            SizeOf(scalar.dtype));
  }

 private:
  std::byte* Address(const Stage::Operand& operand, const Odometer& row,
                     std::int64_t column) const {
    const plan::View& view = operand.view;
    const std::int64_t element =
        view.offset + row.Offset(view.strides) + column * view.strides.back();
    return buffers_[view.buffer] + element * static_cast<std::int64_t>(SizeOf(operand.dtype));
  }

  template <class Visit>
  void ForEachRun(const Stage::Operand& operand, Visit visit) const {
    Odometer row = row_;
    for (std::int64_t done = 0, column = column_; done < count_; column = 0, row.Advance()) {
      const std::int64_t length = std::min(count_ - done, row_length_ - column);
      visit(Address(operand, row, column), done, length);
      done += length;
    }
  }

  std::span<std::byte* const> buffers_;
  std::int64_t count_;
  std::int64_t row_length_;
  std::int64_t column_;
  Odometer row_;
};

struct alignas(64) CacheLine {
  std::array<std::byte, 64> bytes;
};

}  // namespace

Interpreter::Interpreter(const Stage& stage, const Loops& loops) : steps_(stage.body.size()) {
  std::vector<std::size_t> last_use(stage.body.size());
  for (std::size_t i = 0; i < stage.body.size(); ++i) {
    for (const int operand : stage.body[i].operands) last_use[operand] = i;
  }
  for (std::size_t i = 0; i < stage.stores.size(); ++i) {
    steps_[stage.stores[i]].outputs.push_back(static_cast<int>(i));
  }

  std::vector<int> free_slots;
  for (std::size_t i = 0; i < stage.body.size(); ++i) {
    const Instruction& instruction = stage.body[i];
    if (!instruction.operands.empty()) {
      const DType from = stage.body[instruction.operands.back()].dtype;
      steps_[i].loop = instruction.op != nullptr ? loops.apply(instruction.op->id, from)
                                                 : loops.cast(from, instruction.dtype);
    }
    // The result takes its slot before the operands give up theirs, so that they never overlap.
    if (free_slots.empty()) free_slots.push_back(slots_++);
    steps_[i].slot = free_slots.back();
    free_slots.pop_back();
    for (const int operand : instruction.operands) {
      if (last_use[operand] != i) continue;
      free_slots.push_back(steps_[operand].slot);
      last_use[operand] = 0;  // It may be this instruction's other operand too.
    }
    slot_bytes_ = std::max(slot_bytes_, kBlockSize * SizeOf(instruction.dtype));
  }
}

void Interpreter::Run(const Stage& stage, std::span<std::byte* const> buffers, std::int64_t begin,
                      std::int64_t end) const {
  const auto scratch =
      std::make_unique_for_overwrite<CacheLine[]>(slots_ * slot_bytes_ / sizeof(CacheLine));
  std::vector<std::byte*> values(steps_.size());

  for (; begin < end; begin += kBlockSize) {
    const Block block(stage.shape, buffers, begin, std::min(kBlockSize, end - begin));
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      const Instruction& instruction = stage.body[i];
      const Step& step = steps_[i];
      std::byte* const slot = reinterpret_cast<std::byte*>(scratch.get()) + step.slot * slot_bytes_;
      std::span<const int> unwritten = step.outputs;
      values[i] = slot;

      if (instruction.kind == Instruction::Kind::kScalar) {
        block.Fill(stage.scalars[instruction.index], slot);
      } else if (instruction.kind == Instruction::Kind::kLoad) {
        const Stage::Operand& input = stage.inputs[instruction.index];
        if (std::byte* in_place = block.InPlace(input)) {
          values[i] = in_place;
        } else {
          block.Gather(input, slot);
        }
      } else {
        std::byte* in_place =
            unwritten.empty() ? nullptr : block.InPlace(stage.outputs[unwritten[0]]);
        if (in_place != nullptr) {
          values[i] = in_place;
          unwritten = unwritten.subspan(1);
        }
        absl::InlinedVector<const void*, 2> operands;
        for (const int operand : instruction.operands) operands.push_back(values[operand]);
        step.loop(operands.data(), values[i], block.groups());
      }
      for (const int output : unwritten) block.Scatter(values[i], stage.outputs[output]);
    }
  }
}

}  // namespace tensorwire::cpu
