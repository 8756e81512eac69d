#include "client/cli/commands/arguments.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "client/cli/common/duration.h"
#include "client/cli/formats/tensor_file.h"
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
  const std::string lower = absl::AsciiStrToLower(value);
  if (absl::StrContains(lower, ".safetensors:") || absl::StrContains(lower, ".npz:")) return true;
  if (value.find_first_of("[(") != std::string::npos) return false;
  // A folder or an extension, as opposed to a fraction or a decimal point.
  const std::size_t mark = value.find_last_of("./");
  return mark != std::string::npos && absl::ascii_isalpha(value[mark + 1]);
}

// A handle starts with an instance id, which is 16 hexadecimal digits.
bool MeantAsHandle(const std::string& text) {
  constexpr std::size_t kDigits = 16;
  return text.find('-') == kDigits &&
         std::all_of(text.begin(), text.begin() + kDigits, absl::ascii_isxdigit);
}

using Value = decltype(EvalJob::Binding::value);

absl::StatusOr<Value> ParseValue(const std::string& text, std::optional<DType> dtype) {
  absl::StatusOr<Literal> literal = ParseLiteral(text, dtype);
  if (literal.ok()) return *std::move(literal);
  std::error_code unused;
  if (text.starts_with('@') && !std::filesystem::exists(text, unused)) return ParseHandle(text);
  if (MeantAsFile(text)) return text;
  if (MeantAsHandle(text)) return InvalidArgument("a handle needs an @ before it, like x=@HANDLE");
  if (!IsName(text)) return literal.status();
  return InvalidArgument("%s is not a number, a list or a file that exists", Quote(text));
}

absl::StatusOr<EvalJob::Binding> ParseBinding(const std::string& text, std::optional<DType> dtype) {
  const std::size_t equals = text.find('=');
  std::string name = text.substr(0, equals);
  if (equals == std::string::npos || !IsName(name)) {
    return InvalidArgument(
        "%s is not NAME=VALUE, like x=data.npy; a program or list with spaces needs quotes",
        Quote(text));
  }
  absl::StatusOr<Value> value = ParseValue(text.substr(equals + 1), dtype);
  if (!value.ok()) return Within("input " + name, value.status());
  return EvalJob::Binding{std::move(name), *std::move(value)};
}

bool IsList(const EvalJob::Binding& binding) {
  const auto* literal = std::get_if<Literal>(&binding.value);
  return literal != nullptr && std::holds_alternative<Tensor>(*literal);
}

bool IsFile(const EvalJob::Binding& binding) {
  return std::holds_alternative<std::string>(binding.value);
}

absl::Status DTypeAppliesToNothing() {
  return InvalidArgument(
      "--dtype applies to lists and to bfloat16 saved by NumPy, and no input is either; write a "
      "number as a list, like x=[0.5], or cast with eval and --out-dtype");
}

// As much of CheckDTypeApplies as can be told without opening a file.
absl::Status CheckDTypeMayApply(const EvalJob& job) {
  if (!job.dtype || std::ranges::any_of(job.bindings, IsList)) return absl::OkStatus();
  if (job.dtype == DType::kBFloat16 && std::ranges::any_of(job.bindings, IsFile)) {
    return absl::OkStatus();
  }
  return DTypeAppliesToNothing();
}

absl::StatusOr<std::vector<EvalJob::Output>> ParseOutputs(const std::vector<std::string>& texts) {
  std::vector<EvalJob::Output> outputs;
  std::set<std::filesystem::path> seen;
  for (const std::string& text : texts) {
    const std::optional<FileFormat> format = FormatOfName(text);
    if (format && format != FileFormat::kNpz) {
      if (!seen.insert(ResolveLinks(text).value_or(text)).second) {
        return InvalidArgument("-o %s: that file is already an output", text);
      }
      outputs.emplace_back(text);
    } else if (text.starts_with('@') || MeantAsHandle(text)) {
      TW_ASSIGN_OR_RETURN(Handle handle, ParseHandle(text));
      if (!seen.insert(handle.text).second) {
        return InvalidArgument("-o: the same handle is given twice");
      }
      outputs.emplace_back(std::move(handle));
    } else {
      return InvalidArgument("-o %s: the name must end in .npy or .safetensors", text);
    }
  }
  return outputs;
}

