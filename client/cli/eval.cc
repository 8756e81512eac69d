#include "client/cli/eval.h"

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <set>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include "client/cli/interrupts.h"
#include "client/cli/print.h"
#include "client/cli/progress_bar.h"
#include "client/cli/tensor_file.h"
#include "core/status.h"

namespace tensorwire::cli {
namespace {

absl::StatusOr<std::optional<DType>> ParseDType(std::string_view flag,
                                                const std::optional<std::string>& name) {
  if (!name) return std::optional<DType>();
  const std::optional<DType> dtype = DTypeNamed(absl::AsciiStrToLower(*name));
  if (dtype) return dtype;
  return InvalidArgument("%s: %s is not one of %s", flag, Quote(*name),
                         absl::StrJoin(AllDTypes(), ", ", absl::StreamFormatter()));
}

bool IsName(const std::string& text) {
  const auto is_allowed = [](unsigned char c) { return absl::ascii_isalnum(c) || c == '_'; };
  return !text.empty() && !absl::ascii_isdigit(text[0]) && std::ranges::all_of(text, is_allowed);
}

// Decides, for a VALUE that is no literal, whether the mistake to report is in a literal at all.
bool MeantAsFile(const std::string& value) {
  std::error_code unused;
  if (std::filesystem::exists(value, unused) || FormatOfName(value)) return true;
  if (absl::StrContains(absl::AsciiStrToLower(value), ".safetensors:")) return true;
  if (value.find_first_of("[(") != std::string::npos) return false;
  // A folder or an extension, as opposed to a fraction or a decimal point.
  const std::size_t mark = value.find_last_of("./");
  return mark != std::string::npos && absl::ascii_isalpha(value[mark + 1]);
}

absl::StatusOr<EvalJob::Binding> ParseBinding(const std::string& text, std::optional<DType> dtype) {
  const std::size_t equals = text.find('=');
  std::string name = text.substr(0, equals);
  if (equals == std::string::npos || !IsName(name)) {
    return InvalidArgument(
        "%s is not NAME=VALUE, like x=data.npy; a program or list with spaces needs quotes",
        Quote(text));
  }
  std::string value = text.substr(equals + 1);
  absl::StatusOr<Literal> literal = ParseLiteral(value, dtype);
  if (literal.ok()) return EvalJob::Binding{std::move(name), *std::move(literal)};
  if (MeantAsFile(value)) return EvalJob::Binding{std::move(name), std::move(value)};
  if (IsName(value)) {
    return InvalidArgument("input %s: %s is not a number, a list or a file that exists", name,
                           Quote(value));
  }
  return Within("input " + name, literal.status());
}

bool IsList(const EvalJob::Binding& binding) {
  const auto* literal = std::get_if<Literal>(&binding.value);
  return literal != nullptr && std::holds_alternative<Tensor>(*literal);
}

absl::Status CheckOutputNames(const std::vector<std::string>& outputs) {
  std::set<std::filesystem::path> seen;
  for (const std::string& output : outputs) {
    if (!FormatOfName(output)) {
      return InvalidArgument("-o %s: the name must end in .npy or .safetensors", output);
    }
    if (!seen.insert(ResolveLinks(output).value_or(output)).second) {
      return InvalidArgument("-o %s: that file is already an output", output);
    }
  }
  return absl::OkStatus();
}

// The request points into `job` and `files`.
absl::StatusOr<Request> MakeRequest(const EvalJob& job, std::vector<InputFile>& files) {
  Request request{.program = job.program};
  for (const auto& [name, value] : job.bindings) {
    if (const auto* literal = std::get_if<Literal>(&value)) {
      request.inputs.push_back(
          {name, std::visit([](const auto& held) { return Operand(held); }, *literal)});
    } else {
      TW_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(std::get<std::string>(value)));
      request.inputs.push_back({name, file.view()});
      files.push_back(std::move(file));
    }
  }
  return request;
}

// The calls of one job, which share a deadline.
class Evaluation {
 public:
  Evaluation(const ClientFlags& flags, std::stop_token stop, Request request,
             std::optional<DType> out_dtype)
      : client_(flags.MakeClient()), request_(std::move(request)), out_dtype_(out_dtype) {
    options_.stop = std::move(stop);
    if (flags.timeout) options_.deadline = std::chrono::system_clock::now() + *flags.timeout;
  }

