#include "server/rpc/inference/models.h"

#include <cstdint>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include "core/status.h"
#include "kernels/ir/catalogue.h"
#include "kernels/lang/suggest.h"
#include "server/rpc/inference/datatypes.h"

namespace tensorwire::rpc {
namespace {

// Nothing if the op does not take that dtype, or the protocol cannot carry its result.
std::optional<DType> ResultOf(const ir::Op& op, DType dtype) {
  const std::optional<DType> computed = ir::ComputeDType(op, dtype);
  const std::optional<DType> result = computed ? op.result(*computed) : std::nullopt;
  return result && DatatypeOf(*result) ? result : std::nullopt;
}

// `op` is null for `eval`.
void AddModel(std::map<std::string, Model>& models, const std::string& name, const ir::Op* op,
              DType dtype, bool takes_any_dtype) {
  const std::optional<DType> result = op != nullptr ? ResultOf(*op, dtype) : dtype;
  if (!result || models.contains(name)) return;
  Model& model = models[name];
  model.output = {"out", *result};
  model.takes_any_dtype = takes_any_dtype;
  std::vector<std::string> names = {"x", "y", "z"};
  names.resize(op != nullptr ? op->traits.arity : 1);
  for (int i = 0; i < std::ssize(names); ++i) {
    const bool is_condition = op != nullptr && i < op->traits.conditions;
    model.inputs.push_back({names[i], is_condition ? DType::kBool : dtype});
  }
  if (op != nullptr)
    model.program = absl::StrFormat("%s(%s)", op->traits.name, absl::StrJoin(names, ", "));
}

void AddFamily(std::map<std::string, Model>& models, const std::string& name, const ir::Op* op) {
  for (const DType usual : {DType::kFloat32, DType::kInt32})
    AddModel(models, name, op, usual, true);
  for (const DType dtype : AllDTypes()) {
    if (const std::optional<std::string> datatype = DatatypeOf(dtype))
      AddModel(models, name + "_" + absl::AsciiStrToLower(*datatype), op, dtype, false);
  }
}

}  // namespace

void ModelStatistics::Add(std::chrono::nanoseconds total,
                          const std::optional<engine::JobTimes>& times) {
  const auto add = [](inference::ModelStatisticsResponse::Duration* sum,
                      std::chrono::nanoseconds time) {
    sum->set_count(sum->count() + 1);
    sum->set_ns(sum->ns() + static_cast<std::uint64_t>(time.count()));
  };
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  const MutexLock lock(mutex_);
  sums_.set_last_inference(now / std::chrono::milliseconds(1));
  inference::ModelStatisticsResponse::Stages& stages = *sums_.mutable_inference_stats();
  add(times ? stages.mutable_success() : stages.mutable_fail(), total);
  if (!times) return;
  sums_.set_inference_count(stages.success().count());
  sums_.set_execution_count(stages.success().count());
  add(stages.mutable_queue(), times->queue);
  add(stages.mutable_compute_input(), times->copy);
  add(stages.mutable_compute_infer(), times->kernel);
  add(stages.mutable_compute_output(), {});
}

inference::ModelStatisticsResponse::Model ModelStatistics::Get() const {
  const MutexLock lock(mutex_);
  return sums_;
}

Models::Models() {
  AddFamily(models_, "eval", nullptr);
  for (const ir::Op& op : ir::Catalogue()) {
    AddFamily(models_, op.traits.name, &op);
    if (*op.traits.alias != '\0') AddFamily(models_, op.traits.alias, &op);
  }
}

absl::StatusOr<Model*> Models::Find(const std::string& name, const std::string& version) {
  const auto found = models_.find(name);
  if (found == models_.end()) {
    std::vector<std::string_view> names;
    for (const auto& [known, model] : models_) {
      if (model.takes_any_dtype) names.emplace_back(known);
    }
    return absl::NotFoundError(absl::StrFormat(
        "there is no model %s (the models are eval and the ops, as in abs or abs_fp16)%s",
        Quote(name), lang::Suggest(name, names)));
  }
  if (!version.empty() && version != kModelVersion) {
    return absl::NotFoundError(
        absl::StrFormat("there is no version %s; every model has version 1 only", Quote(version)));
  }
  return &found->second;
}

}  // namespace tensorwire::rpc
