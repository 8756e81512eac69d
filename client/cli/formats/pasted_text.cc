#include "client/cli/formats/pasted_text.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <absl/strings/str_replace.h>

#include "core/status.h"

namespace tensorwire::cli {
namespace {

using Items = std::span<const std::string_view>;
using Replacements = std::vector<std::pair<std::string, std::string>>;

constexpr std::string_view kDigits = "0123456789";

// The no-break, figure, thin and narrow no-break spaces, with which many locales group digits.
constexpr std::array kGroupingSpaces = {"\u00a0", "\u2007", "\u2009", "\u202f"};

Replacements PlainCharacters() {
  Replacements plain = {{"\u2026", "..."}, {"\u221e", "inf"}, {"\uff08", "("}, {"\uff09", ")"},
                        {"\uff0c", ","},   {"\uff3b", "["},   {"\uff3d", "]"}};
  // The minus sign, and the hyphens and dashes that stand in for it.
  for (const char* minus : {"\u2212", "\u2010", "\u2011", "\u2012", "\u2013", "\uff0d"}) {
    plain.emplace_back(minus, "-");
  }
  for (const char* space : {"\u2002", "\u2003", "\u200a", "\u2028", "\u3000", "\f", "\v"}) {
    plain.emplace_back(space, " ");
  }
  for (const char* space : kGroupingSpaces) plain.emplace_back(space, " ");
  // Byte-order marks, zero-width spaces and marks of direction. A shell drops the zero bytes of
  // UTF-16, which leaves ASCII behind the mark.
  for (const char* invisible :
       {"\ufeff", "\xff\xfe", "\xfe\xff", "\u200b", "\u2060", "\u200e", "\u200f"}) {
    plain.emplace_back(invisible, "");
  }
  return plain;
}

std::size_t LeadingDigits(std::string_view text) {
  return std::min(text.find_first_not_of(kDigits), text.size());
}

bool IsDigits(std::string_view text, std::size_t fewest = 1, std::size_t most = std::string::npos) {
  return LeadingDigits(text) == text.size() && text.size() >= fewest && text.size() <= most;
}

std::string_view Unsigned(std::string_view item) {
  return item.substr(item.starts_with('+') || item.starts_with('-') ? 1 : 0);
}

bool HasLeadingZero(std::string_view digits) {
  return digits.starts_with('0') && LeadingDigits(digits) > 1;
}

absl::Status CheckGroupingSpaces(std::string_view text) {
  for (const std::string_view space : kGroupingSpaces) {
    for (std::size_t at = text.find(space); at != std::string::npos;
         at = text.find(space, at + 1)) {
      const std::size_t start = text.substr(0, at).find_last_not_of("0123456789.") + 1;
      const std::string_view before = text.substr(start, at - start);
      const std::string_view after = text.substr(at + space.size());
      if (!IsDigits(before, 1, 3) || LeadingDigits(after) != 3) continue;
      return InvalidArgument(
          "'%s %s' is ambiguous: its no-break or thin space could be a thousands separator; remove "
          "it, or put a comma there",
          before, after.substr(0, 3));
    }
  }
  return absl::OkStatus();
}

// As in 1,234,567.8, or India's 12,34,567.8.
bool CouldGroupThousands(Items run) {
  const auto is_group = [](std::string_view item) { return IsDigits(item, 2, 3); };
  return IsDigits(Unsigned(run.front()), 1, 3) &&
         std::all_of(run.begin() + 1, run.end() - 1, is_group) && LeadingDigits(run.back()) == 3;
}

// As in 1,5 or 1,5e-3 or 1.234,5.
bool CouldHaveDecimalComma(Items run) {
  if (run.size() != 2 || !IsDigits(run[1].substr(0, run[1].find_first_of("eE")))) return false;
  const std::string_view whole = Unsigned(run[0]);
  const std::size_t point = whole.find('.');
  if (point == std::string::npos) return IsDigits(whole);
  return IsDigits(whole.substr(0, point), 1, 3) && !whole.starts_with('0') &&
         IsDigits(whole.substr(point + 1), 3, 3);
}

bool CouldBeOneNumber(Items run) { return CouldGroupThousands(run) || CouldHaveDecimalComma(run); }

// The text from the start of `first` to the end of `last`, which are parts of one string.
std::string_view Spanning(std::string_view first, std::string_view last) {
  const char* const start = first.data();
  return {start, last.data() + last.size()};
}

std::string_view Between(std::string_view left, std::string_view right) {
  const std::string_view both = Spanning(left, right);
  return both.substr(left.size(), both.size() - left.size() - right.size());
}

// Cuts a list wherever more than a bare `separator` lies between two items.
std::vector<Items> RunsJoinedBy(std::string_view separator, Items items) {
  std::vector<Items> runs;
  std::size_t start = 0;
  for (std::size_t i = 1; i <= items.size(); ++i) {
    if (i < items.size() && Between(items[i - 1], items[i]) == separator) continue;
    runs.push_back(items.subspan(start, i - start));
    start = i;
  }
  return runs;
}

absl::Status AmbiguousRun(Items run) {
  const std::string_view text = Spanning(run.front(), run.back());
  const bool has_comma = text.find(',') != std::string::npos;
  std::string_view role = CouldGroupThousands(run) ? "a thousands separator" : "a decimal comma";
  if (has_comma && CouldGroupThousands(run) && CouldHaveDecimalComma(run)) {
    role = "a thousands separator or a decimal comma";
  }
  return InvalidArgument(
      "%s is ambiguous: it could be %d items, or one number with %s; write numbers like 1000.5, "
      "with a comma and a space between them",
      Quote(text), run.size(), role);
}

}  // namespace

absl::StatusOr<std::string> ToPlainText(std::string_view text) {
  TW_RETURN_IF_ERROR(CheckGroupingSpaces(text));
  return absl::StrReplaceAll(std::string(text), PlainCharacters());
}

absl::Status CheckSeparators(Items items) {
  for (std::size_t i = 1; i < items.size(); ++i) {
    if (!HasLeadingZero(items[i])) continue;
    const Items pair = items.subspan(i - 1, 2);
    const std::string_view separator = Between(pair[0], pair[1]);
    if (separator == "," && CouldBeOneNumber(pair)) return AmbiguousRun(pair);
    if (separator == " " && CouldGroupThousands(pair)) return AmbiguousRun(pair);
  }

  // Where all commas are alike, or some bare ones cannot be inside a number, all separate items.
  std::vector<Items> runs = RunsJoinedBy(",", items);
  if (runs.size() > 1) {
    std::erase_if(runs, [](Items run) { return run.size() == 1; });
    if (!runs.empty() && std::ranges::all_of(runs, CouldBeOneNumber)) return AmbiguousRun(runs[0]);
  }

  for (const std::string_view item : items) TW_RETURN_IF_ERROR(CheckLeadingZero(item));
  return absl::OkStatus();
}

absl::Status CheckLeadingZero(std::string_view item) {
  if (!IsDigits(Unsigned(item)) || !HasLeadingZero(Unsigned(item))) return absl::OkStatus();
  return InvalidArgument(
      "%s is ambiguous: with a leading zero it could be octal, or the rest of a number after a "
      "thousands separator or a decimal comma; leave out the zero or the separator",
      Quote(item));
}

}  // namespace tensorwire::cli
