#include "client/cli/commands/ops.h"

#include <algorithm>
#include <array>
#include <iostream>
#include <span>
#include <string_view>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "client/cli/common/json.h"
#include "client/cli/common/printable.h"
#include "core/status.h"

namespace tensorwire::cli {
namespace {

// "logaddexp2(x, y)".
std::string CallOf(const OpInfo& op) {
  std::vector<std::string> operands;
  operands.reserve(std::max(op.arity, 0));
  for (int i = 0; i < op.arity; ++i) {
    operands.push_back(op.arity <= 3 ? std::string(1, "xyz"[i]) : absl::StrCat("x", i));
  }
  return absl::StrCat(Printable(op.name), "(", absl::StrJoin(operands, ", "), ")");
}

std::string Bound(double max_ulp) { return max_ulp == 0 ? "exact" : absl::StrCat(max_ulp, " ULP"); }

// A column of the table of ops, which stands for a run of dtypes.
struct BoundColumn {
  std::string_view title;
  DType first, last;
};

constexpr auto kBoundColumns = std::to_array<BoundColumn>({
    {"bool", DType::kBool, DType::kBool},
    {"int", DType::kInt8, DType::kUInt64},
    {"f16", DType::kFloat16, DType::kBFloat16},
    {"f32", DType::kFloat32, DType::kFloat32},
    {"f64", DType::kFloat64, DType::kFloat64},
    {"c64", DType::kComplex32, DType::kComplex64},
    {"c128", DType::kComplex128, DType::kComplex128},
});

constexpr std::string_view kBoundsLegend =
    "The columns give the largest error in ULP for each input dtype: 0 is exact, 0.5 is correctly\n"
    "rounded, and - is refused. f32 is computed in float32, or in float64 for integers of 32 bits\n"
    "or more. f16 covers bfloat16, and c64 complex32.\n";

std::string BoundCell(const OpInfo& op, const BoundColumn& column) {
  std::optional<double> largest;
  for (const auto& [input, output, max_ulp] : op.signatures) {
    if (input < column.first || input > column.last) continue;
    if (KindOf(input) < DTypeKind::kFloat && output == DType::kFloat32) return "f32";
    largest = std::max(largest.value_or(0), max_ulp);
  }
  return largest ? absl::StrCat(*largest) : "-";
}

// Nothing for an empty value.
std::string Field(std::string_view label, const std::string& value) {
  return value.empty() ? "" : absl::StrFormat("  %-9s%s\n", label, Printable(value));
}

std::string Heading(const OpInfo& op) {
  return absl::StrCat(CallOf(op), ": ", Printable(op.summary), "\n",
                      Field("alias", absl::StrJoin(op.aliases, ", ")));
}

Json ToJson(const OpInfo& op) {
  Json signatures = Json::array();
  for (const auto& [input, output, max_ulp] : op.signatures) {
    signatures.push_back(
        {{"input", NameOf(input)}, {"output", NameOf(output)}, {"max_ulp", max_ulp}});
  }
  return {{"name", op.name},
          {"kind", "elementwise"},
          {"aliases", op.aliases},
          {"summary", op.summary},
          {"arity", op.arity},
          {"signatures", signatures},
          {"accuracy_note", op.accuracy_note},
          {"useful_range", {op.useful_low, op.useful_high}}};
}

Json ToJson(const FunctionInfo& function) {
  return {{"name", function.name},
          {"kind", "function"},
          {"parameters", function.parameters},
          {"summary", function.summary}};
}

std::string MarkdownCell(const std::string& text) {
  return absl::StrReplaceAll(Printable(text), {{"|", "\\|"}, {"*", "\\*"}});
}

absl::StatusOr<OpInfo> FindOp(std::span<const OpInfo> ops, const std::string& name) {
  for (const OpInfo& op : ops) {
    if (op.name == name || std::ranges::count(op.aliases, name) > 0) return op;
  }
  return absl::NotFoundError(
      absl::StrCat("there is no op ", Quote(name), "; `tensorwire ops` lists them"));
}

std::string OpsText(std::span<const OpInfo> ops) {
  constexpr int kCallWidth = 26;
  std::string text = absl::StrFormat("%s\n%-*s", kBoundsLegend, kCallWidth, "op");
  for (const BoundColumn& column : kBoundColumns)
    absl::StrAppendFormat(&text, "%-5s", column.title);
  text += " computes\n";
  for (const OpInfo& op : ops) {
    absl::StrAppendFormat(&text, "%-*s", kCallWidth, CallOf(op));
    for (const BoundColumn& column : kBoundColumns)
      absl::StrAppendFormat(&text, "%-5s", BoundCell(op, column));
    absl::StrAppend(&text, " ", Printable(op.summary));
    for (const std::string& alias : op.aliases)
      absl::StrAppend(&text, " (also ", Printable(alias), ")");
    absl::StrAppend(&text, "\n", Field("note", op.accuracy_note));
  }
  return text;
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
  std::string text = std::string(kBoundsLegend) + "\n| Op | Computes |";
  std::string rule = "|---|---|---|";
  for (const BoundColumn& column : kBoundColumns) {
    absl::StrAppendFormat(&text, " %s |", column.title);
    rule += "---|";
  }
  absl::StrAppend(&text, " Note on the error |\n", rule, "\n");
  for (const OpInfo& op : ops) {
    std::vector<std::string> cells = {absl::StrCat("`", CallOf(op), "`"), op.summary};
    for (const std::string& alias : op.aliases) absl::StrAppend(&cells.front(), ", `", alias, "`");
    for (const BoundColumn& column : kBoundColumns) cells.push_back(BoundCell(op, column));
    cells.push_back(op.accuracy_note);
    for (const std::string& cell : cells) {
      absl::StrAppend(&text, "| ", MarkdownCell(cell), " ");
    }
    text += "|\n";
  }
  return text;
}

std::string FunctionsText(std::span<const FunctionInfo> functions) {
  std::string text;
  for (const auto& [name, parameters, summary] : functions) {
    text += Printable(absl::StrCat(name, "(", parameters, "): ", summary)) + '\n';
  }
  return text;
}

std::string FunctionMarkdown(const FunctionInfo& function) {
  return absl::StrFormat(
      "| Function | Parameters | Computes |\n|---|---|---|\n| `%s` | %s | %s |\n",
      MarkdownCell(function.name), MarkdownCell(function.parameters),
      MarkdownCell(function.summary));
}

std::string OpsJson(std::span<const OpInfo> ops, std::span<const FunctionInfo> functions) {
  Json all = Json::array();
  for (const OpInfo& op : ops) all.push_back(ToJson(op));
  for (const FunctionInfo& function : functions) all.push_back(ToJson(function));
  return Dump(all);
}

absl::StatusOr<std::string> DescribeOne(std::span<const OpInfo> ops,
                                        std::span<const FunctionInfo> functions,
                                        const std::string& name, Style style) {
  for (const FunctionInfo& function : functions) {
    if (function.name != name) continue;
    if (style == Style::kMarkdown) return FunctionMarkdown(function);
    return style == Style::kJson ? Dump(ToJson(function)) : FunctionsText({&function, 1});
  }
  TW_ASSIGN_OR_RETURN(const OpInfo op, FindOp(ops, name));
  if (style == Style::kMarkdown) return OpsMarkdown({&op, 1});
  return style == Style::kJson ? Dump(ToJson(op)) : OpText(op);
}

std::string DescribeAll(std::span<const OpInfo> ops, std::span<const FunctionInfo> functions,
                        Style style) {
  if (style == Style::kMarkdown) return OpsMarkdown(ops);
  if (style == Style::kJson) return OpsJson(ops, functions);
  return OpsText(ops) +
         "\nFunctions. A ? marks an optional parameter, and those after * need a keyword.\n\n" +
         FunctionsText(functions);
}

}  // namespace

absl::Status RunOps(const Client& client, const std::optional<std::string>& name, Style style) {
  TW_ASSIGN_OR_RETURN(const std::vector<OpInfo> ops, client.ListOps());
  TW_ASSIGN_OR_RETURN(const std::vector<FunctionInfo> functions, client.ListFunctions());
  TW_ASSIGN_OR_RETURN(const std::string text, name ? DescribeOne(ops, functions, *name, style)
                                                   : DescribeAll(ops, functions, style));
  std::cout << text;
  return absl::OkStatus();
}

}  // namespace tensorwire::cli
