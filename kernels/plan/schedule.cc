#include "kernels/plan/schedule.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/layout.h"
#include "core/status.h"
#include "kernels/ir/limits.h"

namespace tensorwire::plan {
namespace {

using Role = Plan::Buffer::Role;

// Rewrites a stage's dimensions: those not in `folded` and then those in it, each group in the
// order that `lead` lies in memory, and coalesced. Gives how many the first group has left.
int Arrange(Stage& stage, const Strides& lead, std::optional<AxisSet> folded) {
  absl::InlinedVector<Strides*, 4> all;
  for (Stage::Operand& input : stage.inputs) all.push_back(&input.view.strides);
  for (Stage::Operand& output : stage.outputs) all.push_back(&output.view.strides);

  const auto outer_first = [&](std::int64_t d) {
    return std::tuple(folded && (*folded)[d], lead[d] != 0, -std::abs(lead[d]), d);
  };
  Shape order = ResolveAxes(std::nullopt, stage.shape.size()).value();
  std::ranges::sort(order, {}, outer_first);
  const auto permute = [&](Shape& values) {
    const Shape old = values;
    for (std::size_t d = 0; d < order.size(); ++d) values[d] = old[order[d]];
  };
  permute(stage.shape);
  for (Strides* strides : all) permute(*strides);
  if (!folded) {
    Coalesce(stage.shape, all);
    return static_cast<int>(stage.shape.size());
  }

  const std::size_t kept = stage.shape.size() - folded->count();
  const auto split_off = [kept](Shape& values) {
    Shape tail(values.begin() + kept, values.end());
    values.resize(kept);
    return tail;
  };
  Shape inner = split_off(stage.shape);
  std::vector<Strides> tails(all.size());
  absl::InlinedVector<Strides*, 4> inner_strides;
  for (std::size_t i = 0; i < all.size(); ++i) {
    tails[i] = split_off(*all[i]);
    inner_strides.push_back(&tails[i]);
  }
  Coalesce(stage.shape, all);
  Coalesce(inner, inner_strides);
  const auto kept_rank = static_cast<int>(stage.shape.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (stage.shape[0] == 1) all[i]->front() = 0;
    all[i]->insert(all[i]->end(), tails[i].begin(), tails[i].end());
  }
  stage.shape.insert(stage.shape.end(), inner.begin(), inner.end());
  return kept_rank;
}

// Enough to give every part of a large GPU a share of a long fold, and none for a short one.
std::int64_t PartialsWorthKeeping(const FoldExtents& extents) {
  constexpr std::int64_t kMost = std::int64_t{1} << 19;
  const std::int64_t elements = extents.outputs * extents.length;
  const std::int64_t count =
      std::min({kMost, elements / 64, std::max(extents.outputs * 4096, elements >> 16)});
  return elements > 32'768 && count >= 2 * extents.outputs ? count : 0;
}

// Interleaved views count as meeting.
bool Meet(const View& a, const Shape& a_shape, const View& b, const Shape& b_shape) {
  if (a.buffer != b.buffer) return false;
  const Reach a_reach = ReachOf(a, a_shape);
  const Reach b_reach = ReachOf(b, b_shape);
  return a.offset + a_reach.lowest <= b.offset + b_reach.highest &&
         b.offset + b_reach.lowest <= a.offset + a_reach.highest;
}

bool ReadsMemory(const Term& term) {
  return term.kind == Instruction::Kind::kLoad || term.kind == Instruction::Kind::kGather;
}

}  // namespace

absl::Status PlanIsTooLarge() {
  return ir::ProgramTooLarge(
      "the program needs too much compiled code: the limit is about %d machine instructions, where "
      "each pass over memory counts as %d more; split it, and keep what the parts share resident",
      ir::kMaxPlanSize, ir::kSizeOfAnyStage);
}

Value Schedule::Store(const Value& value) {
  const Write write = WriteToNew(Role::kTemporary, value);
  AddMap({&write, 1});
  return graph_.Load(graph_[value.term].dtype, value.shape, write.view);
}

Value Schedule::Fold(const Folding& folding, const Value& finish) {
  const Write write = WriteToNew(Role::kTemporary, finish);
  AddFold(folding, write);
  return graph_.Load(graph_[finish.term].dtype, finish.shape, write.view);
}

// An index that is out of range is not 0, so as an unsigned number it is greater.
void Schedule::CheckIndices(const Value& indices, std::int64_t extent, ir::Position position) {
  const int index = indices.term;
  const int outside =
      graph_.Apply("logical_or", {graph_.Apply("less", {index, graph_.Integer(-extent)}),
                                  graph_.Apply("greater_equal", {index, graph_.Integer(extent)})});
  const int culprit = graph_.Apply("where", {outside, index, graph_.Integer(0)});
  const int folded = graph_.Add({Instruction::Kind::kFolded, DType::kUInt64});
  const Write write = WriteToNew(Role::kReadback, {folded, Shape(indices.shape.size(), 1)});
  AddFold({{graph_.Cast(culprit, DType::kUInt64)},
           indices.shape,
           ResolveAxisSet(std::nullopt, indices.shape.size()).value(),
           &ir::AccumulatorNamed("max", DType::kUInt64)},
          write);
  checks_.index_checks.push_back({write.view.buffer, extent, position});
  steps_before_checks_ = std::ssize(plan_.steps);
}

void Schedule::AddOutputs(std::span<const Value> results,
                          std::span<const std::optional<TensorArgument>> destinations) {
  if (!checks_.index_checks.empty()) {
    plan_.steps.insert(plan_.steps.begin() + steps_before_checks_, std::move(checks_));
  }
  std::vector<Write> fresh;
  std::vector<Write> resident;
  for (std::size_t i = 0; i < results.size(); ++i) {
    Plan::Output& output = plan_.outputs.emplace_back();
    output.type = {graph_[results[i].term].dtype, results[i].shape};
    if (!destinations.empty() && destinations[i]) {
      const Write write{results[i].term, destinations[i]->shape, destinations[i]->view};
      output = {{output.type.dtype, write.shape}, write.view.buffer};
      if (ElementCount(write.shape) > 0) resident.push_back(write);
    } else if (const std::optional<int> spare = FindSpareTemporary(results, i)) {
      output.buffer = *spare;
      plan_.buffers[*spare].role = Role::kOutput;
    } else {
      output.buffer = fresh.emplace_back(WriteToNew(Role::kOutput, results[i])).view.buffer;
    }
  }
  // Outputs of one shape share a stage.
  for (auto first = fresh.begin(); first != fresh.end();) {
    const auto rest = std::stable_partition(
        first + 1, fresh.end(), [&](const Write& write) { return write.shape == first->shape; });
    AddMap({std::exchange(first, rest), rest});
  }
  AddWritesToResidents(std::move(resident));
}

// A temporary that holds just this result, and that nothing else reads, can be the output.
std::optional<int> Schedule::FindSpareTemporary(std::span<const Value> results,
                                                std::size_t which) const {
  const Shape& shape = results[which].shape;
  const Term& load = graph_[results[which].term];
  const int buffer = load.view.buffer;
  if (load.kind != Instruction::Kind::kLoad || buffer == kIota ||
      plan_.buffers[buffer].role != Role::kTemporary ||
      plan_.buffers[buffer].bytes != ElementCount(shape) * SizeOf(load.dtype) ||
      load.view != View{buffer, 0, BroadcastStrides(shape, RowMajorStrides(shape), shape)}) {
    return std::nullopt;
  }
  const auto reads = [&](const Stage* stage) { return stage->Reads(buffer); };
  if (std::ranges::any_of(plan_.Stages(), reads)) return std::nullopt;
  std::vector<int> others;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (i != which) others.push_back(results[i].term);
  }
  for (const int term : graph_.Reachable(others)) {
    if (ReadsMemory(graph_[term]) && graph_[term].view.buffer == buffer) return std::nullopt;
  }
  return buffer;
}

