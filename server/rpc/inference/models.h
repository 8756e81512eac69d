#pragma once

#include <inference/inference.pb.h>

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <tensorwire/dtype.h>

#include "core/mutex.h"
#include "server/engine/job.h"

namespace tensorwire::rpc {

inline constexpr char kModelVersion[] = "1";

// What a model's calls have taken so far. Thread-safe.
class ModelStatistics {
 public:
  // A call without `times` has failed.
  void Add(std::chrono::nanoseconds total, const std::optional<engine::JobTimes>& times);
  inference::ModelStatisticsResponse::Model Get() const;

 private:
  mutable AdaptiveMutex mutex_;
  inference::ModelStatisticsResponse::Model sums_ ABSL_GUARDED_BY(mutex_);
};

// An op, or `eval`, as the Open Inference Protocol sees it.
struct Model {
  struct Port {
    std::string name;
    DType dtype;  // What the metadata says.
  };

  bool takes_program() const { return program.empty(); }

  std::string program;
  std::vector<Port> inputs;
  Port output;
  bool takes_any_dtype;  // If not, its name says which.
  ModelStatistics statistics = {};
};

// Every op under each of its names, alone and with each datatype that it takes: erfinv,
// erfinv_fp16.
class Models {
 public:
  Models();

  absl::StatusOr<Model*> Find(const std::string& name, const std::string& version);
  const std::map<std::string, Model>& all() const { return models_; }

 private:
  std::map<std::string, Model> models_;
};

}  // namespace tensorwire::rpc
