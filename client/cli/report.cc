#include "client/cli/report.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>

#include "core/memory.h"
#include "core/status.h"

namespace tensorwire::cli {
namespace {

using Json = nlohmann::ordered_json;

// "logaddexp2(x, y)".
std::string CallOf(const OpInfo& op) {
  std::vector<std::string> operands;
  operands.reserve(std::max(op.arity, 0));
  for (int i = 0; i < op.arity; ++i) {
    operands.push_back(op.arity <= 3 ? std::string(1, "xyz"[i]) : absl::StrCat("x", i));
  }
  return absl::StrCat(op.name, "(", absl::StrJoin(operands, ", "), ")");
}

// Names a whole kind where all of it is there: "bool, integers, float32".
std::string Describe(const std::set<DType>& dtypes) {
  if (dtypes.size() == AllDTypes().size()) return "all";
  constexpr std::array kKindNames = {"bool", "integers", "floats", "complex"};
  std::vector<std::string> names;
  for (const DType dtype : dtypes) {
    const bool whole_kind = std::ranges::all_of(AllDTypes(), [&](DType other) {
      return KindOf(other) != KindOf(dtype) || dtypes.contains(other);
    });
    std::string name(whole_kind ? kKindNames.at(static_cast<std::size_t>(KindOf(dtype)))
                                : NameOf(dtype));
    if (names.empty() || names.back() != name) names.push_back(std::move(name));
  }
  return absl::StrJoin(names, ", ");
}

std::string AcceptedDTypes(const OpInfo& op) {
  std::set<DType> dtypes;
  for (const OpInfo::Signature& signature : op.signatures) dtypes.insert(signature.input);
  return Describe(dtypes);
}

std::string Bound(double max_ulp) { return max_ulp == 0 ? "exact" : absl::StrCat(max_ulp, " ULP"); }

// "0.5 ULP: float16, bfloat16; 1 ULP: float32".
std::string Bounds(const OpInfo& op) {
  std::map<double, std::set<DType>> groups;
  for (const OpInfo::Signature& signature : op.signatures) {
    groups[signature.max_ulp].insert(signature.input);
  }
  if (groups.size() == 1) return Bound(groups.begin()->first);
  return absl::StrJoin(groups, "; ", [](std::string* out, const auto& group) {
    absl::StrAppend(out, Bound(group.first), ": ", Describe(group.second));
  });
}

// Nothing for an empty value.
std::string Field(std::string_view label, const std::string& value) {
  return value.empty() ? "" : absl::StrFormat("  %-9s%s\n", label, value);
}

std::string Heading(const OpInfo& op) {
  return absl::StrCat(CallOf(op), ": ", op.summary, "\n",
                      Field("alias", absl::StrJoin(op.aliases, ", ")));
}

Json ToJson(const OpInfo& op) {
  Json signatures = Json::array();
  for (const auto& [input, output, max_ulp] : op.signatures) {
    signatures.push_back(
        {{"input", NameOf(input)}, {"output", NameOf(output)}, {"max_ulp", max_ulp}});
  }
  return {{"name", op.name},
          {"aliases", op.aliases},
          {"summary", op.summary},
          {"arity", op.arity},
          {"signatures", signatures},
          {"accuracy_note", op.accuracy_note},
          {"useful_range", {op.useful_low, op.useful_high}}};
}

std::string Dump(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

absl::StatusOr<OpInfo> FindOp(std::span<const OpInfo> ops, const std::string& name) {
  std::vector<std::string> names;
  for (const OpInfo& op : ops) {
    if (op.name == name || std::ranges::count(op.aliases, name) > 0) return op;
    names.push_back(op.name);
  }
  return absl::NotFoundError(
      absl::StrCat("there is no op ", Quote(name), "; the ops are ", absl::StrJoin(names, ", ")));
}

std::string OpsText(std::span<const OpInfo> ops) {
  return absl::StrJoin(ops, "\n", [](std::string* out, const OpInfo& op) {
    absl::StrAppend(out, Heading(op), Field("dtypes", AcceptedDTypes(op)),
                    Field("error", Bounds(op)), Field("note", op.accuracy_note));
  });
}

std::string OpText(const OpInfo& op) {
  std::string text = Heading(op) + Field("note", op.accuracy_note);
  absl::StrAppendFormat(&text, "\n  %-12s%-12s%s\n", "INPUT", "RESULT", "LARGEST ERROR");
  for (const auto& [input, output, max_ulp] : op.signatures) {
    absl::StrAppendFormat(&text, "  %-12s%-12s%s\n", NameOf(input), NameOf(output), Bound(max_ulp));
  }
  return text;
}

std::string OpsMarkdown(std::span<const OpInfo> ops) {
  std::string text =
      "| Op | Computes | Input dtypes | Largest error, by input dtype |\n|---|---|---|---|\n";
  for (const OpInfo& op : ops) {
    std::string names = absl::StrCat("`", CallOf(op), "`");
    for (const std::string& alias : op.aliases) absl::StrAppend(&names, ", `", alias, "`");
    std::string error = Bounds(op);
    if (!op.accuracy_note.empty()) absl::StrAppend(&error, ". ", op.accuracy_note);
    for (const std::string& cell : {names, op.summary, AcceptedDTypes(op), error}) {
      absl::StrAppend(&text, "| ", absl::StrReplaceAll(cell, {{"|", "\\|"}, {"*", "\\*"}}), " ");
    }
    text += "|\n";
  }
  return text;
}

std::string OpsJson(std::span<const OpInfo> ops) {
  Json all = Json::array();
  for (const OpInfo& op : ops) all.push_back(ToJson(op));
  return Dump(all);
}

std::string OpJson(const OpInfo& op) { return Dump(ToJson(op)); }

std::string InfoText(const std::string& address, const ServerInfo& info) {
  const ServerInfo::Limits& limits = info.limits;
  const auto in_use = [](std::int64_t used, std::int64_t limit) {
    return absl::StrCat(FormatBytes(used), " of ", FormatBytes(limit), " in use");
  };
  const std::pair<std::string_view, std::string> rows[] = {
      {"server", address},
      {"version", info.version},
      {"instance", info.instance_id},
      {"backend", info.backend},
      {"device", info.device},
      {"tensor memory", in_use(info.usage.memory_bytes, limits.memory_bytes)},
      {"call memory", in_use(info.usage.host_memory_bytes, limits.host_memory_bytes)},
      {"message limit", FormatBytes(limits.max_message_bytes) + " (larger calls go in chunks)"},
      {"program limits",
       absl::StrFormat("%s, %d nodes, nested %d deep", FormatBytes(limits.max_program_bytes),
                       limits.max_program_nodes, limits.max_program_nesting)},
      {"request limits",
       absl::StrFormat("%d inputs, %d results, %d dimensions, %d elements", limits.max_inputs,
                       limits.max_outputs, limits.max_rank, limits.max_elements)},
  };
  std::string text;
  for (const auto& [label, value] : rows) absl::StrAppendFormat(&text, "%-16s%s\n", label, value);
  return text;
}

std::string InfoJson(const std::string& address, const ServerInfo& info) {
  const ServerInfo::Limits& limits = info.limits;
  return Dump({{"server", address},
               {"version", info.version},
               {"instance_id", info.instance_id},
               {"backend", info.backend},
               {"device", info.device},
               {"limits",
                {{"max_message_bytes", limits.max_message_bytes},
                 {"host_memory_bytes", limits.host_memory_bytes},
                 {"memory_bytes", limits.memory_bytes},
                 {"max_program_bytes", limits.max_program_bytes},
                 {"max_program_nodes", limits.max_program_nodes},
                 {"max_program_nesting", limits.max_program_nesting},
                 {"max_inputs", limits.max_inputs},
                 {"max_outputs", limits.max_outputs},
                 {"max_rank", limits.max_rank},
                 {"max_elements", limits.max_elements}}},
               {"usage",
                {{"host_memory_bytes", info.usage.host_memory_bytes},
                 {"memory_bytes", info.usage.memory_bytes}}}});
}

}  // namespace tensorwire::cli