// Neighbours of one shape share a stage unless their destinations meet, so the last write to an
// element wins. A result that would read what has been overwritten is stored beforehand.
void Schedule::AddWritesToResidents(std::vector<Write> writes) {
  std::vector<std::size_t> stage_start(writes.size());
  for (std::size_t i = 1; i < writes.size(); ++i) {
    const Write& write = writes[i];
    const auto apart = [&](const Write& other) {
      return other.shape == write.shape && !Meet(other.view, other.shape, write.view, write.shape);
    };
    const bool joins = std::all_of(&writes[stage_start[i - 1]], &writes[i], apart);
    stage_start[i] = joins ? stage_start[i - 1] : i;
  }
  for (std::size_t i = 0; i < writes.size(); ++i) {
    for (std::size_t k = 0; k < writes.size() && stage_start[k] <= stage_start[i]; ++k) {
      if (!ReadsWhatIsOverwritten(writes[i], writes[k], stage_start[k] == stage_start[i])) continue;
      writes[i].term = Store({writes[i].term, writes[i].shape}).term;
      break;
    }
  }
  for (std::size_t first = 0; first < writes.size();) {
    const auto count = static_cast<std::size_t>(std::ranges::count(stage_start, first));
    AddMap(Writes(writes).subspan(std::exchange(first, first + count), count));
  }
}

