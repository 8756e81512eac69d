#include "client/cli/commands/eval.h"

#include <algorithm>
#include <iostream>
#include <sstream>
#include <utility>

#include "client/cli/commands/progress_bar.h"
#include "client/cli/common/duration.h"
#include "client/cli/common/interrupts.h"
#include "client/cli/common/printable.h"
#include "client/cli/common/terminal.h"
#include "client/cli/formats/print.h"
#include "client/cli/formats/tensor_file.h"
#include "core/status.h"

namespace tensorwire::cli {
namespace {

// The calls of one job, which share a deadline.
class Evaluation {
 public:
  Evaluation(const EvalJob& job, const ClientFlags& flags, Client client, std::stop_token stop)
      : job_(job), client_(std::move(client)), request_{.program = job.program} {
    options_.stop = std::move(stop);
    if (flags.timeout) options_.deadline = std::chrono::system_clock::now() + *flags.timeout;
  }

  // Returns the results that are to be printed.
  absl::StatusOr<std::vector<Tensor>> Run() {
    for (const EvalJob::Binding& binding : job_.bindings) TW_RETURN_IF_ERROR(Bind(binding));
    TW_RETURN_IF_ERROR(CheckDTypeApplies(job_, inputs_));
    if (job_.explain) {
      TW_RETURN_IF_ERROR(PrintPlan());
      return std::vector<Tensor>();
    }
    if (!job_.keep_for && job_.outputs.empty()) return ToMemory();
    TW_RETURN_IF_ERROR(job_.keep_for ? ToNewTensors() : ToOutputs());
    return std::vector<Tensor>();
  }

 private:
  absl::Status Bind(const EvalJob::Binding& binding) {
    const auto& [name, value] = binding;
    if (const auto* literal = std::get_if<Literal>(&value)) {
      request_.inputs.push_back(
          {name, std::visit([](const auto& held) { return Operand(held); }, *literal)});
    } else if (const auto* handle = std::get_if<Handle>(&value)) {
      const absl::StatusOr<RemoteTensor> tensor = client_.Attach(handle->text, options_);
      if (!tensor.ok() && job_.kind == EvalJob::Kind::kGet) return tensor.status();
      if (!tensor.ok()) return Within("input " + name, tensor.status());
      request_.inputs.push_back({name, *tensor});
    } else {
      TW_ASSIGN_OR_RETURN(InputFile file,
                          InputFile::Open(std::get<std::string>(value), job_.dtype));
      request_.inputs.push_back({name, file.view()});
      inputs_.push_back(std::move(file));
    }
    return absl::OkStatus();
  }

  // A new tensor stands in for each file and each printed result, since it has the same plan.
  absl::Status PrintPlan() {
    TW_ASSIGN_OR_RETURN(const std::vector<TensorType> types, ResultTypes());
    TW_RETURN_IF_ERROR(CheckOutputCount(types.size()));
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (i < job_.outputs.size() && std::holds_alternative<Handle>(job_.outputs[i])) continue;
      request_.destinations.emplace_back(Keep(types[i].dtype));
    }
    TW_RETURN_IF_ERROR(InsertResidentDestinations());
    TW_ASSIGN_OR_RETURN(const std::string plan, client_.Explain(request_, options_));
    std::istringstream lines(plan);
    for (std::string line; std::getline(lines, line);) std::cout << Printable(line) << '\n';
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Tensor>> ToMemory() {
    if (!job_.out_dtype && job_.kind == EvalJob::Kind::kEvaluate) {
      TW_ASSIGN_OR_RETURN(Result result, Evaluate());
      return std::move(result.outputs);
    }
    TW_ASSIGN_OR_RETURN(const std::vector<TensorType> types, ResultTypes());
    std::vector<Tensor> results;
    for (const auto& [dtype, shape] : types) {
      TW_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(dtype, shape));
      request_.destinations.emplace_back(result.mutable_view());
      results.push_back(std::move(result));
    }
    TW_RETURN_IF_ERROR(Evaluate().status());
    return results;
  }

  // Until they are detached, this process holds the tensors, and releases them when it ends.
  absl::Status ToNewTensors() {
    if (!job_.beside.text.empty()) {
      TW_RETURN_IF_ERROR(Within("--beside", client_.Attach(job_.beside.text, options_).status()));
      options_.beside = job_.beside.text;
    }
    TW_RETURN_IF_ERROR(CheckTtl());
    if (job_.kind == EvalJob::Kind::kEvaluate) {
      TW_ASSIGN_OR_RETURN(const std::vector<TensorType> types, ResultTypes());
      for (const TensorType& type : types) request_.destinations.emplace_back(Keep(type.dtype));
    }
    TW_ASSIGN_OR_RETURN(const Result result, Evaluate());
    absl::Status status;
    for (const RemoteTensor& tensor : result.kept) {
      if (status.ok()) status = client_.Detach(tensor, *job_.keep_for, options_);
    }
    if (status.ok()) {
      for (const RemoteTensor& tensor : result.kept)
        std::cout << Printable(tensor.handle()) << '\n';
      status = Within("nothing was kept", FlushOutput());
      if (status.ok()) return status;
    }
    for (const RemoteTensor& tensor : result.kept) {
      client_.Release(tensor.handle(), {.timeout = std::chrono::seconds(2)}).IgnoreError();
    }
    return status;
  }

  // Before the work, which may be long.
  absl::Status CheckTtl() const {
    TW_ASSIGN_OR_RETURN(const ServerInfo info, client_.GetServerInfo(options_));
    if (*job_.keep_for <= info.limits.max_ttl) return absl::OkStatus();
    return InvalidArgument("--ttl: the server's limit is %s", FormatDuration(info.limits.max_ttl));
  }

