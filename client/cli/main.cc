// The `tensorwire` command. docs/command.md is its manual.

#include <algorithm>
#include <chrono>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "client/cli/commands/eval.h"
#include "client/cli/commands/ops.h"
#include "client/cli/commands/replica_commands.h"
#include "client/cli/common/client_flags.h"
#include "client/cli/common/printable.h"
#include "client/cli/common/terminal.h"
#include "client/cli/formats/mapped_file.h"
#include "core/host.h"
#include "core/status.h"
#include "tensorwire/version.h"

namespace tensorwire::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

// For the commands that move no tensor, which a working server answers at once.
constexpr std::chrono::seconds kQueryTimeout{10};

constexpr char kFooter[] = R"(Examples:
  tensorwire eval 'erfinv(x)' 'x=[0.1, 0.5]'
  tensorwire eval 'i0e(x)' x=in.npy -o out.npy --server gpu-host:50051
  m=$(tensorwire put data.npy) && tensorwire eval 'mean(m), std(m)' m=@$m
  tensorwire ops erfinv
  tensorwire eval --help

Exit status: 0 for success, 1 for a failed call or a bad file, 2 for bad usage.)";

constexpr char kEvalFooter[] = R"(A VALUE is one of:
  data.npy                   an array saved by NumPy
  data.npz[:KEY]             one tensor of the file; KEY is needed if it has several
  model.safetensors[:KEY]    the same
  3, -0.5, 1e-3, inf, True   a number, which takes the dtype of the tensor it meets
  '[[1, 2], [3, 4.5]]'       a list: float64, int64, bool or complex128, or --dtype
  @HANDLE                    a tensor on the server, from tensorwire put or --keep

Examples:
  tensorwire eval 'logaddexp2(exp2(x), y)' 'x=[1, 2, 3]' y=0.5
  tensorwire eval 'erfinv(x)' 'x=[0.1, 0.5]' --dtype float16
  tensorwire eval 'abs(w)' w=model.safetensors:fc.weight -o w.npy --out-dtype float32
  tensorwire eval 'exp2(x), i0e(x)' x=in.npy -o first.npy -o second.npy
  tensorwire eval 'x - mean(x)' x=@$handle -o @$handle
  tensorwire eval --explain 'exp(x - logsumexp(x))' x=in.npy

--server, --timeout, --token-file and --tls* may be anywhere on the line; see tensorwire --help.)";

int Fail(int exit_status, std::string_view message) {
  std::cerr << "tensorwire: " << Printable(message) << '\n';
  return exit_status;
}

int Fail(int exit_status, const absl::Status& status) {
  return Fail(exit_status, std::string(status.message()));
}

int Finish(absl::Status status) {
  status.Update(FlushOutput());
  return status.ok() ? 0 : Fail(kFailure, status);
}

class Command {
 public:
  Command() {
    app_.set_version_flag("--version", std::string("tensorwire ") + kVersion,
                          "Print the version and exit");
    flags_.AddTo(app_);
    app_.require_subcommand(0, 1);
    AddEval();
    AddResidentCommands();
    AddOps();
    info_ = app_.add_subcommand("info", "Show the server's version, device, limits and load");
    info_->add_flag("--json", json_, "Print JSON");
    health_ =
        app_.add_subcommand("health", "Exit with 0 if the server, or any replica, is serving");
    health_->add_flag("--all", all_, "Only if every replica is");
    app_.footer(kFooter);  // Last, or the subcommands would inherit it.
  }

  int Run(std::vector<std::string> arguments) {
    if (const std::optional<int> exit_status = Parse(std::move(arguments))) return *exit_status;

    if (rm_->parsed() && !all_) return Remove();
    absl::Status status;
    if (eval_->parsed() || put_->parsed() || get_->parsed()) {
      const absl::StatusOr<EvalJob> job = ParseJob();
      if (!job.ok()) return Fail(kBadUsage, job.status());
      status = RunEval(*job, flags_);
    } else {
      status = Query();
    }
    return Finish(status);
  }

