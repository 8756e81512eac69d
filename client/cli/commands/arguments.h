// Checking the command lines of `tensorwire eval`, `put` and `get`.

#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>

#include "client/cli/formats/literal.h"
#include "client/cli/formats/tensor_file.h"

namespace tensorwire::cli {

// The command line, as typed.
struct EvalArguments {
  std::string program;
  std::vector<std::string> inputs;  // Each is NAME=VALUE.
  std::vector<std::string> outputs;
  std::optional<std::string> dtype;
  std::optional<std::string> out_dtype;
  bool keep = false;
  bool explain = false;
  std::optional<std::string> ttl;
  std::optional<std::string> beside;
};

struct Handle {
  std::string text;
};

struct EvalJob {
  // `put` and `get` are the program `x`, which the client library has quicker ways to run.
  enum class Kind { kEvaluate, kPut, kGet };

  struct Binding {
    std::string name;
    std::variant<Literal, std::string, Handle> value;  // A string names a file.
  };
  using Output = std::variant<std::string, Handle>;

  Kind kind = Kind::kEvaluate;
  std::string program;
  std::vector<Binding> bindings;
  std::vector<Output> outputs;  // None, to print or keep the results.
  std::optional<DType> dtype;   // The lists have it already. A file of raw bytes may need it.
  std::optional<DType> out_dtype;
  std::optional<std::chrono::milliseconds> keep_for;
  Handle beside;         // Empty for none.
  bool explain = false;  // If so, nothing runs, and no file or tensor is made.
};

// These open no file and make no call, so every error is one of usage. `put` and `get` have their
// one operand apart from the options in `arguments`.
absl::StatusOr<EvalJob> ParseEval(const EvalArguments& arguments);
absl::StatusOr<EvalJob> ParsePut(const std::string& value, const EvalArguments& arguments);
absl::StatusOr<EvalJob> ParseGet(const std::string& handle, const EvalArguments& arguments);

// Fails if the job has a --dtype that none of its lists and open `files` has. A file is never cast,
// and ignoring the option would hide that.
absl::Status CheckDTypeApplies(const EvalJob& job, std::span<const InputFile> files);

// With or without its @, and whatever white space came along from a file.
absl::StatusOr<Handle> ParseHandle(const std::string& text);

}  // namespace tensorwire::cli
