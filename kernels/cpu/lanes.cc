#include "kernels/cpu/lanes.h"

#include <cstring>

#include "core/memory.h"

namespace tensorwire::cpu {
namespace {

constexpr std::size_t kLargestResult = 16;

std::size_t ColumnBytes(const AccumulatorLoops& loops, std::int64_t count) {
  return RoundUp<std::size_t>(count * loops.state_bytes, sizeof(std::uint64_t));
}

}  // namespace

// Results fill whole groups, since the interpreter's loops read them.
Lanes::Lanes(std::span<const AccumulatorLoops> loops, std::int64_t capacity) {
  const std::size_t result_bytes = RoundUp<std::int64_t>(capacity, kGroupSize) * kLargestResult;
  std::size_t bytes = 0;
  for (const AccumulatorLoops& one : loops) bytes += ColumnBytes(one, capacity) + result_bytes;
  memory_.resize(bytes / sizeof(std::uint64_t));
  auto* next = reinterpret_cast<std::byte*>(memory_.data());
  for (const AccumulatorLoops& one : loops) {
    columns_.push_back({&one, next, next + ColumnBytes(one, capacity)});
    results_.push_back(columns_.back().results);
    next = columns_.back().results + result_bytes;
  }
}

void Lanes::Reset(std::int64_t count) {
  count_ = count;
  for (const Column& column : columns_) column.loops->clear(column.states, count);
}

void Lanes::Add(Operands operands, std::int64_t count) {
  for (const Column& column : columns_) {
    column.loops->add(column.states, operands[0], operands[column.loops->arity - 1], count);
    operands = operands.subspan(column.loops->arity);
  }
}

void Lanes::Scan(const Lanes& before, std::int64_t lane, Operands operands, std::int64_t count) {
  count_ = count;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    const AccumulatorLoops& loops = *columns_[i].loops;
    loops.scan(columns_[i].states, before.columns_[i].At(lane), operands[0],
               operands[loops.arity - 1], count);
    operands = operands.subspan(loops.arity);
  }
}

void Lanes::Collapse() {
  for (const Column& column : columns_) {
    for (std::int64_t half = count_ / 2; half > 0; half /= 2)
      column.loops->merge(column.states, column.At(half), half);
  }
}

void Lanes::CopyLane(std::int64_t lane, const Lanes& from, std::int64_t from_lane) {
  for (std::size_t i = 0; i < columns_.size(); ++i)
    std::memcpy(columns_[i].At(lane), from.columns_[i].At(from_lane),
                columns_[i].loops->state_bytes);
}

std::span<const std::byte* const> Lanes::Results() {
  for (const Column& column : columns_)
    column.loops->results(column.states, column.results, count_);
  return results_;
}

std::size_t Lanes::PackedBytes() const {
  std::size_t bytes = 0;
  for (const Column& column : columns_) bytes += ColumnBytes(*column.loops, count_);
  return bytes;
}

void Lanes::Pack(std::byte* to) const {
  for (const Column& column : columns_) {
    std::memcpy(to, column.states, count_ * column.loops->state_bytes);
    to += ColumnBytes(*column.loops, count_);
  }
}

void Lanes::MergePacked(const std::byte* from) {
  for (const Column& column : columns_) {
    column.loops->merge(column.states, from, count_);
    from += ColumnBytes(*column.loops, count_);
  }
}

// The count comes first.
std::vector<std::byte> Lanes::Save() const {
  std::vector<std::byte> saved(sizeof(count_) + PackedBytes());
  std::memcpy(saved.data(), &count_, sizeof(count_));
  Pack(saved.data() + sizeof(count_));
  return saved;
}

void Lanes::Restore(const std::vector<std::byte>& saved) {
  std::memcpy(&count_, saved.data(), sizeof(count_));
  const std::byte* from = saved.data() + sizeof(count_);
  for (const Column& column : columns_) {
    std::memcpy(column.states, from, count_ * column.loops->state_bytes);
    from += ColumnBytes(*column.loops, count_);
  }
}

}  // namespace tensorwire::cpu
