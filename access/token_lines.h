// The syntax of a token file.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace tensorwire::access {

struct TokenLine {
  int number = 0;  // From 1.
  std::string token;
  std::string name;   // May be empty.
  std::string quota;  // All that follows the name.
};

// Whether it is all visible ASCII, and so can follow "Bearer " in a header.
bool IsToken(std::string_view text);

// Skips blank lines and comments, which start with a word that starts with '#'. No error quotes the
// text.
absl::StatusOr<std::vector<TokenLine>> SplitTokenLines(const std::string& text);

}  // namespace tensorwire::access
