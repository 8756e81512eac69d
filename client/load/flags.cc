#include "client/load/flags.h"

#include <utility>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "client/cli/common/duration.h"
#include "client/cli/formats/literal.h"
#include "core/memory.h"
#include "core/status.h"
#include "tensorwire/version.h"

namespace tensorwire::load {
namespace {

constexpr int kMostCallers = 100'000;

auto Integer(std::int64_t least, std::int64_t greatest) {
  return [=](const std::string& text) -> absl::StatusOr<std::int64_t> {
    std::int64_t value = 0;
    if (absl::SimpleAtoi(text, &value) && value >= least && value <= greatest) return value;
    return InvalidArgument("%s is not a whole number from %d to %d", Quote(text), least, greatest);
  };
}

auto Real(double least, double greatest) {
  return [=](const std::string& text) -> absl::StatusOr<double> {
    double value = 0;
    if (absl::SimpleAtod(text, &value) && value >= least && value <= greatest) return value;
    return InvalidArgument("%s is not a number from %g to %g", Quote(text), least, greatest);
  };
}

// Reads values with commas between them.
template <class T, class Parser>
auto ListOf(Parser parse) {
  return [=](const std::string& text) -> absl::StatusOr<std::vector<T>> {
    std::vector<T> values;
    for (const absl::string_view item : absl::StrSplit(text, ',')) {
      TW_ASSIGN_OR_RETURN(values.emplace_back(), parse(std::string(item)));
    }
    return values;
  };
}

absl::StatusOr<Mix> ParseSize(const std::string& text) {
  TW_ASSIGN_OR_RETURN(const std::size_t bytes, ParseBytes(text));
  return Mix{{bytes}};
}

absl::StatusOr<Share> ParseShare(const std::string& text) {
  const std::vector<std::string> parts = absl::StrSplit(text, ':');
  if (parts.size() != 2) {
    return InvalidArgument("%s is not SIZE:WEIGHT; a mix is like 4KiB:99,16MiB:1", Quote(text));
  }
  TW_ASSIGN_OR_RETURN(const std::size_t bytes, ParseBytes(parts[0]));
  TW_ASSIGN_OR_RETURN(const double weight, Real(1e-9, 1e9)(parts[1]));
  return Share{bytes, weight};
}

absl::StatusOr<std::vector<Mix>> ParseMix(const std::string& text) {
  TW_ASSIGN_OR_RETURN(Mix mix, ListOf<Share>(ParseShare)(text));
  return std::vector<Mix>{std::move(mix)};
}

absl::StatusOr<DType> ParseDType(const std::string& text) {
  if (const std::optional<DType> dtype = DTypeNamed(text)) return *dtype;
  return InvalidArgument("%s is not one of %s", Quote(text),
                         absl::StrJoin(AllDTypes(), ", ", absl::StreamFormatter()));
}

absl::StatusOr<ops::Range> ParseRange(const std::string& text) {
  TW_ASSIGN_OR_RETURN(const std::vector<double> ends, ListOf<double>(Real(-1e308, 1e308))(text));
  if (ends.size() == 2 && ends[0] <= ends[1]) return ops::Range{ends[0], ends[1]};
  return InvalidArgument("%s is not LOW,HIGH with the lower first, like -1,1", Quote(text));
}

absl::StatusOr<Clock::duration> ParseWarmUp(const std::string& text) {
  if (text == "0" || text == "0s" || text == "0.0") return Clock::duration::zero();
  return cli::ParseDuration(text);
}

absl::Status SetNumber(const std::string& text, WorkloadOptions& workload) {
  const std::size_t equals = text.find('=');
  const absl::StatusOr<cli::Literal> value = cli::ParseLiteral(text.substr(equals + 1));
  if (equals == std::string::npos || !value.ok() || !std::holds_alternative<Number>(*value)) {
    return InvalidArgument("%s is not NAME=NUMBER, like a=0.5", Quote(text));
  }
  workload.numbers[text.substr(0, equals)] = std::get<Number>(*value);
  return absl::OkStatus();
}

// A bare number would be seconds, which nobody means for a latency.
absl::StatusOr<Clock::duration> ParseLatency(const std::string& text) {
  if (text.ends_with('s') || text.ends_with('m')) return cli::ParseDuration(text);
  return InvalidArgument("%s is not a time with a unit, like 250us or 2ms", Quote(text));
}

absl::StatusOr<double> ParseErrorRate(const std::string& text) {
  if (!text.ends_with('%')) return Real(0, 1)(text);
  TW_ASSIGN_OR_RETURN(const double percent, Real(0, 100)(text.substr(0, text.size() - 1)));
  return percent / 100;
}

template <class T, class Parser>
CLI::Option* Add(CLI::App& app, const std::string& name, const char* type, T& target, Parser parse,
                 const char* help) {
  const auto set = [name, &target, parse](const std::string& text) {
    auto value = parse(text);
    if (!value.ok()) throw CLI::ValidationError(name, std::string(value.status().message()));
    target = *std::move(value);
  };
  return app.add_option_function<std::string>(name, set, help)->type_name(type)->take_last();
}

void AddFlags(CLI::App& app, Flags& flags) {
  app.set_version_flag("--version", std::string("tensorwire-load ") + kVersion);
  flags.client.AddTo(app);

  app.option_defaults()->group("What to send");
  app.add_option("--program", flags.workload.program,
                 "Each free name is an input (default erfinv(x))")
      ->take_last();
  Add(app, "--dtype", "NAME", flags.workload.dtype, ParseDType, "Of every input (default float32)");
  CLI::Option* const bytes = Add(app, "--bytes", "SIZE,...", flags.mixes, ListOf<Mix>(ParseSize),
                                 "Of each input (default 4KiB)");
  Add(app, "--mix", "SIZE:WEIGHT,...", flags.mixes, ParseMix,
      "Sizes mixed in one run, like 4KiB:99,16MiB:1")
      ->excludes(bytes);
  Add(app, "--range", "LOW,HIGH", flags.workload.range, ParseRange,
      "Of the inputs' values (default: what suits each op)");
  const auto set_numbers = [&flags](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const absl::Status status = SetNumber(text, flags.workload);
      if (!status.ok()) throw CLI::ValidationError("--set", std::string(status.message()));
    }
  };
  app.add_option_function<std::vector<std::string>>("--set", set_numbers,
                                                    "Inputs that are numbers, like a=4,s2=1.5")
      ->type_name("NAME=NUMBER")
      ->delimiter(',');
  app.add_flag("--resident", flags.workload.resident, "Upload the inputs once, and send handles");
  Add(app, "--seed", "N", flags.workload.seed, Integer(0, INT64_MAX),
      "For the values and the order of calls (default 1)");

