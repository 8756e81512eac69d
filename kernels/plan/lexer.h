// Cuts a program's text into tokens.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace tensorwire::plan {

// A place in a program's text. Both count from 1.
struct Position {
  int line = 1;
  int column = 1;
};

// INVALID_ARGUMENT, as "column 5: message".
absl::Status ErrorAt(Position position, std::string_view message);

struct Token {
  enum class Kind {
    kName,
    kNumber,
    kSymbol,  // An operator or a mark. A line break outside brackets is ";".
    kEnd,
  };

  Kind kind;
  std::string_view text;
  Position position;
};

// The tokens point into `text`, and the last is kEnd. Comments, from # to the end of the line, are
// dropped. What is neither a name nor a number is a symbol, for the parser to refuse.
std::vector<Token> Tokenize(std::string_view text);

bool IsName(std::string_view text);

}  // namespace tensorwire::plan