 private:
  void AddEval() {
    eval_ = app_.add_subcommand("eval", "Run a program on files, numbers and lists");
    eval_->add_option("PROGRAM", eval_arguments_.program, "An expression, like 'erfinv(x)'")
        ->type_name("")
        ->required();
    eval_->add_option("INPUT", eval_arguments_.inputs, "A value for each name in the program")
        ->type_name("NAME=VALUE");
    CLI::Option* const output = AddOutput(
        *eval_, "Write a .npy or .safetensors file, or into @HANDLE, instead of printing");
    AddDType(*eval_);
    CLI::Option* const keep = eval_->add_flag(
        "--keep", eval_arguments_.keep, "Leave the results on the server, and print their handles");
    keep->excludes(output);
    AddTtl(*eval_)->needs(keep);
    AddBeside(*eval_)->needs(keep);
    eval_->add_flag("--explain", eval_arguments_.explain,
                    "Print how the server would run it, and run nothing");
    eval_->footer(kEvalFooter);
  }

  void AddResidentCommands() {
    put_ =
        app_.add_subcommand("put", "Upload a tensor to stay on the server, and print its handle");
    put_->add_option("FILE", operand_,
                     "data.npy, FILE.npz[:KEY], FILE.safetensors[:KEY], or a list")
        ->type_name("")
        ->required();
    AddDType(*put_);
    AddTtl(*put_);
    AddBeside(*put_);

    get_ = app_.add_subcommand("get", "Download a tensor from the server");
    get_->add_option("HANDLE", operand_, "As put printed it")->type_name("")->required();
    AddOutput(*get_, "Write a .npy or .safetensors file instead of printing")->expected(1);

    ls_ = app_.add_subcommand("ls", "List your tensors on the server");
    ls_->add_flag("--all", all_, "Everyone's, if you run the server");
    CLI::Option* const json = ls_->add_flag("--json", json_, "Print JSON");
    ls_->add_flag("-q,--quiet", quiet_, "Print the handles alone")->excludes(json);

    rm_ = app_.add_subcommand("rm", "Release tensors on the server");
    CLI::Option* const handles =
        rm_->add_option("HANDLE", handles_, "As put or ls printed them")->type_name("");
    rm_->add_flag("--as-owner", as_owner_,
                  "Even if they are another token's, if you run the server");
    rm_->add_flag("--all", all_, "Every tensor of every caller, if you run the server")
        ->excludes(handles);
  }

  // With --out-dtype.
  CLI::Option* AddOutput(CLI::App& command, const char* help) {
    CLI::Option* const output = command.add_option("-o,--output", eval_arguments_.outputs, help);
    command.add_option("--out-dtype", eval_arguments_.out_dtype, "Cast the results, on the server")
        ->type_name("DTYPE");
    return output->type_name("FILE")->allow_extra_args(false);
  }

  void AddDType(CLI::App& command) {
    command
        .add_option("--dtype", eval_arguments_.dtype,
                    "The dtype of the lists, like float32; bfloat16 also reads such a .npy")
        ->type_name("DTYPE");
  }

  CLI::Option* AddTtl(CLI::App& command) {
    return command
        .add_option("--ttl", eval_arguments_.ttl,
                    "How long a tensor stays after its last use, like 10m or 7d (default 1h)")
        ->type_name("TIME");
  }

  CLI::Option* AddBeside(CLI::App& command) {
    return command
        .add_option("--beside", eval_arguments_.beside, "Use the replica that has this tensor")
        ->type_name("HANDLE");
  }

  void AddOps() {
    ops_ = app_.add_subcommand(
        "ops", "List the ops, with their dtypes and error bounds, and the functions");
    ops_->add_option("NAME", op_name_, "Show this op alone, in full")->type_name("");
    CLI::Option* json = ops_->add_flag("--json", json_, "Print JSON");
    ops_->add_flag("--markdown", markdown_, "Print a Markdown table")->excludes(json);
  }

  bool TakesValue(const std::string& argument) const {
    const CLI::Option* option = eval_->get_option_no_throw(argument);
    if (option == nullptr) option = app_.get_option_no_throw(argument);
    return option != nullptr && option->get_items_expected_min() > 0;
  }