  app.option_defaults()->group("How to send it");
  Add(app, "--concurrency", "N,...", flags.concurrencies,
      ListOf<std::optional<int>>(Integer(1, kMostCallers)),
      "Calls in flight (default 1); with --rate, the most (default up to 256)");
  Add(app, "--rate", "N,...", flags.rates, ListOf<std::optional<double>>(Real(1e-3, 1e9)),
      "Calls a second, whether or not replies have come");
  Add(app, "--duration", "TIME", flags.run.duration, cli::ParseDuration,
      "Of each run: seconds, or like 500ms or 2m (default 10)");
  Add(app, "--warmup", "TIME", flags.run.warm_up, ParseWarmUp, "Before each run (default 1)");
  app.add_flag("--stream", flags.stream, "Use streams in place of unary calls");
  Add(app, "--streams", "N", flags.streams, Integer(1, 1024),
      "The same, with this many (default: one for 8 callers, up to 8)");
  ClientOptions& client = flags.client_options;
  Add(app, "--connections", "N", client.connections, Integer(1, 256), "TCP connections");
  Add(app, "--threads", "N", client.threads, Integer(1, 256), "Threads that handle replies");
  Add(app, "--chunk-bytes", "SIZE", client.chunk_bytes, ParseBytes, "Of a large call's chunks");
  Add(app, "--attempts", "N", client.retry.max_attempts, Integer(1, 100),
      "For a call that fails with UNAVAILABLE (default 1)");
  Add(app, "--failovers", "N", client.retry.max_failovers, Integer(0, 100),
      "Moves of a call to another replica (default 3)");

  app.option_defaults()->group("What to check and report");
  Add(app, "--check-every", "N", flags.check_every, Integer(0, 1'000'000'000),
      "Check the values of one reply in N; 0 for none (default 8)");
  Add(app, "--max-p99", "TIME", flags.limits.p99, ParseLatency, "Fail above this, like 250us");
  Add(app, "--max-error-rate", "SHARE", flags.limits.error_rate, ParseErrorRate,
      "Fail above this, like 0, 0.001 or 0.1%");
  app.add_flag("--json", flags.json, "Write JSON, and move the table to standard error");
  app.add_option("--html", flags.html_path, "Write a report with plots")->type_name("FILE");
}

}  // namespace

absl::StatusOr<std::optional<Flags>> ParseFlags(int argc, const char* const* argv) {
  Flags flags{.mixes = {{{4_KiB}}}, .concurrencies = {std::nullopt}, .rates = {std::nullopt}};
  CLI::App app("Loads a tensorwire server, checks its replies, and reports how fast they came.",
               "tensorwire-load");
  app.get_formatter()->column_width(28);
  app.footer(
      "Lists for --bytes, --concurrency and --rate make a run of each combination:\n"
      "  tensorwire-load --bytes 4KiB,1MiB --concurrency 1,8,64 --html report.html");
  AddFlags(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(error.what());
  }
  for (const Mix& mix : flags.mixes) TW_RETURN_IF_ERROR(CheckWorkload(flags.workload, mix));
  return flags;
}

}  // namespace tensorwire::load