  absl::StatusOr<std::vector<Tensor>> ToMemory() {
    if (!out_dtype_) {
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

  absl::Status ToFiles(const std::vector<std::string>& paths) {
    TW_ASSIGN_OR_RETURN(const std::vector<TensorType> types, ResultTypes());
    TW_ASSIGN_OR_RETURN(OutputFiles files, OutputFiles::Create(paths, types));
    request_.destinations.assign(files.views().begin(), files.views().end());
    if (const absl::Status status = Evaluate().status(); !status.ok()) {
      // The library may speak of partly written destinations, but those were temporary files.
      return {status.code(),
              absl::StrFormat("%s (results go to a temporary file first, so no file was changed)",
                              status.message())};
    }
    TW_RETURN_IF_ERROR(files.Seal());
    if (options_.stop.stop_requested()) return absl::CancelledError("interrupted");
    return files.Commit();
  }

 private:
  absl::StatusOr<std::vector<TensorType>> ResultTypes() const {
    TW_ASSIGN_OR_RETURN(Description description, client_.Describe(request_, options_));
    for (TensorType& type : description.outputs) {
      if (!out_dtype_) break;
      if (KindOf(*out_dtype_) < KindOf(type.dtype)) {
        return InvalidArgument(
            "--out-dtype: a %s result cannot become %s; the kind (bool, integer, float, complex) "
            "must stay or rise",
            NameOf(type.dtype), NameOf(*out_dtype_));
      }
      type.dtype = *out_dtype_;
    }
    return std::move(description.outputs);
  }

  absl::StatusOr<Result> Evaluate() const {
    ProgressBar bar;
    CallOptions options = options_;
    options.on_progress = [&bar](const Progress& progress) { bar.Update(progress); };
    return client_.Evaluate(request_, options);
  }

  Client client_;
  Request request_;
  std::optional<DType> out_dtype_;
  CallOptions options_;
};

// Returns the results that are to be printed.
absl::StatusOr<std::vector<Tensor>> Call(const EvalJob& job, const ClientFlags& flags) {
  std::vector<InputFile> files;
  TW_ASSIGN_OR_RETURN(Request request, MakeRequest(job, files));
  const Interrupts interrupts;
  Evaluation evaluation(flags, interrupts.token(), std::move(request), job.out_dtype);
  if (job.outputs.empty()) return evaluation.ToMemory();
  TW_RETURN_IF_ERROR(evaluation.ToFiles(job.outputs));
  return std::vector<Tensor>();
}

}  // namespace

absl::StatusOr<EvalJob> ParseEval(const EvalArguments& arguments) {
  EvalJob job{.program = arguments.program, .outputs = arguments.outputs};
  TW_RETURN_IF_ERROR(CheckOutputNames(job.outputs));
  TW_ASSIGN_OR_RETURN(job.out_dtype, ParseDType("--out-dtype", arguments.out_dtype));
  TW_ASSIGN_OR_RETURN(const std::optional<DType> dtype, ParseDType("--dtype", arguments.dtype));

  std::set<std::string> names;
  for (const std::string& text : arguments.inputs) {
    TW_ASSIGN_OR_RETURN(EvalJob::Binding binding, ParseBinding(text, dtype));
    if (!names.insert(binding.name).second) {
      return InvalidArgument("input %s is given twice", binding.name);
    }
    job.bindings.push_back(std::move(binding));
  }
  if (dtype && std::ranges::none_of(job.bindings, IsList)) {
    return InvalidArgument(
        "--dtype applies to lists, and no input is one; write a number as a list, like x=[0.5], "
        "or cast the result with --out-dtype");
  }
  return job;
}

absl::Status RunEval(const EvalJob& job, const ClientFlags& flags) {
  TW_ASSIGN_OR_RETURN(const std::vector<Tensor> results, Call(job, flags));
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