  // Finds a PROGRAM that CLI11 would take for short options, like "-exp2(x)". Null if there is
  // none.
  std::string* FindNegatedProgram(std::vector<std::string>& arguments) const {
    bool in_eval = false;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      std::string& argument = arguments[i];
      if (argument.starts_with("--") || argument == "-o" || argument == "-h") {
        if (TakesValue(argument)) ++i;
      } else if (!in_eval && argument == eval_->get_name()) {
        in_eval = true;
      } else {
        return in_eval && argument.starts_with('-') ? &argument : nullptr;
      }
    }
    return nullptr;
  }

  int Misused(const std::string& problem) const {
    const std::vector<CLI::App*> chosen = app_.get_subcommands();
    return Fail(kBadUsage, absl::StrFormat("%s; see tensorwire %s--help", problem,
                                           chosen.empty() ? "" : chosen[0]->get_name() + " "));
  }

  // Returns an exit status if there is nothing more to do.
  std::optional<int> Parse(std::vector<std::string> arguments) {
    std::string* const negated = FindNegatedProgram(arguments);
    const std::string program = negated != nullptr ? std::exchange(*negated, "PROGRAM") : "";
    std::ranges::reverse(arguments);  // As CLI11 wants them.
    try {
      app_.parse(arguments);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return Finish(absl::OkStatus());
    } catch (const CLI::ExtrasError&) {
      const std::string extra = app_.remaining(/*recurse=*/true).front();
      if (extra.starts_with('-')) return Misused("there is no option " + Quote(extra));
      if (app_.get_subcommands().empty()) return Misused("there is no command " + Quote(extra));
      return Misused(Quote(extra) + " is one argument too many");
    } catch (const CLI::ParseError& error) {
      return Misused(error.what());
    }
    if (!program.empty()) eval_arguments_.program = program;
    if (!app_.get_subcommands().empty()) return std::nullopt;
    std::cerr << app_.help();
    return kBadUsage;
  }

  absl::StatusOr<EvalJob> ParseJob() const {
    if (put_->parsed()) return ParsePut(operand_, eval_arguments_);
    return get_->parsed() ? ParseGet(operand_, eval_arguments_) : ParseEval(eval_arguments_);
  }

  // Goes on past a tensor that is already gone.
  int Remove() const {
    if (handles_.empty()) return Misused("HANDLE is required");
    std::vector<Handle> handles;
    for (const std::string& text : handles_) {
      const absl::StatusOr<Handle> handle = ParseHandle(text);
      if (!handle.ok()) return Fail(kBadUsage, handle.status());
      handles.push_back(*handle);
    }
    const Client client = flags_.MakeClient({.timeout = kQueryTimeout});
    int exit_status = 0;
    for (std::size_t i = 0; i < handles.size(); ++i) {
      const absl::Status status = client.Release(handles[i].text, {.as_owner = as_owner_});
      if (status.ok()) continue;
      const std::string which = absl::StrFormat("handle %d of %d", i + 1, handles.size());
      exit_status = Fail(kFailure, handles.size() == 1 ? status : Within(which, status));
      if (!absl::IsNotFound(status)) break;
    }
    return exit_status;
  }

  Style ChosenStyle() const {
    if (json_) return Style::kJson;
    if (markdown_) return Style::kMarkdown;
    return quiet_ ? Style::kQuiet : Style::kText;
  }

  absl::Status Query() const {
    const ClientOptions options{.timeout = kQueryTimeout};
    TW_ASSIGN_OR_RETURN(const Client client, ls_->parsed() ? flags_.MakeUsersClient(options)
                                                           : flags_.MakeClient(options));
    const Style style = ChosenStyle();
    if (ls_->parsed()) return RunLs(client, all_, style);
    if (rm_->parsed()) return RemoveAll(client);
    if (info_->parsed()) return RunInfo(client, flags_.server, style);
    if (health_->parsed()) return RunHealth(client, all_);
    return RunOps(client, op_name_, style);
  }

  CLI::App app_{"Runs tensor math on a tensorwire server.", "tensorwire"};
  CLI::App* eval_ = nullptr;
  CLI::App* put_ = nullptr;
  CLI::App* get_ = nullptr;
  CLI::App* ls_ = nullptr;
  CLI::App* rm_ = nullptr;
  CLI::App* ops_ = nullptr;
  CLI::App* info_ = nullptr;
  CLI::App* health_ = nullptr;

  ClientFlags flags_;
  EvalArguments eval_arguments_;
  std::string operand_;  // Of `put` or `get`.
  std::vector<std::string> handles_;
  std::optional<std::string> op_name_;
  bool all_ = false;
  bool as_owner_ = false;
  bool json_ = false;
  bool markdown_ = false;
  bool quiet_ = false;
};

}  // namespace
}  // namespace tensorwire::cli

int main(int argc, char** argv) {
  tensorwire::cli::MakeBadWritesFail();
  tensorwire::TuneProcessForGrpc();
  tensorwire::cli::ExitWhenAMappedFileShrinks();
  return tensorwire::cli::Command().Run({argv + std::min(argc, 1), argv + argc});
}