  absl::Status ToOutputs() {
    TW_ASSIGN_OR_RETURN(const std::vector<TensorType> types, ResultTypes());
    TW_ASSIGN_OR_RETURN(std::optional<OutputFiles> files, CreateFiles(types));
    if (files) {
      for (const MutableTensorView& view : files->views()) request_.destinations.emplace_back(view);
    }
    TW_RETURN_IF_ERROR(InsertResidentDestinations());
    absl::Status status = Evaluate().status();
    if (!files) return status;
    if (!status.ok()) {
      // The library may speak of partly written destinations, but those were temporary files.
      return {status.code(),
              absl::StrFormat("%s (results go to a temporary file first, so no file was changed)",
                              status.message())};
    }
    TW_RETURN_IF_ERROR(files->Seal());
    if (options_.stop.stop_requested()) return absl::CancelledError("interrupted");
    return files->Commit();
  }

  // Nothing if every output is a handle.
  absl::StatusOr<std::optional<OutputFiles>> CreateFiles(std::span<const TensorType> types) const {
    std::vector<std::string> paths;
    std::vector<TensorType> filed;
    for (std::size_t i = 0; i < job_.outputs.size(); ++i) {
      const auto* path = std::get_if<std::string>(&job_.outputs[i]);
      if (path != nullptr) paths.push_back(*path);
      if (path != nullptr && i < types.size()) filed.push_back(types[i]);
    }
    if (paths.size() == job_.outputs.size()) return OutputFiles::Create(paths, types, inputs_);
    TW_RETURN_IF_ERROR(CheckOutputCount(types.size()));
    if (paths.empty()) return std::nullopt;
    return OutputFiles::Create(paths, filed, inputs_);
  }

  absl::Status CheckOutputCount(std::size_t results) const {
    const auto is_handle = [](const auto& output) {
      return std::holds_alternative<Handle>(output);
    };
    if (job_.outputs.size() == results || std::ranges::none_of(job_.outputs, is_handle)) {
      return absl::OkStatus();
    }
    return InvalidArgument("with -o @HANDLE, give one -o for each result; there are %d for %d",
                           job_.outputs.size(), results);
  }

  // The request has the destinations of the other results.
  absl::Status InsertResidentDestinations() {
    for (std::ptrdiff_t i = 0; i < std::ssize(job_.outputs); ++i) {
      const auto* handle = std::get_if<Handle>(&job_.outputs[i]);
      if (handle == nullptr) continue;
      const absl::StatusOr<RemoteTensor> tensor = client_.Attach(handle->text, options_);
      if (!tensor.ok()) return Within("-o", tensor.status());
      if (job_.out_dtype && *job_.out_dtype != tensor->dtype()) {
        return InvalidArgument("--out-dtype is %s, but the tensor of -o is %s, and keeps its dtype",
                               NameOf(*job_.out_dtype), NameOf(tensor->dtype()));
      }
      request_.destinations.emplace(request_.destinations.begin() + i, *tensor);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<TensorType>> ResultTypes() const {
    TW_ASSIGN_OR_RETURN(Description description, client_.Describe(request_, options_));
    for (TensorType& type : description.outputs) {
      if (!job_.out_dtype) break;
      if (KindOf(*job_.out_dtype) < KindOf(type.dtype)) {
        return InvalidArgument(
            "--out-dtype: a %s result cannot become %s; the kind (bool, integer, float, complex) "
            "must stay or rise",
            NameOf(type.dtype), NameOf(*job_.out_dtype));
      }
      type.dtype = *job_.out_dtype;
    }
    return std::move(description.outputs);
  }

  absl::StatusOr<Result> Evaluate() const {
    absl::StatusOr<Result> result = Call();
    for (const InputFile& input : inputs_) TW_RETURN_IF_ERROR(input.CheckUnchanged());
    return result;
  }

  absl::StatusOr<Result> Call() const {
    ProgressBar bar;
    CallOptions options = options_;
    options.on_progress = [&bar](const Progress& progress) { bar.Update(progress); };
    if (job_.kind == EvalJob::Kind::kEvaluate) return client_.Evaluate(request_, options);

    const Operand& x = request_.inputs.front().value;
    Result result;
    if (job_.kind == EvalJob::Kind::kGet) {
      TW_RETURN_IF_ERROR(client_.GetInto(*x.remote(), request_.destinations.front(), options));
    } else {
      TW_ASSIGN_OR_RETURN(RemoteTensor tensor, client_.Put(*x.tensor(), options));
      result.kept.push_back(std::move(tensor));
    }
    return result;
  }

  const EvalJob& job_;
  const Client client_;
  std::vector<InputFile> inputs_;
  Request request_;  // Points into the job and the input files.
  CallOptions options_;
};

absl::StatusOr<std::vector<Tensor>> RunUntilInterrupted(const EvalJob& job,
                                                        const ClientFlags& flags) {
  const Interrupts interrupts;
  TW_ASSIGN_OR_RETURN(Client client, job.keep_for ? flags.MakeUsersClient() : flags.MakeClient());
  return Evaluation(job, flags, std::move(client), interrupts.token()).Run();
}

}  // namespace

absl::Status RunEval(const EvalJob& job, const ClientFlags& flags) {
  TW_ASSIGN_OR_RETURN(const std::vector<Tensor> results, RunUntilInterrupted(job, flags));
  for (const Tensor& result : results) {
    std::cout << FormatTensor(result) << '\n';
    if (IsSummarised(result.shape())) {
      std::cerr << absl::StrFormat(
          "tensorwire: this is a summary of a %s result of shape %s; -o FILE saves all of it\n",
          NameOf(result.dtype()), ToString(result.shape()));
    }
  }
  return absl::OkStatus();
}

}  // namespace tensorwire::cli
