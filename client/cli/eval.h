// `tensorwire eval`, in two steps: checking the command line, and running it.

#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>

#include "client/cli/client_flags.h"
#include "client/cli/literal.h"

namespace tensorwire::cli {

// The command line, as typed.
struct EvalArguments {
  std::string program;
  std::vector<std::string> inputs;  // Each is NAME=VALUE.
  std::vector<std::string> outputs;
  std::optional<std::string> dtype;
  std::optional<std::string> out_dtype;
};

struct EvalJob {
  struct Binding {
    std::string name;
    std::variant<Literal, std::string> value;  // A string names a file.
  };

  std::string program;
  std::vector<Binding> bindings;
  std::vector<std::string> outputs;  // None, to print the results.
  std::optional<DType> out_dtype;
};

// Opens no file and makes no call, so every error is one of usage.
absl::StatusOr<EvalJob> ParseEval(const EvalArguments& arguments);

// Prints the results or writes their files. An interrupt cancels the call and then ends the
// process. Call it before starting any thread.
absl::Status RunEval(const EvalJob& job, const ClientFlags& flags);

}  // namespace tensorwire::cli