bool Schedule::ReadsWhatIsOverwritten(const Write& reader, const Write& writer,
                                      bool same_stage) const {
  return std::ranges::any_of(graph_.Reachable({&reader.term, 1}), [&](int index) {
    const Term& term = graph_[index];
    if (!ReadsMemory(term) || term.view.buffer != writer.view.buffer) return false;
    if (term.kind == Instruction::Kind::kGather) return true;
    const View view = Padded(term.view, reader.shape.size());
    return !(same_stage && view == writer.view) &&
           Meet(view, reader.shape, writer.view, writer.shape);
  });
}

int Schedule::AddBuffer(Role role, DType dtype, const Shape& shape) {
  plan_.buffers.push_back({role, ElementCount(shape) * SizeOf(dtype)});
  return static_cast<int>(plan_.buffers.size()) - 1;
}

Schedule::Write Schedule::WriteToNew(Role role, const Value& value) {
  const int buffer = AddBuffer(role, graph_[value.term].dtype, value.shape);
  return {value.term, value.shape, {buffer, 0, RowMajorStrides(value.shape)}};
}

// Comes before any arithmetic on a stage's extents, which the limit keeps from overflowing. It also
// bounds the temporaries, and so the strides of their views.
bool Schedule::CountPass(const Shape& shape) {
  if (ElementCount(shape) > ir::kMaxElements - elements_) {
    status_ =
        ResourceExhausted("one of its passes has shape %s; the limit is %d elements a request",
                          ToString(shape), ir::kMaxElements);
    return false;
  }
  elements_ += ElementCount(shape);
  return true;
}

void Schedule::AddMap(Writes writes) {
  if (!status_.ok() || ElementCount(writes[0].shape) == 0 || !CountPass(writes[0].shape)) return;
  Stage stage{.shape = writes[0].shape};
  for (const Write& write : writes) {
    stage.stores.push_back(write.term);
    stage.outputs.push_back({graph_[write.term].dtype, write.view});
  }
  stage.body = Emit(stage.stores, stage);
  Arrange(stage, writes[0].view.strides, std::nullopt);
  AddStage(std::move(stage));
}

