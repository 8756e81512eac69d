#include "access/token_lines.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "core/status.h"

namespace tensorwire::access {

bool IsToken(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isgraph);
}

absl::StatusOr<std::vector<TokenLine>> SplitTokenLines(const std::string& text) {
  const std::string plain = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}, {"\t", " "}});
  std::vector<TokenLine> lines;
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(plain, '\n')) {
    ++number;
    std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    const auto is_comment = [](const std::string& word) { return word.starts_with('#'); };
    words.erase(std::ranges::find_if(words, is_comment), words.end());
    if (words.empty()) continue;
    if (!std::ranges::all_of(words, IsToken)) {
      return InvalidArgument("line %d has a character that is not visible ASCII", number);
    }
    words.resize(std::max<std::size_t>(words.size(), 2));
    lines.push_back(
        {number, words[0], words[1], absl::StrJoin(words.begin() + 2, words.end(), " ")});
  }
  return lines;
}

}  // namespace tensorwire::access