absl::StatusOr<std::chrono::milliseconds> ParseTtl(const std::optional<std::string>& text) {
  if (!text) return std::chrono::hours(1);
  const absl::StatusOr<std::chrono::nanoseconds> ttl = ParseDuration(*text);
  if (!ttl.ok()) return Within("--ttl", ttl.status());
  return std::chrono::ceil<std::chrono::milliseconds>(*ttl);
}

// The options for new resident tensors.
absl::Status ParseKeeping(const EvalArguments& arguments, EvalJob& job) {
  TW_ASSIGN_OR_RETURN(job.keep_for, ParseTtl(arguments.ttl));
  if (!arguments.beside) return absl::OkStatus();
  const absl::StatusOr<Handle> handle = ParseHandle(*arguments.beside);
  if (handle.ok()) job.beside = *handle;
  return Within("--beside", handle.status());
}

}  // namespace

absl::StatusOr<EvalJob> ParseEval(const EvalArguments& arguments) {
  EvalJob job{.program = arguments.program, .explain = arguments.explain};
  TW_ASSIGN_OR_RETURN(job.outputs, ParseOutputs(arguments.outputs));
  if (arguments.keep) {
    TW_RETURN_IF_ERROR(ParseKeeping(arguments, job));
  }
  TW_ASSIGN_OR_RETURN(job.out_dtype, ParseDType("--out-dtype", arguments.out_dtype));
  TW_ASSIGN_OR_RETURN(job.dtype, ParseDType("--dtype", arguments.dtype));

  std::set<std::string> names;
  for (const std::string& text : arguments.inputs) {
    TW_ASSIGN_OR_RETURN(EvalJob::Binding binding, ParseBinding(text, job.dtype));
    if (!names.insert(binding.name).second) {
      return InvalidArgument("input %s is given twice", binding.name);
    }
    job.bindings.push_back(std::move(binding));
  }
  TW_RETURN_IF_ERROR(CheckDTypeMayApply(job));
  return job;
}

absl::StatusOr<EvalJob> ParsePut(const std::string& value, const EvalArguments& arguments) {
  EvalJob job{.kind = EvalJob::Kind::kPut};
  TW_RETURN_IF_ERROR(ParseKeeping(arguments, job));
  TW_ASSIGN_OR_RETURN(job.dtype, ParseDType("--dtype", arguments.dtype));
  TW_ASSIGN_OR_RETURN(Value parsed, ParseValue(value, job.dtype));
  job.bindings.push_back({"x", std::move(parsed)});
  if (!IsFile(job.bindings.front()) && !IsList(job.bindings.front())) {
    return InvalidArgument("put takes a file or a list, like data.npy or '[0.5]'");
  }
  TW_RETURN_IF_ERROR(CheckDTypeMayApply(job));
  return job;
}

absl::StatusOr<EvalJob> ParseGet(const std::string& handle, const EvalArguments& arguments) {
  EvalJob job{.kind = EvalJob::Kind::kGet, .program = "x"};
  TW_ASSIGN_OR_RETURN(Handle parsed, ParseHandle(handle));
  job.bindings.push_back({"x", std::move(parsed)});
  TW_ASSIGN_OR_RETURN(job.outputs, ParseOutputs(arguments.outputs));
  TW_ASSIGN_OR_RETURN(job.out_dtype, ParseDType("--out-dtype", arguments.out_dtype));
  return job;
}

absl::Status CheckDTypeApplies(const EvalJob& job, std::span<const InputFile> files) {
  const auto has_it = [&job](const InputFile& file) { return file.view().dtype() == job.dtype; };
  if (!job.dtype || std::ranges::any_of(job.bindings, IsList) ||
      std::ranges::any_of(files, has_it)) {
    return absl::OkStatus();
  }
  return DTypeAppliesToNothing();
}

absl::StatusOr<Handle> ParseHandle(const std::string& text) {
  absl::string_view handle = absl::StripAsciiWhitespace(text);
  absl::ConsumePrefix(&handle, "@");
  if (handle.empty()) return InvalidArgument("the handle is empty; did the put fail?");
  if (FormatOfName(std::string(handle))) {
    return InvalidArgument("%s is a file's name, and not a handle from tensorwire put",
                           Quote(text));
  }
  return Handle{std::string(handle)};
}

}  // namespace tensorwire::cli