void Schedule::AddFold(const Folding& folding, const Write& write) {
  if (!status_.ok() || ElementCount(write.shape) == 0 || !CountPass(folding.shape)) return;
  Stage stage{.stores = {write.term}, .shape = folding.shape};
  View output = write.view;
  output.strides = BroadcastStrides(write.shape, output.strides, stage.shape);
  stage.outputs.push_back({graph_[write.term].dtype, output});
  Stage::Fold fold{{{folding.accumulator, folding.operands}}, 0, folding.running};
  stage.body = Emit(fold.accumulations[0].operands, stage);
  fold.finish = Emit(stage.stores, stage);
  const Stage::Operand* const largest = LargestInput(stage);
  const Strides lead = largest != nullptr ? largest->view.strides : RowMajorStrides(stage.shape);
  fold.kept_rank = Arrange(stage, lead, folding.axes);
  stage.fold = std::move(fold);

  if (const std::int64_t count = PartialsWorthKeeping(ExtentsOfFold(stage)); count > 0) {
    const auto state_bytes = static_cast<std::int64_t>(stage.fold->StateBytes());
    stage.fold->partials = {AddBuffer(Role::kTemporary, DType::kUInt8, {count, state_bytes}),
                            count};
  }
  AddStage(std::move(stage));
}

void Schedule::AddStage(Stage stage) {
  size_ += ir::kSizeOfAnyStage + stage.body.size() + (stage.fold ? stage.fold->finish.size() : 0);
  size_ += std::min<std::size_t>(BodyCost(stage), ir::kMostInlinedCost);
  if (size_ > ir::kMaxPlanSize || stage.scalars.size() > ir::kMaxStageScalars)
    status_ = PlanIsTooLarge();
  if (stage.inputs.size() + stage.tables.size() > ir::kMaxStageInputs) {
    status_ = ir::ProgramTooLarge("one pass over memory would read %d views; the limit is %d",
                                  stage.inputs.size() + stage.tables.size(), ir::kMaxStageInputs);
  }
  plan_.steps.emplace_back(std::move(stage));
}

// Turns `roots` from terms into instructions, and gives the stage what those read.
std::vector<Instruction> Schedule::Emit(std::span<int> roots, Stage& stage) {
  const std::vector<int> terms = graph_.Reachable(roots);
  absl::InlinedVector<int, 16> emitted;
  const auto instruction_of = [&](int term) {
    return emitted[std::ranges::lower_bound(terms, term) - terms.begin()];
  };
  const auto append = [](auto& list, auto item) {
    list.push_back(std::move(item));
    return static_cast<int>(list.size()) - 1;
  };
  std::vector<Instruction> body;
  body.reserve(terms.size());
  for (const int index : terms) {
    const Term& term = graph_[index];
    // The caller's byte may be anything, and a C++ bool may not.
    const DType dtype =
        ReadsMemory(term) && term.dtype == DType::kBool ? DType::kUInt8 : term.dtype;
    Instruction instruction{term.kind, dtype, 0, term.op};
    for (const int operand : term.operands) instruction.operands.push_back(instruction_of(operand));
    if (term.kind == Instruction::Kind::kLoad) {
      instruction.index =
          append(stage.inputs, Stage::Operand{dtype, Padded(term.view, stage.shape.size())});
    } else if (term.kind == Instruction::Kind::kGather) {
      const auto count =
          static_cast<std::int64_t>(plan_.buffers[term.view.buffer].bytes / SizeOf(dtype));
      instruction.index = append(stage.tables, Stage::Table{term.view.buffer, count});
    } else if (term.kind == Instruction::Kind::kScalar) {
      instruction.index = append(stage.scalars, term.scalar);
    }
    int value = append(body, std::move(instruction));
    if (dtype != term.dtype) {
      value = append(body, Instruction{Instruction::Kind::kCast, term.dtype, 0, nullptr, {value}});
    }
    emitted.push_back(value);
  }
  for (int& root : roots) root = instruction_of(root);
  return body;
}

}  // namespace tensorwire::plan
