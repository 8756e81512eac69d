#include "kernels/lang/lexer.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "core/status.h"

namespace tensorwire::lang {
namespace {

bool IsDigit(char c) { return absl::ascii_isdigit(static_cast<unsigned char>(c)); }
bool IsNameChar(char c) { return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_'; }

// Takes all that could belong to the number, so that "1x" is one bad number and not two tokens.
std::size_t NumberLength(std::string_view text) {
  const bool decimal = !text.starts_with("0x") && !text.starts_with("0X");
  std::size_t length = 1;
  for (; length < text.size(); ++length) {
    const char c = text[length];
    const bool after_e = decimal && (text[length - 1] == 'e' || text[length - 1] == 'E');
    const bool belongs = IsNameChar(c) || c == '.' || (after_e && (c == '+' || c == '-'));
    if (!belongs) break;
  }
  return length;
}

std::size_t SymbolLength(std::string_view text) {
  for (const std::string_view symbol : {"...", "**", "//", "<<", ">>", "<=", ">=", "==", "!="}) {
    if (text.starts_with(symbol)) return symbol.size();
  }
  return 1;
}

}  // namespace

std::vector<Token> Tokenize(std::string_view text) {
  std::vector<Token> tokens;
  ir::Position position;
  int depth = 0;
  while (!text.empty()) {
    const char c = text[0];
    std::size_t length = 1;
    if (c == '#') {
      length = std::min(text.find('\n'), text.size());
    } else if (c == '\n') {
      if (depth == 0) tokens.push_back({Token::Kind::kSymbol, ";", position});
      position = {position.line + 1, 0};
    } else if (IsDigit(c) || (c == '.' && text.size() > 1 && IsDigit(text[1]))) {
      length = NumberLength(text);
      tokens.push_back({Token::Kind::kNumber, text.substr(0, length), position});
    } else if (IsNameChar(c)) {
      length = static_cast<std::size_t>(std::ranges::find_if_not(text, IsNameChar) - text.begin());
      tokens.push_back({Token::Kind::kName, text.substr(0, length), position});
    } else if (!absl::ascii_isspace(static_cast<unsigned char>(c))) {
      depth += (c == '(' || c == '[' ? 1 : 0) - (c == ')' || c == ']' ? 1 : 0);
      length = SymbolLength(text);
      tokens.push_back({Token::Kind::kSymbol, text.substr(0, length), position});
    }
    position.column += static_cast<int>(length);
    text.remove_prefix(length);
  }
  tokens.push_back({Token::Kind::kEnd, "", position});
  return tokens;
}

bool IsName(std::string_view text) {
  return !text.empty() && !IsDigit(text[0]) && std::ranges::all_of(text, IsNameChar);
}

}  // namespace tensorwire::lang
